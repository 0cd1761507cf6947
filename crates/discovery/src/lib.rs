//! Finds a project, its state folder and the host that runs it.
//!
//! The host and its clients share this crate, so they always agree on where a host is.

mod dotenv;
mod environment;
mod location;
mod record;
pub mod state;

pub use environment::{DOTENV_FILE, Environment};
pub use location::Location;
pub use record::{AlreadyRunning, Lock, Record, VERSION as RECORD_VERSION};
