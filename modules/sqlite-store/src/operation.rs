//! What the store's thread can be asked to do.

use lf_kit::protocol::CallError;
use rusqlite::Connection;

use crate::failure::Failure;

/// One call of the contract, as SQL.
pub(crate) trait Operation: Send + 'static {
    type Output: Send;

    /// Refuses bad params, before they can fail a group.
    fn admit(&self) -> Result<(), CallError> {
        Ok(())
    }

    /// Whether it needs the write lock. A transaction that takes it and changes nothing syncs nothing.
    fn writes(&self) -> bool {
        true
    }

    /// Runs inside its group's transaction, all of which a failure undoes.
    fn apply(&self, connection: &Connection) -> Result<Self::Output, Failure>;
}
