//! The calls that have ended most recently, in memory.
//!
//! Calls are kept in separate rings, so that the many cannot push out the few: failures are apart
//! from successes, each module's failures from the others', and the host's own calls from those of
//! applications.

mod capture;
mod entry;
mod id;
mod span;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub(crate) use capture::{Capture, Unmasked};
pub(crate) use entry::{Entry, Extras, failure, name};
pub use id::{CallId, LastCall, for_request};
use jiff::Timestamp;
use lf_api::history::{CallPage, CallRecord, CallsQuery};
use lf_base::Mask;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

/// How many calls a ring keeps at least.
const RING_SIZE: usize = 1000;
/// The oldest calls are dropped several at a time, since each alone would wait for main memory.
const RING_CAPACITY: usize = 1024;
const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_WAIT: Duration = Duration::from_secs(60);
/// A follower is woken at most this often, however many calls end.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(20);
/// Capturing outlasts a request for it by this long, which covers the gap until the next.
const CAPTURE_GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Ring {
    /// Each with its position among all calls, in rising order.
    entries: VecDeque<(u64, Entry)>,
    /// The position of the last entry that was pushed out.
    evicted: u64,
}

/// One ring for applications' calls, and one for the host's own.
type Pair = [Ring; 2];

#[derive(Default)]
struct Rings {
    successes: Pair,
    failures: HashMap<String, Pair>,
    last: u64,
    has_follower: bool,
}

pub struct History {
    rings: Mutex<Rings>,
    ended: Notify,
    /// How many [`CaptureGuard`]s there are.
    capturing: Arc<AtomicUsize>,
    /// Holds a guard until the grace after the last request for capturing is over.
    grace: Mutex<Option<AbortOnDropHandle<()>>>,
    /// The host's own secrets.
    pub mask: Mask,
}

/// Params and results are kept for as long as one of these exists.
#[must_use]
pub struct CaptureGuard(Arc<AtomicUsize>);

impl Drop for CaptureGuard {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Default for History {
    fn default() -> Self {
        // Positions start at the time, so that a follower's cursor still works after a restart.
        let last = Timestamp::now().as_microsecond().unsigned_abs();
        Self {
            rings: Rings { last, ..Rings::default() }.into(),
            ended: Notify::new(),
            capturing: Arc::default(),
            grace: Mutex::default(),
            mask: Mask::default(),
        }
    }
}

impl History {
    pub fn capture(&self) -> CaptureGuard {
        self.capturing.fetch_add(1, Ordering::Relaxed);
        CaptureGuard(Arc::clone(&self.capturing))
    }

    pub(crate) fn is_capturing(&self) -> bool {
        self.capturing.load(Ordering::Relaxed) > 0
    }

    pub(crate) fn push(&self, entry: Entry, is_failure: bool) {
        let rings = &mut *self.rings.lock();
        let pair = match is_failure {
            true => rings.failures.entry(entry.name.module.clone()).or_default(),
            false => &mut rings.successes,
        };
        let ring = &mut pair[usize::from(entry.is_internal)];
        if ring.entries.len() == RING_CAPACITY {
            let last_out = ring.entries.drain(..RING_CAPACITY - RING_SIZE).next_back();
            ring.evicted = last_out.map_or(0, |(position, _)| position);
        }
        rings.last += 1;
        ring.entries.push_back((rings.last, entry));
        if std::mem::take(&mut rings.has_follower) {
            self.ended.notify_waiters();
        }
    }

    pub fn get(&self, id: &str) -> Option<CallRecord> {
        let (id, rings) = (CallId::parse(id)?, self.rings.lock());
        let mut all = rings.select(&CallsQuery::default()).flat_map(|ring| &ring.entries);
        all.find(|(_, entry)| entry.id == id).map(|(_, entry)| entry.whole())
    }

    pub async fn list(&self, query: &CallsQuery) -> CallPage {
        let _capturing = query.capture.then(|| self.capture());
        let deadline = Instant::now() + query.wait.min(MAX_WAIT);
        let page = loop {
            let ended = self.ended.notified();
            let page = self.page(query);
            if !page.calls.is_empty() || timeout_at(deadline, ended).await.is_err() {
                break page;
            }
            sleep(FOLLOW_INTERVAL).await;
        };
        if query.capture {
            let guard = self.capture();
            let grace = tokio::spawn(async move {
                sleep(CAPTURE_GRACE).await;
                drop(guard);
            });
            *self.grace.lock() = Some(AbortOnDropHandle::new(grace));
        }
        page
    }

    fn page(&self, query: &CallsQuery) -> CallPage {
        let mut rings = self.rings.lock();
        rings.has_follower = true;
        // A cursor from the future is an earlier host's, whose clock was ahead.
        let after = query.after.map(|after| if after > rings.last { 0 } else { after });
        let limit = query.limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, RING_SIZE);
        let mut found = Vec::new();
        for ring in rings.select(query) {
            let new = ring.entries.iter().rev().take_while(|(position, _)| Some(*position) > after);
            found.extend(new.filter(|(_, entry)| {
                query.module.as_ref().is_none_or(|own| *own == entry.name.module)
            }));
        }
        found.sort_unstable_by_key(|(position, _)| *position);
        let (page, next) = match after {
            Some(_) if found.len() > limit => (&found[..limit], found[limit - 1].0),
            _ => (&found[found.len().saturating_sub(limit)..], rings.last),
        };
        let missed =
            after.is_some_and(|after| rings.select(query).any(|ring| ring.evicted > after));
        CallPage { calls: page.iter().map(|(_, entry)| entry.summary()).collect(), next, missed }
    }
}

impl Rings {
    /// The rings that may hold what the query asks for.
    fn select<'a>(&'a self, query: &CallsQuery) -> impl Iterator<Item = &'a Ring> + use<'a> {
        let is_wanted = |module: &&String| query.module.as_ref().is_none_or(|own| own == *module);
        let failures = self.failures.iter().filter(|(module, _)| is_wanted(module));
        let mut pairs = Vec::from_iter(failures.map(|(_, pair)| pair));
        pairs.extend((!query.failed).then_some(&self.successes));
        pairs.into_iter().flatten()
    }
}
