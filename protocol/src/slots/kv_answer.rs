//! What a kv operation answers, which is the same at the door and from a store.

use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The answer to a [`KvOp`](super::KvOp). It serializes as the door's answer, which is also the
/// method's result.
#[derive(Clone, Debug)]
pub enum KvAnswer {
    /// What the key holds, unless it is unset.
    Got(Option<Box<RawValue>>),
    /// The key is written.
    Set,
    /// Whether the key was set.
    Deleted(bool),
    /// A page.
    Listed {
        /// In key order.
        entries: Vec<KvEntry>,
        /// The `after` of the next page, if there is one.
        next: Option<String>,
    },
    /// How a `compareAndSet` went.
    Compared {
        /// Whether the key held what was expected, and so was written.
        wrote: bool,
    },
}

/// A key and what it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct KvEntry {
    /// The key.
    pub key: String,
    /// The value, as it was written.
    pub value: Box<RawValue>,
}

impl Serialize for KvAnswer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self {
            Self::Got(value) => {
                map.serialize_entry("found", &value.is_some())?;
                value.iter().try_for_each(|value| map.serialize_entry("value", value))?;
            }
            Self::Set => {}
            Self::Deleted(deleted) => map.serialize_entry("deleted", deleted)?,
            Self::Listed { entries, next } => {
                map.serialize_entry("entries", entries)?;
                next.iter().try_for_each(|next| map.serialize_entry("next", next))?;
            }
            Self::Compared { wrote } => map.serialize_entry("wrote", wrote)?,
        }
        map.end()
    }
}
