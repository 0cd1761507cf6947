//! Why a request about events is refused.

use lf_protocol::{CallError, Malformed};

pub type Result<T, E = EventError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum EventError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    BadRequest(String),
    /// The list is never empty.
    #[error("{}", .0.first().map(Malformed::to_string).unwrap_or_default())]
    Issues(Vec<Malformed>),
    #[error("the listen `{0}` has `fire`, so lf delivers its receipts; remove `fire` to pull them")]
    Fires(String),
    /// A name or an idempotency key is taken by something else.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    NotAwaitable(String),
    #[error("no listen takes deliveries at this URL; see `lf status` for each webhook's")]
    NoSubscription,
    #[error("the URL names another provider than its subscription's")]
    ProviderMismatch,
    /// `what` names the receipts of one listen, or the awaits of one module.
    #[error(
        "{what} have reached `deliveries.maxWaiting` ({limit} pending or dead); send this again \
         when some are done or have been discarded"
    )]
    Full { what: String, limit: u64 },
    #[error("{0}")]
    TooLarge(String),
    #[error("the store failed: {0}")]
    Store(String),
    #[error("`{name}` is damaged ({cause})")]
    Damaged { name: String, cause: serde_json::Error },
    #[error("`{name}` has events format version {version}, and this lf reads {read}; upgrade lf")]
    Newer { name: String, version: u32, read: u32 },
    #[error("the checkpoint {0}; `lf events reset {1}` deletes it")]
    Checkpoint(Box<Self>, String),
    #[error("{}", .0.message)]
    Module(CallError),
}

impl EventError {
    pub(crate) fn listen_full(listen: &str, limit: u64) -> Self {
        Self::Full { what: format!("the receipts of listen `{listen}`"), limit }
    }
}

/// `?` treats a failed call as the store's. Wrap a module's failure in [`EventError::Module`].
impl From<CallError> for EventError {
    fn from(error: CallError) -> Self {
        Self::Store(error.message)
    }
}
