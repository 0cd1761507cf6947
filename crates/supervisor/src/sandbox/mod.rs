//! Keeps a process from what is private to `lf`, or confines it to the files that it needs.
//!
//! `private` lists the private paths. The standard sandbox hides them in a mount `namespace`, where
//! `covers` keeps them hidden as they change. The strict sandbox, and the standard one where
//! namespaces are forbidden, has `plan` choose the paths to grant and `ruleset` enforce the plan.

#[cfg(target_os = "linux")]
mod covers;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod enforcer;
#[cfg(target_os = "linux")]
mod namespace;
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
mod plan;
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
mod private;
mod protected;
#[cfg(target_os = "linux")]
mod ruleset;

pub use enforcer::Confinement;
pub use plan::RequiredPaths;
pub use protected::Protected;
