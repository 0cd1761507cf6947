//! The last write of each record by each writer, within bounds of age, number and size.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::value::RawValue;

use crate::limits::{Limits, MAX_BYTES};

/// The adapter, the record's id and the writer.
pub(crate) type Key = [String; 3];

pub(crate) struct Write {
    pub record_type: String,
    pub record: Box<RawValue>,
    pub at: Instant,
}

#[derive(Default)]
pub(crate) struct RecentWrites {
    pub limits: Limits,
    /// Each write, with its key in `oldest_first`.
    writes: BTreeMap<Key, (u64, Write)>,
    oldest_first: BTreeMap<u64, Key>,
    bytes: usize,
}

impl RecentWrites {
    pub fn insert(&mut self, key: Key, write: Write) {
        self.remove(&key);
        let position = self.oldest_first.last_key_value().map_or(0, |(last, _)| last + 1);
        self.bytes += size(&key, &write);
        self.oldest_first.insert(position, key.clone());
        self.writes.insert(key, (position, write));
        self.evict();
    }

    pub fn get(&mut self, key: &Key) -> Option<&Write> {
        self.evict();
        self.writes.get(key).map(|(_, write)| write)
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some((position, write)) = self.writes.remove(key) {
            self.oldest_first.remove(&position);
            self.bytes -= size(key, &write);
        }
    }

    fn evict(&mut self) {
        let Limits { max_age, max_entries } = self.limits;
        while let Some(oldest) = self.oldest_first.values().next()
            && (self.writes.len() > max_entries
                || (self.bytes > MAX_BYTES && self.writes.len() > 1)
                || self.writes.get(oldest).is_some_and(|(_, write)| write.at.elapsed() >= max_age))
        {
            self.remove(&oldest.clone());
        }
    }
}

fn size(key: &Key, write: &Write) -> usize {
    let key: usize = key.iter().map(String::len).sum();
    2 * key + write.record_type.len() + write.record.get().len()
}
