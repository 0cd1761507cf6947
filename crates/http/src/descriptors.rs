//! Divides a host's file descriptors among its sockets, so that a connection waits for a descriptor
//! and does not fail for want of one.
//!
//! Incoming and outgoing connections have separate shares, since each call needs one of each. A
//! process that never calls [`set_room`] has no limit on its outgoing connections.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use crate::waiters::Waiters;

/// With less room than this, some share would be empty.
const MIN_ROOM: usize = 16;
const MAX_ROOM: usize = 1 << 20;

static ROOM: AtomicUsize = AtomicUsize::new(0);
static OUTGOING: Semaphore = Semaphore::const_new(0);
static RESERVED: Semaphore = Semaphore::const_new(0);
/// Notified when an outgoing connection begins to wait. The pools then close their idle ones.
pub(crate) static WANTED: Notify = Notify::const_new();
static WAITERS: Waiters = Waiters::new();

/// How many connections may be open, in each direction.
#[derive(Clone, Copy)]
pub struct Shares {
    /// For all listeners together, and again for all outgoing connections.
    pub common: usize,
    /// For each listener however busy the others are, and again for [`Priority::High`].
    pub reserved: usize,
}

impl Shares {
    /// The shares of `room` descriptors. They leave enough for the reserves of three listeners.
    pub fn of(room: usize) -> Self {
        Self { common: room * 3 / 8, reserved: room / 16 }
    }

    /// The shares of this process, if it has set its room.
    pub fn current() -> Option<Self> {
        Some(ROOM.load(Relaxed)).filter(|&room| room > 0).map(Self::of)
    }
}

/// Whether an outgoing connection may use the reserve.
#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    Normal,
    /// For a request that calls depend on, such as a health probe or a request to a core slot.
    High,
}

/// Sets how many descriptors sockets may use. A smaller room takes effect as connections close.
pub fn set_room(room: usize) {
    let room = room.clamp(MIN_ROOM, MAX_ROOM);
    let (old, new) = (Shares::of(ROOM.swap(room, Relaxed)), Shares::of(room));
    resize(&OUTGOING, old.common, new.common);
    resize(&RESERVED, old.reserved, new.reserved);
}

fn resize(share: &'static Semaphore, old: usize, new: usize) {
    share.add_permits(new.saturating_sub(old));
    let excess = old.saturating_sub(new);
    let in_use = excess - share.forget_permits(excess);
    if in_use > 0 {
        // One at a time, so that the connections that wait still get their turns.
        tokio::spawn(async move {
            for _ in 0..in_use {
                let _ = share.acquire().await.map(SemaphorePermit::forget);
            }
        });
    }
}

/// The right to one outgoing connection, which dropping gives back.
pub(crate) type Permit = Option<SemaphorePermit<'static>>;

/// Waits, in order of arrival, until an outgoing connection may be opened.
pub(crate) async fn acquire(priority: Priority) -> Permit {
    Shares::current()?;
    if let Ok(permit) = OUTGOING.try_acquire() {
        return Some(permit);
    }
    let _waiting = WAITERS.join();
    WANTED.notify_waiters();
    tokio::select! {
        permit = OUTGOING.acquire() => permit.ok(),
        permit = RESERVED.acquire(), if priority == Priority::High => permit.ok(),
    }
}

/// Whether a connection is waiting for a descriptor, in which case none should be kept idle.
pub(crate) fn are_wanted() -> bool {
    WAITERS.count() > 0
}
