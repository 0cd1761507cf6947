//! One declared limit, and what this host knows of its bucket without asking the limiter.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use lf_base::clock::millis;
use lf_protocol::Limit;
use lf_protocol::slots::Bucket;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::margin::Margin;

#[derive(Clone)]
pub struct Rule {
    /// The limiter's name for the bucket.
    pub key: String,
    pub limit: Limit,
    pub usage: Arc<LocalUsage>,
}

/// This host's own use of a bucket.
#[derive(Default)]
pub struct LocalUsage {
    held_permits: AtomicU64,
    released: Notify,
    margin: Mutex<Margin>,
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.limit == other.limit
    }
}

impl Rule {
    pub fn bucket(&self) -> Bucket {
        let Limit { calls, per, concurrent, .. } = self.limit;
        let (calls, concurrent) = (calls.map(count), concurrent.map(count));
        Bucket { key: self.key.clone(), calls, per_ms: per.map(millis), concurrent }
    }

    /// Whether this host's own permits fill the bucket.
    pub fn is_full(&self) -> bool {
        let held = self.usage.held_permits.load(SeqCst);
        self.limit.concurrent.is_some_and(|max| held >= count(max))
    }

    /// How many permits, up to `most`, this host's own use leaves room for.
    pub fn room(&self, now: Instant, most: usize) -> usize {
        let held = self.usage.held_permits.load(SeqCst);
        let free = self.limit.concurrent.map(|max| count(max).saturating_sub(held) as usize);
        let most = free.map_or(most, |free| free.min(most));
        let in_window = |(calls, window)| self.usage.margin.lock().room(calls, window, now, most);
        self.window().map_or(most, in_window)
    }

    pub async fn wait_for_room(&self) {
        loop {
            let released = self.usage.released.notified();
            if !self.is_full() {
                return;
            }
            released.await;
        }
    }

    /// See [`Margin::hold_until`].
    pub fn hold_until(&self, now: Instant) -> Option<Instant> {
        let (calls, window) = self.window()?;
        self.usage.margin.lock().hold_until(calls, window, now)
    }

    /// See [`Margin::full_until`].
    pub fn full_until(&self, now: Instant) -> Option<Instant> {
        let (calls, window) = self.window()?;
        self.usage.margin.lock().full_until(calls, window, now)
    }

    /// Counts a new permit. If the limit has a window, returns the permit's number in the margin.
    pub fn granted(&self, now: Instant) -> Option<u64> {
        self.usage.held_permits.fetch_add(1, SeqCst);
        let (calls, window) = self.window()?;
        Some(self.usage.margin.lock().granted(calls, window, now))
    }

    pub fn answered(&self, number: Option<u64>) {
        number.inspect(|&number| self.usage.margin.lock().answered(number, Instant::now()));
    }

    pub fn released(&self) {
        self.usage.held_permits.fetch_sub(1, SeqCst);
        self.usage.released.notify_waiters();
    }

    fn window(&self) -> Option<(u64, Duration)> {
        self.limit.calls.map(count).zip(self.limit.per)
    }
}

fn count(declared: NonZeroU32) -> u64 {
    declared.get().into()
}
