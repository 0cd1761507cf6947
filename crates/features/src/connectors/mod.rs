//! Checks a connection against its connector, and one version of a connector against another.

mod compatibility;
mod connection;

pub use compatibility::breaks;
pub(crate) use connection::{BAD_CONNECTION, Connected, OVERLAY, SCOPES};
pub use connection::{Connectors, check_entry};
