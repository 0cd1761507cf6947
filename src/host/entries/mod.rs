//! Changes to the entries that the store keeps: modules' installs, and connections.

mod connections;
mod form;
mod install;
mod sign_in;

use lf_call::modules::ModuleError;
use lf_protocol::CallError;
pub use sign_in::SIGN_IN_TIME;

use super::CommandError;

/// What a host holds while entries are being changed.
#[derive(Default)]
pub struct EntryEditor {
    /// A change reads an entry and writes it back, so changes take turns.
    turn: tokio::sync::Mutex<()>,
    sign_ins: sign_in::Waiting,
}

/// Why an entry was left as it was.
#[derive(Debug, thiserror::Error)]
pub enum EntryError {
    /// What was asked cannot be meant.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The module or the provider would not have it.
    #[error("{0}")]
    Rejected(String),
    #[error("this redirect is not from this sign-in: its `state` differs")]
    WrongState,
    #[error("{}", .0.message)]
    Store(#[from] CallError),
    #[error(transparent)]
    Command(#[from] CommandError),
}

impl From<ModuleError> for EntryError {
    fn from(error: ModuleError) -> Self {
        Self::Command(error.into())
    }
}
