//! Why an edit was refused.

use lf_call::modules::ModuleError;
use lf_protocol::CallError;

/// Why an install or a connection was left as it was.
#[derive(Debug, thiserror::Error)]
pub enum EntryError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The module or the provider refused the values.
    #[error("{0}")]
    Rejected(String),
    #[error("this redirect is not from this sign-in: its `state` differs")]
    WrongState,
    #[error("lf is shutting down")]
    ShuttingDown,
    #[error("{}", .0.message)]
    Store(#[from] CallError),
    #[error(transparent)]
    Module(#[from] ModuleError),
}
