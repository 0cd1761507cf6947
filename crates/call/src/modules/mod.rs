//! A project's modules, as services of `lf_supervisor`.
//!
//! `service` tells the supervisor how an instance starts: `process` spawns it with its socket and
//! tokens, and `handshake` reads its manifest and opens a core module's slot.

mod by_connection;
mod handshake;
mod instance;
mod process;
mod request;
mod service;
mod socket_dir;
mod supervisor;

pub(crate) use handshake::open_slot;
pub use handshake::read_manifest;
pub use instance::Instance;
pub use lf_supervisor::ServiceError as ModuleError;
pub use process::{HostInfo, Process};
pub use request::HOST_RELEASE;
pub(crate) use request::{await_recovery_or_exit, describe_reply, host_release};
pub use service::{Installs, Lease};
pub use socket_dir::SocketDir;
pub use supervisor::{Module, Supervisor};
