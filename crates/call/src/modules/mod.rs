//! A project's modules, as services of `lf_supervisor`.
//!
//! `service` tells the supervisor how an instance starts: `process` spawns it with its socket and
//! tokens, `handshake` reads its manifest, and `slot` opens a core module.

mod answer_cache;
mod handshake;
mod host_info;
mod instance;
mod keyring;
mod probe;
mod process;
mod request;
mod service;
mod slot;
mod supervisor;

pub use handshake::read_manifest;
pub use host_info::HostInfo;
pub use instance::Instance;
pub use lf_supervisor::ServiceError as ModuleError;
pub(crate) use probe::await_recovery_or_exit;
pub use process::Process;
pub(crate) use request::describe_reply;
pub use service::{Installs, Lease};
pub(crate) use slot::open_slot;
pub use supervisor::{Module, Supervisor};
