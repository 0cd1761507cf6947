//! The `store` slot, which keeps durable state.

use serde::{Deserialize, Deserializer, Serialize};

use super::queue::{
    Claim, Claimed, Commit, Committed, Item, ListItems, Move, QueueChanges, QueueSize, Settle,
    Sweep, Swept, Watch,
};
use super::{Archive, KvAnswer, KvCall, Outcome, Settings};
use crate::methods::methods;
use crate::wire::{Masked, null_as_default, objects};
use crate::{CallError, code};

/// The version of the store's contract that this crate describes.
pub const STORE_VERSION: u32 = 1;

/// Keeps state. Each method is atomic, and a write is durable before it is answered.
pub trait Store: Send + Sync {
    /// Prepares the store. Opening again with the same settings is harmless and cheap.
    fn open(&self, request: OpenStore) -> Outcome<'_, OpenedStore>;
    /// Reads or writes one install's keys.
    fn kv(&self, call: KvCall) -> Outcome<'_, KvAnswer>;
    /// Pushes items, wakes keys and swaps values, all or nothing.
    fn commit(&self, request: Commit) -> Outcome<'_, Committed>;
    /// Holds a queue's oldest due items.
    fn claim(&self, request: Claim) -> Outcome<'_, Claimed>;
    /// Ends or renews claims, and gives how many were still valid.
    fn settle(&self, request: Settle) -> Outcome<'_, u64>;
    /// Changes the state of items, and gives how many.
    fn move_items(&self, request: Move) -> Outcome<'_, u64>;
    /// Reads items, and changes none.
    fn list(&self, request: ListItems) -> Outcome<'_, Vec<Item>>;
    /// Gives the size of every queue that has an item.
    fn count(&self) -> Outcome<'_, Vec<QueueSize>>;
    /// Deletes items that have long been done.
    fn sweep(&self, request: Sweep) -> Outcome<'_, Swept>;

    /// Whether it is made for several hosts at once, and so can [`watch`](Self::watch).
    fn is_shared(&self) -> bool {
        false
    }

    /// Waits for a change by any host.
    fn watch(&self, _: Watch) -> Outcome<'_, QueueChanges> {
        let error = CallError::new(code::METHOD_NOT_IMPLEMENTED, "this store is not shared");
        Box::pin(async { Err(error) })
    }

    /// Export and import, if the store supports them.
    #[doc(hidden)]
    fn archive(&self) -> Option<&dyn Archive> {
        None
    }
}

/// The params of `store.open`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct OpenStore {
    /// The install's settings.
    #[serde(default, deserialize_with = "null_as_default")]
    pub settings: Settings,
    /// The version of the contract that the host speaks. Absent, it is 1.
    #[serde(default = "first", deserialize_with = "null_as_first")]
    pub store_version: u32,
}

impl OpenStore {
    /// Refuses a host that speaks a later contract than this crate describes.
    pub fn check(&self) -> Result<(), CallError> {
        if self.store_version <= STORE_VERSION {
            return Ok(());
        }
        let message = format!(
            "store.open: storeVersion: the host speaks version {} of the store contract, \
             and this store reads up to {STORE_VERSION}; upgrade the lf that serves it",
            self.store_version
        );
        Err(CallError::new(code::BAD_REQUEST, message))
    }
}

impl std::fmt::Debug for OpenStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut shown = f.debug_struct("OpenStore");
        shown.field("settings", &Masked).field("store_version", &self.store_version).finish()
    }
}

fn first() -> u32 {
    1
}

fn null_as_first<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    Option::deserialize(deserializer).map(|version| version.unwrap_or_else(first))
}

objects! {
    /// The result of `store.open`.
    pub struct OpenedStore {
        /// Names the store's contents. It stays the same for as long as they do.
        required tenant: String,
        /// The version of the contract that the store speaks. Absent, it reads as 0, which means
        /// some other contract.
        defaulted store_version: u32,
    }
}

methods! {
    "store.open": OpenStore => OpenedStore,
}
