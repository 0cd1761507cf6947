//! The calls that one instance holds, and what they tell of its health.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use tokio::time::Instant;

#[derive(Default)]
pub struct Traffic {
    in_flight: AtomicU64,
    pub(crate) started: AtomicU64,
    pub(crate) answered: AtomicU64,
    /// The oldest call has timed out, and nothing has been answered since.
    pub(crate) stalled: AtomicBool,
    last_ended: Mutex<Option<Instant>>,
    idle: Notify,
    pub(crate) unreachable: SetOnce<String>,
}

impl Traffic {
    /// Counts a new call, and returns its number.
    pub(crate) fn begin(&self) -> u64 {
        self.in_flight.fetch_add(1, AcqRel);
        self.started.fetch_add(1, Relaxed)
    }

    pub(crate) fn end(&self) {
        if self.in_flight.fetch_sub(1, AcqRel) == 1 {
            *self.last_ended.lock() = Some(Instant::now());
            self.idle.notify_waiters();
        }
    }

    pub fn note_answer(&self) {
        self.answered.fetch_add(1, Relaxed);
        self.stalled.store(false, Relaxed);
    }

    /// A call that timed out behind an older one shows only that the instance is busy.
    pub fn note_timeout(&self, call: u64) {
        let started = self.started.load(Relaxed);
        if self.in_flight() <= started - call {
            self.stalled.store(true, Relaxed);
        }
    }

    /// Takes the instance out of service, and has it replaced.
    pub fn report_unreachable(&self, why: String) {
        let _ = self.unreachable.set(why);
    }

    pub(crate) fn in_flight(&self) -> u64 {
        self.in_flight.load(Acquire)
    }

    /// When the instance last held a call, which is `now` if it holds one.
    pub(crate) fn last_busy(&self, now: Instant) -> Option<Instant> {
        if self.in_flight() > 0 { Some(now) } else { *self.last_ended.lock() }
    }

    pub(crate) async fn drained(&self) {
        loop {
            let idle = self.idle.notified();
            if self.in_flight() == 0 {
                return;
            }
            idle.await;
        }
    }
}
