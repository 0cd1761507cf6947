//! Editing the entries that the store keeps: modules' installs, and connections.

mod connection;
mod error;
mod form;
mod install;
mod lookup;
mod sign_in;

pub use connection::ConnectionEditor;
pub use error::EntryError;
pub use install::InstallEditor;
pub use sign_in::{SIGN_IN_TIMEOUT, SignIns};
