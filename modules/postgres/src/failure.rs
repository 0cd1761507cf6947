//! What goes wrong with the database, and whether waiting may mend it.

use std::error::Error;
use std::io;

use deadpool_postgres::PoolError;
use lf_kit::protocol::{CallError, code};

use crate::database::PATIENCE;
use crate::target::Target;

/// The classes of SQLSTATE that pass: connection, rollback, resources, and operator intervention.
const PASSING: [&str; 4] = ["08", "40", "53", "57"];

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("cannot be reached ({0}); try again when it is back")]
    Away(String),
    #[error("did not answer within {} s; try again when it is back", PATIENCE.as_secs())]
    Silent,
    #[error("refused: {0}")]
    Refused(String),
    #[error(
        "was set up by a newer lf ({part} schema {found}; this one reads up to {known}); \
         upgrade lf, or restore an older backup"
    )]
    Newer { part: &'static str, found: usize, known: usize },
    #[error("holds a damaged row ({0}); restore a backup")]
    Damaged(String),
    #[error("is in use by a running host; stop every host, and import again")]
    InUse,
    /// The caller's own, from the other end of an export or an import.
    #[error(transparent)]
    Caller(#[from] CallError),
}

impl Failure {
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Away(_) | Self::Silent)
    }

    pub fn at(self, target: &Target) -> CallError {
        if let Self::Caller(error) = self {
            return error;
        }
        let message = format!("PostgreSQL at {target} {self}");
        CallError { retryable: self.may_pass(), ..CallError::new(code::MODULE_ERROR, message) }
    }

    pub fn damaged(cause: impl Error) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        // A certificate that will not do is reported as invalid data.
        let is_cut = |it: &io::Error| it.kind() != io::ErrorKind::InvalidData;
        let may_pass = match error.code() {
            Some(state) => PASSING.iter().any(|class| state.code().starts_with(class)),
            None => {
                error.is_closed()
                    || error.source().and_then(|it| it.downcast_ref()).is_some_and(is_cut)
            }
        };
        let why = error.as_db_error().map_or_else(|| explain(&error), |it| it.message().into());
        if may_pass { Self::Away(why) } else { Self::Refused(why) }
    }
}

impl From<PoolError> for Failure {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::Away(explain(&other)),
        }
    }
}

/// An error with its cause, which the driver's own message leaves out.
pub(crate) fn explain(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}

pub(crate) fn not_open() -> CallError {
    CallError::new(code::MODULE_ERROR, "the module is not open; call its `open` method first")
}
