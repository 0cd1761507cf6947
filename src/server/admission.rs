//! Caps the connections of all listeners. At the cap, the longest-idle one gives way to a new one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use lf_http::Waiters;
use lf_http::descriptors::Shares;
use lf_supervisor::logs::LimitedLog;
use nix::sys::resource::{Resource, getrlimit};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::activity::Activity;

const MAX_CONNECTIONS: usize = 16 * 1024;
/// A connection that has been idle for less than this may have a request on its way.
const MIN_IDLE: Duration = Duration::from_millis(250);
const AT_CAP: LimitedLog = LimitedLog { topic: "the cap on connections", max_alike: 1 };

#[derive(Default)]
pub struct Admission {
    open: Mutex<Open>,
    /// Notified when a connection has closed, or has declined to.
    changed: Notify,
    waiters: Waiters,
}

#[derive(Default)]
struct Open {
    by_id: HashMap<u64, Entry>,
    /// Each connection by its entry's `checked`. Requests do not update this order, which keeps
    /// them cheap. It is corrected when a connection has to be chosen.
    order: BTreeSet<(Instant, u64)>,
    last_id: u64,
}

struct Entry {
    /// The connection has not been idle since before this time.
    checked: Instant,
    activity: Arc<Activity>,
    eviction: Arc<Notify>,
}

/// One connection's place under the cap, which dropping gives up.
pub struct Place {
    pub activity: Arc<Activity>,
    admission: Arc<Admission>,
    id: u64,
    eviction: Arc<Notify>,
    _listener: Arc<()>,
}

impl Admission {
    /// Waits for a place for a new connection. Each place holds a clone of its `listener`, which
    /// counts the listener's connections.
    pub async fn admit(self: &Arc<Self>, listener: &Arc<()>) -> Place {
        let mut waiting = None;
        loop {
            let changed = self.changed.notified();
            let Shares { common, reserved } = shares();
            let count = self.open.lock().by_id.len();
            if count < common || Arc::strong_count(listener) <= reserved {
                return self.insert(listener);
            }
            waiting.get_or_insert_with(|| {
                AT_CAP.warn(None, "", || describe_cap(common));
                self.waiters.join()
            });
            let next_try = self.open.lock().evict_longest_idle(Instant::now());
            let _ = timeout_at(next_try, changed).await;
        }
    }

    /// Whether a new connection is waiting for a place.
    pub fn is_crowded(&self) -> bool {
        self.waiters.count() > 0
    }

    /// Whether there is a free place, if `others` are counted too.
    pub fn has_room_beside(&self, others: usize) -> bool {
        self.open.lock().by_id.len() + others < shares().common
    }

    fn insert(self: &Arc<Self>, listener: &Arc<()>) -> Place {
        let (mut open, now) = (self.open.lock(), Instant::now());
        open.last_id += 1;
        let (id, activity, eviction) = (open.last_id, Activity::idle_from(now), Arc::default());
        let entry =
            Entry { checked: now, activity: activity.clone(), eviction: Arc::clone(&eviction) };
        open.by_id.insert(id, entry);
        open.order.insert((now, id));
        Place { activity, admission: self.clone(), id, eviction, _listener: listener.clone() }
    }
}

impl Open {
    /// Asks the longest-idle connection to close, if it has been idle for long enough. Returns when
    /// to try again if no connection has closed by then.
    fn evict_longest_idle(&mut self, now: Instant) -> Instant {
        while let Some(&(checked, id)) = self.order.first()
            && let Some(entry) = self.by_id.get_mut(&id)
        {
            if now < checked + MIN_IDLE {
                return checked + MIN_IDLE;
            }
            let idle_since = entry.activity.idle_since().unwrap_or(now);
            if idle_since <= checked {
                entry.eviction.notify_one();
                break;
            }
            entry.checked = idle_since;
            self.order.pop_first();
            self.order.insert((idle_since, id));
        }
        now + MIN_IDLE
    }
}

impl Place {
    /// Returns when the connection is idle and has to give way. Poll the connection first, so that
    /// a request that has just arrived is still served.
    pub async fn evicted(&self) {
        loop {
            self.eviction.notified().await;
            if self.activity.idle_since().is_some_and(|since| since.elapsed() >= MIN_IDLE) {
                return;
            }
            self.admission.changed.notify_waiters();
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut open = self.admission.open.lock();
        if let Some(entry) = open.by_id.remove(&self.id) {
            open.order.remove(&(entry.checked, self.id));
        }
        self.admission.changed.notify_waiters();
    }
}

/// A server that is not a host has nearly all of its descriptors for its sockets.
fn shares() -> Shares {
    let Shares { common, reserved } = Shares::current().unwrap_or_else(|| {
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
        Shares::of(limit.min(u32::MAX.into()) as usize)
    });
    Shares { common: common.min(MAX_CONNECTIONS), reserved: reserved.min(MAX_CONNECTIONS / 16) }
}

fn describe_cap(cap: usize) -> String {
    let advice =
        if cap < MAX_CONNECTIONS { "; raise lf's open-file limit (`ulimit -n`)" } else { "" };
    format!(
        "at the cap of {cap} connections, so the longest-idle connection is closed for each new \
         one, which waits if none is idle{advice}"
    )
}
