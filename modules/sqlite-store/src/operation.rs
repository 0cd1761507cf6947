//! The interface between the store's operations and its worker thread.

use lf_kit::protocol::CallError;
use rusqlite::Connection;

use crate::failure::Failure;

/// One call of the store, as SQL.
pub(crate) trait Operation: Send + 'static {
    type Output: Send;

    /// Rejects invalid params before they can fail a whole group of operations.
    fn validate(&self) -> Result<(), CallError> {
        Ok(())
    }

    /// Whether the operation needs the write lock. A transaction that changes nothing costs no
    /// sync.
    fn writes(&self) -> bool {
        true
    }

    /// Runs inside the group's transaction. A failure rolls back the whole group.
    fn apply(&self, connection: &Connection) -> Result<Self::Output, Failure>;
}
