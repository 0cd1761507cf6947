//! Confines a process to the files that it needs.
//!
//! `plan` decides which paths those are, and `ruleset` has the kernel enforce the plan.

mod plan;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod ruleset;

pub use plan::{Protected, RequiredPaths, grants};
pub use ruleset::Ruleset;
