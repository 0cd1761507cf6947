//! The store file's failures, each with its remedy.

use std::io;
use std::path::Path;
use std::time::Duration;

use lf_base::FileLost;
use lf_kit::protocol::{CallError, code};
use rusqlite::ErrorCode;

/// How long to wait for a lock that another process holds.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(
        "written by a newer lf (schema {found}; this one reads up to {known}); \
         upgrade lf, or restore an older backup"
    )]
    Newer { found: i64, known: usize },
    #[error("another program's database; move it away, or set `path` to another file")]
    Foreign,
    #[error("corrupt ({0}); restore a backup, or move it away to start empty")]
    Corrupt(String),
    #[error("locked by another process for over {} s; try again, or end that process", LOCK_TIMEOUT.as_secs())]
    Busy,
    #[error("the disk is full; free some space and try again")]
    Full,
    #[error(
        "{0}; check its disk's free space, the limit on a file's size (`ulimit -f`), and the \
         permissions of the file and its folder"
    )]
    System(String),
    #[error("{0} while the store was open, so it takes no more writes; restart it")]
    Lost(#[from] FileLost),
    /// An error from the sink of an export or the source of an import.
    #[error(transparent)]
    Caller(#[from] CallError),
}

impl Failure {
    pub fn in_file(&self, file: &Path) -> CallError {
        let retryable = match self {
            Self::Caller(error) => return error.clone(),
            Self::Newer { .. } | Self::Foreign | Self::Corrupt(_) | Self::Lost(_) => false,
            Self::Busy | Self::Full | Self::System(_) => true,
        };
        let message = format!("store file {}: {self}", file.display());
        CallError { retryable, ..CallError::new(code::MODULE_ERROR, message) }
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => Self::Busy,
            Some(ErrorCode::DiskFull) => Self::Full,
            // `Unknown` means a missing table or column. No code means a missing or ill-typed row.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Self::Corrupt(error.to_string()),
            Some(_) => Self::System(error.to_string()),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull => Self::Full,
            _ => Self::System(error.to_string()),
        }
    }
}

pub(crate) fn not_open() -> CallError {
    CallError::new(code::MODULE_ERROR, "sqlite-store is not open; call store.open first")
}
