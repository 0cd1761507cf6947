//! The `store` slot, which keeps durable state.

use serde::{Deserialize, Deserializer, Serialize};

use super::{KvAnswer, KvCall, Outcome, Settings};
use crate::methods::Method;
use crate::wire::{null_as_default, objects};

/// The version of the store's contract that this crate describes.
pub const STORE_VERSION: u32 = 1;

/// Keeps state. Each method is atomic, and a write is durable before it is answered.
pub trait Store: Send + Sync {
    /// Prepares the store. Opening again with the same settings is harmless and cheap.
    fn open(&self, request: OpenStore) -> Outcome<'_, OpenedStore>;
    /// Reads or writes one install's keys.
    fn kv(&self, call: KvCall) -> Outcome<'_, KvAnswer>;
}

/// The params of `store.open`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct OpenStore {
    /// The install's settings.
    #[serde(default, deserialize_with = "null_as_default")]
    pub settings: Settings,
    /// The version of the contract that the host speaks. Absent, it is 1.
    #[serde(default = "first", deserialize_with = "null_as_first")]
    pub store_version: u32,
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
        required {
            /// Names the store's contents. It stays the same for as long as they do.
            tenant: String,
        }
        defaulted {
            /// The version of the contract that the store speaks. 0, when absent, is some other contract.
            store_version: u32,
        }
    }
}

impl Method for OpenStore {
    const NAME: &'static str = "store.open";
    type Output = OpenedStore;
}
