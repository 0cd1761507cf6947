//! A store's whole contents, for backups and for moving to another store. This is not part of the
//! wire contract: only a store in the host's own process has it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Outcome;
use super::queue::Item;
use crate::CallError;

/// Takes each [`Part`] in turn. An error ends the export.
pub type Sink<'a> = dyn FnMut(Part) -> Result<(), CallError> + Send + 'a;
/// Gives each [`Part`] in turn. An error undoes the import.
pub type Source<'a> = dyn Iterator<Item = Result<Part, CallError>> + Send + 'a;
/// Gives the new value of an entry or the new body of an item, or `None` to leave the [`Part`] as it
/// is. An error undoes every change.
pub type Edit<'a> = dyn FnMut(&Part) -> Result<Option<String>, CallError> + Send + 'a;

/// Exports, imports and edits all that a store holds. Each method may block its thread.
pub trait Archive: Send + Sync {
    /// Gives the contents as they were at one instant, while others go on changing them.
    fn export<'a>(&'a self, sink: &'a mut Sink<'_>) -> Outcome<'a, ()>;
    /// Replaces the contents, all at once or not at all.
    fn import<'a>(&'a self, source: &'a mut Source<'_>) -> Outcome<'a, ()>;
    /// Edits the contents in place, all at once or not at all, while nothing else changes them.
    fn rewrite<'a>(&'a self, edit: &'a mut Edit<'_>) -> Outcome<'a, ()>;
}

/// One piece of a store's contents.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    /// The name of the contents.
    Tenant(String),
    /// One key.
    Entry {
        /// Whose key it is.
        install: String,
        /// The key.
        key: String,
        /// Its value, as the JSON text that was written.
        value: String,
    },
    /// One item of a queue.
    Item {
        /// The item as `queue.list` returns it.
        #[serde(flatten)]
        item: Item,
        /// If it is pending, when its lease or wait ends; else when it was settled.
        at: Timestamp,
        /// The mark of the claim that may settle the item.
        mark: Option<u32>,
        /// Whether the item was woken since that claim.
        woken: bool,
    },
}
