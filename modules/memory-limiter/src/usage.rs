//! One bucket's recent calls, and the permits that are held in it.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use lf_kit::protocol::slots::Bucket;

/// A permit's expiry time and number.
pub(crate) type Hold = (Duration, u64);

/// The limits are not stored here, because each request carries them.
#[derive(Default)]
pub(crate) struct Usage {
    /// One entry for each grant, whatever its cost, oldest first.
    calls: VecDeque<Call>,
    /// The cost of every grant so far.
    total: u128,
    /// How long calls are kept: the longest window that is still being asked about.
    retention: Duration,
    /// When a window as long as `retention` was last asked about.
    retention_used_at: Duration,
    holds: BTreeSet<Hold>,
}

struct Call {
    at: Duration,
    /// `total` before this call, so that the cost from here on is one subtraction.
    total_before: u128,
}

impl Usage {
    /// The earliest time at which `limit` has room for `cost`, which may be in the past.
    pub fn free_at(&mut self, limit: &Bucket, cost: u64, now: Duration) -> Duration {
        self.drop_expired(now);
        let window = limit.calls.zip(limit.per_ms.map(Duration::from_millis));
        let by_window = window.and_then(|(calls, per)| {
            self.keep_for(per, now);
            let room = u128::from(calls.saturating_sub(cost));
            let must_leave =
                self.calls.partition_point(|call| self.total - call.total_before > room);
            Some(self.calls.get(must_leave.checked_sub(1)?)?.at.saturating_add(per))
        });
        let by_holds = limit.concurrent.and_then(|max| {
            let surplus = self.holds.len().checked_sub(usize::try_from(max).ok()?)?;
            self.holds.iter().nth(surplus).map(|&(expires_at, _)| expires_at)
        });
        by_window.max(by_holds).unwrap_or_default()
    }

    pub fn grant(&mut self, cost: u64, hold: Hold, now: Duration) {
        if cost > 0 {
            self.calls.push_back(Call { at: now, total_before: self.total });
            self.total += u128::from(cost);
        }
        self.holds.insert(hold);
    }

    pub fn release(&mut self, hold: Hold) {
        self.holds.remove(&hold);
    }

    /// When this bucket will be the same as one that was never used.
    pub fn idle_at(&self) -> Duration {
        let last_call = self.calls.back().map(|call| call.at.saturating_add(self.retention));
        last_call.max(self.holds.last().map(|&(expires_at, _)| expires_at)).unwrap_or_default()
    }

    /// Keeps calls for the longest window that any caller uses. A window that nobody has asked
    /// about for its whole length is dropped, to free memory.
    fn keep_for(&mut self, per: Duration, now: Duration) {
        let unused = self.calls.is_empty() && self.retention_used_at < now;
        if per >= self.retention || unused || now - self.retention_used_at >= self.retention {
            (self.retention, self.retention_used_at) = (per, now);
        }
    }

    fn drop_expired(&mut self, now: Duration) {
        let stale = self.calls.partition_point(|call| now - call.at >= self.retention);
        self.calls.drain(..stale);
        if self.calls.len() < self.calls.capacity() / 8 {
            self.calls.shrink_to(self.calls.len() * 2);
        }
        while self.holds.first().is_some_and(|&(expires_at, _)| expires_at <= now) {
            self.holds.pop_first();
        }
    }
}
