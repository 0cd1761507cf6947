//! JSON values under ordered keys. Each operation is atomic; nothing spans two.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lf_kit::Result;
use serde_json::Value;

#[derive(Clone, Default)]
pub(crate) struct Store(Arc<Mutex<BTreeMap<String, Value>>>);

impl Store {
    pub async fn get(&self, key: &str) -> Result<Option<Value>> {
        Ok(self.entries().get(key).cloned())
    }

    pub async fn set(&self, key: &str, value: Value) -> Result<()> {
        self.entries().insert(key.into(), value);
        Ok(())
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.entries().remove(key);
        Ok(())
    }

    /// The first `limit` entries whose keys start with `prefix` and sort later than `after`.
    pub async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(String, Value)>> {
        let start =
            after.filter(|key| *key >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
        Ok(self
            .entries()
            .range::<str, _>((start, Bound::Unbounded))
            .take_while(|(key, _)| key.starts_with(prefix))
            .take(limit)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect())
    }

    /// Writes only if the key still holds `expected` (`None` is unset), and says whether it did.
    pub async fn compare_and_set(
        &self,
        key: &str,
        expected: Option<&Value>,
        value: Value,
    ) -> Result<bool> {
        let mut entries = self.entries();
        let unchanged = entries.get(key) == expected;
        if unchanged {
            entries.insert(key.into(), value);
        }
        Ok(unchanged)
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<String, Value>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
