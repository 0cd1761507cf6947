//! The last write of each record by each writer, within bounds of age, number and size.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

/// Of keys and records together. The newest write is kept even if it alone is larger.
const MAX_BYTES: usize = 64 << 20;

/// The adapter, the record's id and the writer.
pub(crate) type Key = [String; 3];

pub(crate) struct Written {
    pub record_type: String,
    pub record: Box<RawValue>,
    pub at: Instant,
}

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub max_age: Duration,
    pub max_entries: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { max_age: Duration::from_secs(3600), max_entries: 100_000 }
    }
}

#[derive(Default)]
pub(crate) struct Memory {
    pub bounds: Bounds,
    /// Each with its place in `oldest_first`.
    writes: BTreeMap<Key, (u64, Written)>,
    oldest_first: BTreeMap<u64, Key>,
    bytes: usize,
}

impl Memory {
    pub fn remember(&mut self, key: Key, written: Written) {
        self.forget(&key);
        let place = self.oldest_first.last_key_value().map_or(0, |(last, _)| last + 1);
        self.bytes += size(&key, &written);
        self.oldest_first.insert(place, key.clone());
        self.writes.insert(key, (place, written));
        self.trim();
    }

    pub fn recall(&mut self, key: &Key) -> Option<&Written> {
        self.trim();
        self.writes.get(key).map(|(_, written)| written)
    }

    pub fn forget(&mut self, key: &Key) {
        if let Some((place, written)) = self.writes.remove(key) {
            self.oldest_first.remove(&place);
            self.bytes -= size(key, &written);
        }
    }

    fn trim(&mut self) {
        while let Some(key) = self.oldest_first.values().next().filter(|it| self.must_go(it)) {
            self.forget(&key.clone());
        }
    }

    fn must_go(&self, oldest: &Key) -> bool {
        let (count, Bounds { max_age, max_entries }) = (self.writes.len(), self.bounds);
        count > max_entries
            || (self.bytes > MAX_BYTES && count > 1)
            || self.writes.get(oldest).is_some_and(|(_, written)| written.at.elapsed() >= max_age)
    }
}

fn size(key: &Key, written: &Written) -> usize {
    let key: usize = key.iter().map(String::len).sum();
    2 * key + written.record_type.len() + written.record.get().len()
}
