//! JSON values under ordered keys, without transactions. Each operation except `list` is atomic.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use lf_kit::protocol::slots::KvOp;
use lf_kit::{Entry, Kv, Result};
use parking_lot::Mutex;
use serde_json::Value;

pub(crate) enum Store {
    Kv(Kv),
    Memory(Memory),
}

pub(crate) type Memory = Arc<Mutex<BTreeMap<String, Value>>>;
type Entries = Vec<Entry<Value>>;

impl Store {
    pub async fn get(&self, key: &str) -> Result<Option<Value>> {
        match self {
            Self::Kv(kv) => kv.get(key).await,
            Self::Memory(memory) => Ok(memory.lock().get(key).cloned()),
        }
    }

    pub async fn set(&self, key: &str, value: Value) -> Result<()> {
        match self {
            Self::Kv(kv) => kv.set(key, &value).await?,
            Self::Memory(memory) => drop(memory.lock().insert(key.into(), value)),
        }
        Ok(())
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        match self {
            Self::Kv(kv) => drop(kv.delete(key).await?),
            Self::Memory(memory) => drop(memory.lock().remove(key)),
        }
        Ok(())
    }

    /// The first `limit` entries whose keys start with `prefix` and sort later than `after`.
    pub async fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Entries> {
        match self {
            Self::Kv(kv) => {
                let (mut entries, mut after) = (Vec::new(), after.map(String::from));
                loop {
                    let wanted = KvOp::MAX_PAGE.min(limit - entries.len());
                    let page = kv.page(prefix, after.as_deref(), Some(wanted)).await?;
                    entries.extend(page.entries);
                    after = page.next;
                    if after.is_none() || entries.len() >= limit {
                        return Ok(entries);
                    }
                }
            }
            Self::Memory(memory) => {
                let (entries, after) = (memory.lock(), after.filter(|key| *key >= prefix));
                let start = after.map_or(Bound::Included(prefix), Bound::Excluded);
                let found = entries.range::<str, _>((start, Bound::Unbounded));
                let found = found.map(|(key, held)| Entry { key: key.into(), value: held.clone() });
                Ok(found.take_while(|entry| entry.key.starts_with(prefix)).take(limit).collect())
            }
        }
    }

    /// Writes only if the key still holds `expected`, and returns whether it wrote.
    pub async fn replace(&self, key: &str, expected: &Value, value: Value) -> Result<bool> {
        match self {
            Self::Kv(kv) => kv.compare_and_set(key, Some(expected), &value).await,
            Self::Memory(memory) => {
                let mut entries = memory.lock();
                let unchanged = entries.get_mut(key).filter(|held| *held == expected);
                Ok(unchanged.map(|held| *held = value).is_some())
            }
        }
    }

    /// Returns the key's value, after setting it to `value` if the key was unset.
    pub async fn get_or_set(&self, key: &str, value: Value) -> Result<Value> {
        match self {
            Self::Kv(kv) => kv.update(key, |held| held.unwrap_or_else(|| value.clone())).await,
            Self::Memory(memory) => Ok(memory.lock().entry(key.into()).or_insert(value).clone()),
        }
    }

    /// Counts from 1. No two callers get the same number.
    pub async fn increment(&self, key: &str) -> Result<u64> {
        let next = |last: Option<u64>| last.unwrap_or(0) + 1;
        match self {
            Self::Kv(kv) => kv.update(key, next).await,
            Self::Memory(memory) => {
                let mut entries = memory.lock();
                let number = next(entries.get(key).and_then(Value::as_u64));
                entries.insert(key.into(), number.into());
                Ok(number)
            }
        }
    }
}
