//! Editing the entries that the store keeps: modules' installs, and connections.

mod connection;
mod form;
mod install;
mod sign_in;

pub use connection::ConnectionEditor;
pub use form::EntryError;
pub use install::InstallEditor;
pub use sign_in::{SIGN_IN_TIMEOUT, SignIns};
