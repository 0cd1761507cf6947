//! Write a module for `lf`: declare it, give it typed handlers, and [run](Module::run) it.
//!
//! ```no_run
#![doc = include_str!("../examples/greet.rs")]
//! ```
//!
//! [`Module`] is the place to start. The params and results of the protocol's methods are in
//! [`methods`], and the types of a manifest's declarations in [`protocol`]. The feature `testing`
//! adds `lf_kit::testing`, which calls a module under a fake host.

#![warn(missing_docs)]

mod browser;
mod ctx;
mod decode;
mod dispatch;
mod door;
mod download;
mod error;
mod extras;
mod handler;
mod host;
pub mod inbound;
mod kv;
mod module;
mod offers;
mod permit;
mod plugin;
mod push;
mod serve;
mod service;
mod slots;
#[cfg(feature = "testing")]
pub mod testing;

pub use lf_protocol::{self as protocol, Slot, methods};

pub use self::browser::{Browser, Session};
pub use self::ctx::Ctx;
pub use self::error::{Error, Result, StartError};
pub use self::extras::Credential;
pub use self::kv::{Entry, Kv, KvPage};
pub use self::module::Module;
pub use self::permit::Permit;
pub use self::plugin::Spec;
pub use self::service::Service;
