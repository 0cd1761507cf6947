//! A map that can find its stale entries without looking at the others.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Uses trees, because a hash table would stall one call while it grows, and never frees memory.
#[derive(Default)]
pub(crate) struct ExpiringMap<K, V> {
    entries: BTreeMap<K, (Duration, V)>,
    by_expiry: BTreeSet<(Duration, K)>,
}

impl<K: Clone + Ord, V> ExpiringMap<K, V> {
    /// Adds a key that is not in the map, unless it has expired already.
    pub fn put(&mut self, key: K, value: V, expiry: Duration, now: Duration) {
        if expiry > now {
            self.by_expiry.insert((expiry, key.clone()));
            self.entries.insert(key, (expiry, value));
        }
    }

    /// Removes an entry, expired or not.
    pub fn take<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<(K, V)>
    where
        K: Borrow<Q>,
    {
        let (key, (expiry, value)) = self.entries.remove_entry(key)?;
        let indexed = (expiry, key);
        self.by_expiry.remove(&indexed);
        Some((indexed.1, value))
    }

    pub fn expiry<Q: Ord + ?Sized>(&self, key: &Q) -> Option<Duration>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).map(|&(expiry, _)| expiry)
    }

    /// Every entry with its expiry, expired or not.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V, Duration)> {
        self.entries.iter().map(|(key, (expiry, value))| (key, value, *expiry))
    }

    /// Drops up to `max` expired entries.
    pub fn sweep(&mut self, max: usize, now: Duration) {
        for _ in 0..max {
            match self.by_expiry.first() {
                Some((expiry, key)) if *expiry <= now => self.entries.remove(key),
                _ => break,
            };
            self.by_expiry.pop_first();
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        assert_eq!(self.entries.len(), self.by_expiry.len());
        self.entries.len()
    }
}
