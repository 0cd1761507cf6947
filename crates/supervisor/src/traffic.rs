//! The calls that one copy holds, and what they tell of its health.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

#[derive(Default)]
pub struct Traffic {
    in_flight: AtomicU64,
    started: AtomicU64,
    answered: AtomicU64,
    stalled: AtomicBool,
    last_ended: Mutex<Option<Instant>>,
    idle: Notify,
}

/// [`Traffic`] at one moment.
#[derive(Clone, Copy)]
pub struct Activity {
    pub in_flight: u64,
    pub started: u64,
    pub answered: u64,
    /// Its oldest call has timed out, and nothing has been answered since.
    pub stalled: bool,
}

impl Traffic {
    /// Gives the call's number.
    pub(super) fn begin(&self) -> u64 {
        self.in_flight.fetch_add(1, AcqRel);
        self.started.fetch_add(1, Relaxed)
    }

    pub(super) fn end(&self) {
        if self.in_flight.fetch_sub(1, AcqRel) == 1 {
            *self.last_ended.lock() = Some(Instant::now());
            self.idle.notify_waiters();
        }
    }

    pub fn note_answer(&self) {
        self.answered.fetch_add(1, Relaxed);
        self.stalled.store(false, Relaxed);
    }

    /// A call that timed out behind an older one shows only that the copy is busy with that one.
    pub fn note_timeout(&self, call: u64) {
        let Activity { in_flight, started, .. } = self.activity();
        if in_flight <= started - call {
            self.stalled.store(true, Relaxed);
        }
    }

    pub(super) fn in_flight(&self) -> u64 {
        self.in_flight.load(Acquire)
    }

    pub(super) fn activity(&self) -> Activity {
        let (started, answered) = (self.started.load(Relaxed), self.answered.load(Relaxed));
        Activity {
            in_flight: self.in_flight(),
            started,
            answered,
            stalled: self.stalled.load(Relaxed),
        }
    }

    /// When it last held a call, which is `now` if it holds one.
    pub(super) fn last_busy(&self, now: Instant) -> Option<Instant> {
        if self.in_flight() > 0 { Some(now) } else { *self.last_ended.lock() }
    }

    pub(super) async fn drained(&self) {
        loop {
            let idle = self.idle.notified();
            if self.in_flight() == 0 {
                return;
            }
            idle.await;
        }
    }
}
