//! The budget of bytes in flight: how much memory the bodies of one process may hold.
//!
//! The budget has a share for each kind of body, because one kind waits for the next: a call's
//! request is held while its module calls a door, and while its answer is read. Beside its bytes,
//! each share has a *lane* for one body of any size. So a body that is larger than the share can
//! pass, and bodies that have each been read in part cannot wait for each other for ever.

use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use crate::waiters::Waiters;

/// A body of up to this size is not counted, and never waits. The cap on connections bounds these.
pub const MAX_UNCOUNTED: usize = 64 << 10;
/// A body of up to this size may use the headroom, so that it does not wait behind large bodies.
const MAX_MODEST: usize = 1 << 20;
const HEADROOM: usize = 16 << 20;
const MIN_CAPACITY: usize = 32 << 20;

/// The requests of applications.
pub static REQUESTS: Share = Share::new();
/// What modules send to their doors, and requests for their state.
pub static DOORS: Share = Share::new();
/// The requests of senders that are not authenticated until the body has been read.
pub static PUBLIC: Share = Share::new();
/// The answers of modules.
pub static ANSWERS: Share = Share::new();

/// Sizes the shares that calls use.
pub fn configure(max_body_size: usize) {
    for share in [&REQUESTS, &ANSWERS] {
        share.capacity.store(max_body_size.max(MIN_CAPACITY), Relaxed);
    }
}

pub struct Share {
    capacity: AtomicUsize,
    used: AtomicUsize,
    lane: Semaphore,
    waiters: Waiters,
    released: Notify,
}

impl Share {
    const fn new() -> Self {
        Self {
            capacity: AtomicUsize::new(MIN_CAPACITY),
            used: AtomicUsize::new(0),
            lane: Semaphore::const_new(1),
            waiters: Waiters::new(),
            released: Notify::const_new(),
        }
    }

    /// How many bodies are waiting for room.
    pub fn waiting(&self) -> usize {
        self.waiters.count()
    }
}

/// One body's part of a share, which dropping gives back.
pub(crate) struct Reservation {
    pub share: &'static Share,
    bytes: usize,
    lane: Option<SemaphorePermit<'static>>,
}

impl Reservation {
    pub fn new(share: &'static Share) -> Self {
        Self { share, bytes: 0, lane: None }
    }

    pub fn covers(&self, bytes: usize) -> bool {
        bytes <= self.bytes.max(MAX_UNCOUNTED) || self.lane.is_some()
    }

    /// Holds exactly `bytes` of the share in place of what was held, unless they do not fit.
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let Share { capacity, used, released, .. } = self.share;
        let headroom = if bytes <= MAX_MODEST { HEADROOM } else { 0 };
        let capacity = capacity.load(Relaxed).saturating_add(headroom);
        let resized = |used: usize| {
            let used = (used - self.bytes).saturating_add(bytes);
            (bytes <= self.bytes || used <= capacity).then_some(used)
        };
        if used.try_update(Relaxed, Relaxed, resized).is_err() {
            return false;
        }
        if bytes < self.bytes {
            released.notify_waiters();
        }
        (self.bytes, self.lane) = (bytes, None);
        true
    }

    /// Waits until `bytes` are covered. The share's bytes go to whichever body they fit, and the
    /// lane goes to the body that has waited longest, so that no body starves.
    pub async fn grow(&mut self, bytes: usize) {
        let share = self.share;
        let _waiting = share.waiters.join();
        let mut lane = pin!(share.lane.acquire());
        loop {
            let released = share.released.notified();
            if self.try_resize(bytes) {
                return;
            }
            tokio::select! {
                biased;
                lane = &mut lane => {
                    self.try_resize(0);
                    self.lane = lane.ok();
                    return;
                }
                () = released => {}
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.try_resize(0);
        }
    }
}
