//! The limiter's decisions, as functions of its state, an event and the time.
//!
//! A time is how long the limiter has run, and never decreases. A call made at `t` is in a window
//! of length `per` until just before `t + per`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lf_kit::protocol::slots::Acquire;

use crate::expiring::Expiring;
use crate::usage::Usage;

/// How many more stale entries an event drops from each map than it can add.
const SWEEP: usize = 16;

#[derive(Default)]
pub(crate) struct Ledger {
    buckets: Expiring<Arc<str>, Usage>,
    permits: Expiring<u64, Permit>,
    throttles: Expiring<Arc<str>, ()>,
    granted: u64,
}

struct Permit {
    lapses: Duration,
    buckets: Vec<Arc<str>>,
}

/// A bucket that a request names, once however often it is named.
struct Named {
    key: Arc<str>,
    usage: Usage,
    cost: u64,
}

impl Ledger {
    /// A permit's number, or else the earliest time, later than `now`, at which there could be one.
    pub fn acquire(&mut self, request: &Acquire, now: Duration) -> Result<u64, Duration> {
        self.sweep(request.limits.len(), now);
        let mut free_at = self.throttles.expiry(&*request.key).unwrap_or_default();
        let mut named = BTreeMap::new();
        for limit in &request.limits {
            let bucket = named.entry(&*limit.key).or_insert_with(|| {
                let known = self.buckets.take(&*limit.key);
                let (key, usage) = known.unwrap_or_else(|| ((*limit.key).into(), Usage::default()));
                Named { key, usage, cost: 0 }
            });
            bucket.cost = bucket.cost.max(request.cost.min(limit.calls.unwrap_or(0)));
            free_at = free_at.max(bucket.usage.free_at(limit, request.cost, now));
        }

        let outcome = if free_at > now {
            Err(free_at)
        } else {
            let lapses = now.saturating_add(Duration::from_millis(request.hold_ms));
            Ok(self.grant(named.values_mut(), lapses, now))
        };
        for Named { key, usage, .. } in named.into_values() {
            self.keep(key, usage, now);
        }
        outcome
    }

    pub fn release(&mut self, number: u64, now: Duration) {
        self.sweep(0, now);
        let Some((_, Permit { lapses, buckets })) = self.permits.take(&number) else { return };
        for key in buckets {
            if let Some((key, mut usage)) = self.buckets.take(&key) {
                usage.release((lapses, number));
                self.keep(key, usage, now);
            }
        }
    }

    pub fn throttle(&mut self, caller: &str, until: Duration, now: Duration) {
        self.sweep(0, now);
        if self.throttles.expiry(caller) < Some(until) {
            self.throttles.take(caller);
            self.throttles.put(caller.into(), (), until, now);
        }
    }

    fn grant<'a>(
        &mut self,
        named: impl Iterator<Item = &'a mut Named>,
        lapses: Duration,
        now: Duration,
    ) -> u64 {
        self.granted += 1;
        let mut buckets = Vec::new();
        for Named { key, usage, cost } in named {
            usage.grant(*cost, (lapses, self.granted), now);
            buckets.push(Arc::clone(key));
        }
        self.permits.put(self.granted, Permit { lapses, buckets }, lapses, now);
        self.granted
    }

    fn keep(&mut self, key: Arc<str>, usage: Usage, now: Duration) {
        let idle_at = usage.idle_at();
        self.buckets.put(key, usage, idle_at, now);
    }

    /// Only frees memory. No decision depends on it, so it need never catch up in one call.
    fn sweep(&mut self, new_buckets: usize, now: Duration) {
        self.buckets.sweep(SWEEP + new_buckets, now);
        self.permits.sweep(SWEEP + 1, now);
        self.throttles.sweep(SWEEP + 1, now);
    }

    /// How many buckets, permits and throttles it holds.
    #[cfg(test)]
    pub fn sizes(&self) -> [usize; 3] {
        [self.buckets.len(), self.permits.len(), self.throttles.len()]
    }
}
