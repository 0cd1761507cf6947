//! What one bucket remembers: its recent calls, and the permits held in it.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use lf_kit::protocol::slots::Bucket;

/// A permit's number, after the time at which it lapses.
pub(crate) type Hold = (Duration, u64);

/// The limits are not kept here: each request brings its own.
#[derive(Default)]
pub(crate) struct Usage {
    /// Oldest first, one for each grant whatever it cost.
    calls: VecDeque<Call>,
    /// The cost of every grant so far.
    total: u128,
    /// How long calls are kept: the longest window that is still being asked about.
    span: Duration,
    /// When a window as long as `span` was last asked about.
    span_asked: Duration,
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
        self.forget(now);
        let window = limit.calls.zip(limit.per_ms.map(Duration::from_millis));
        let by_window = window.and_then(|(calls, per)| {
            self.keep_for(per, now);
            let room = u128::from(calls.saturating_sub(cost));
            let must_leave =
                self.calls.partition_point(|call| self.total - call.total_before > room);
            Some(self.calls.get(must_leave.checked_sub(1)?)?.at.saturating_add(per))
        });
        let by_holds = limit.concurrent.and_then(|most| {
            let surplus = self.holds.len().checked_sub(usize::try_from(most).ok()?)?;
            self.holds.iter().nth(surplus).map(|&(lapses, _)| lapses)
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

    /// When it will be the same as a bucket that was never used.
    pub fn idle_at(&self) -> Duration {
        let last_call = self.calls.back().map(|call| call.at.saturating_add(self.span));
        last_call.max(self.holds.last().map(|&(lapses, _)| lapses)).unwrap_or_default()
    }

    /// Callers who disagree about the window each get theirs, and a window that nobody has asked
    /// about for its whole length stops costing memory.
    fn keep_for(&mut self, per: Duration, now: Duration) {
        let unused = self.calls.is_empty() && self.span_asked < now;
        if per >= self.span || unused || now - self.span_asked >= self.span {
            (self.span, self.span_asked) = (per, now);
        }
    }

    fn forget(&mut self, now: Duration) {
        let stale = self.calls.partition_point(|call| now - call.at >= self.span);
        self.calls.drain(..stale);
        if self.calls.len() < self.calls.capacity() / 8 {
            self.calls.shrink_to(self.calls.len() * 2);
        }
        while self.holds.first().is_some_and(|&(lapses, _)| lapses <= now) {
            self.holds.pop_first();
        }
    }
}
