//! The database's failures, and which of them are transient.

use std::error::Error;
use std::io;
use std::time::Duration;

use deadpool::managed::PoolError;
use lf_kit::protocol::CallError;
use tokio_postgres::error::SqlState;

/// The longest that an operation takes, including its wait for a connection.
pub(crate) const OPERATION_TIMEOUT: Duration = Duration::from_secs(10);

/// The transient SQLSTATE classes: connection, rollback, resources and operator intervention.
const TRANSIENT_CLASSES: [&str; 4] = ["08", "40", "53", "57"];

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("cannot be reached ({0}); try again when it is back")]
    Unreachable(String),
    #[error("did not answer within {} s; try again when it is back", OPERATION_TIMEOUT.as_secs())]
    TimedOut,
    #[error("is read-only; make it writable, or name the primary in the URL")]
    ReadOnly,
    #[error(
        "is behind a pooler in transaction or statement mode, such as PgBouncer, and lf needs \
         whole sessions; set `pool_mode = session` for this database, or connect to it directly"
    )]
    SharedSessions,
    #[error("refused: {0}")]
    Refused(String),
    #[error(
        "was set up by a newer lf ({part} schema {found}; this one reads up to {known}); \
         upgrade lf, or restore an older backup"
    )]
    Newer { part: &'static str, found: usize, known: usize },
    #[error("holds a damaged row ({0}); restore a backup")]
    Corrupt(String),
    #[error("is in use by a running host; stop every host, and try again")]
    InUse,
    #[error(
        "is in use by a host of an older lf, which would fail once this one has migrated the \
         tables; stop every such host first"
    )]
    OlderHost,
    /// An error of the caller's: invalid params, or a failed sink or source of an archive.
    #[error(transparent)]
    Caller(#[from] CallError),
}

impl Failure {
    pub fn corrupt(cause: impl Error) -> Self {
        Self::Corrupt(cause.to_string())
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::TimedOut | Self::ReadOnly | Self::OlderHost)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) {
            return Self::ReadOnly;
        }
        // A rejected certificate is reported as invalid data, and is not transient.
        let is_disconnect = |cause: &io::Error| cause.kind() != io::ErrorKind::InvalidData;
        let io_error = error.source().and_then(|cause| cause.downcast_ref());
        let is_transient = match error.code() {
            Some(state) => TRANSIENT_CLASSES.iter().any(|class| state.code().starts_with(class)),
            None => error.is_closed() || io_error.is_some_and(is_disconnect),
        };
        let server_message = error.as_db_error().map(|server| server.message().into());
        let why = server_message.unwrap_or_else(|| with_cause(&error));
        if is_transient { Self::Unreachable(why) } else { Self::Refused(why) }
    }
}

impl From<PoolError<Self>> for Failure {
    fn from(error: PoolError<Self>) -> Self {
        match error {
            PoolError::Backend(failure) => failure,
            other => Self::Unreachable(with_cause(&other)),
        }
    }
}

/// An error with its cause, which the driver's own message leaves out.
pub(crate) fn with_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}
