//! Makes the writes that may be about the same record take turns, on all hosts that share a store.
//!
//! A write first waits for the earlier writes of its own host that it overlaps. It then stores a
//! lease, and lists the leases of other hosts. Of two hosts that do so at once, at least one sees
//! the other. The later lease gives way, and a write goes ahead once it sees none that it overlaps.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use lf_base::json;
use lf_call::credentials::{LEASE_TIMEOUT, POLL_INTERVAL, RENEW_INTERVAL};
use lf_protocol::CallError;
use lf_protocol::slots::{InstallKv, KvClient, KvEntry, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::footprint::Footprint;

const INSTALL: &str = "@lf/writes";
/// How many writes of one scope a host runs at once. Each reads the leases of all the others.
const MAX_CONCURRENT_WRITES: usize = 128;

pub struct WriteLocks {
    kv: InstallKv,
    /// Ends the keys of this host's leases.
    host: String,
    next_number: AtomicU64,
    scopes: Mutex<HashMap<String, Scope>>,
}

/// The writes of one record type, in one module and connection.
struct Scope {
    /// This host's writes by order of arrival, each with a token that is cancelled at its end.
    queue: BTreeMap<u64, (Arc<Footprint>, CancellationToken)>,
    permits: Arc<Semaphore>,
    /// Each lease of another host, and since when it has had this text. It outlasts the writes that
    /// saw it, so that a dead host's lease also expires for callers who do not wait that long.
    seen: HashMap<String, (String, Instant)>,
}

#[derive(Deserialize, Serialize)]
struct Lease {
    /// Changes with each renewal.
    renewal: u32,
    footprint: Arc<Footprint>,
}

/// One write's place in the queue, and its lease.
pub struct WriteLock {
    locks: Arc<WriteLocks>,
    scope: String,
    number: u64,
    key: String,
    footprint: Arc<Footprint>,
    /// When the lease was last stored, without a lapse since it was acquired.
    renewed: Mutex<Option<Instant>>,
    _permit: Option<OwnedSemaphorePermit>,
    _ended: DropGuard,
}

impl WriteLocks {
    pub fn new(store: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self {
            kv: InstallKv::new(store, INSTALL),
            host: format!("{:016x}", rand::random::<u64>()),
            next_number: AtomicU64::new(0),
            scopes: Mutex::default(),
        })
    }

    /// Waits for this host's earlier writes that overlap. Dropping the future leaves the queue.
    pub async fn queue(self: &Arc<Self>, scope: String, footprint: Footprint) -> WriteLock {
        let (number, footprint) = (self.next_number.fetch_add(1, Relaxed), Arc::new(footprint));
        let ended = CancellationToken::new();
        let permits = self.in_scope(&scope, |scope| {
            scope.queue.insert(number, (Arc::clone(&footprint), ended.clone()));
            Arc::clone(&scope.permits)
        });
        // The time only makes the order fair. Any order that all hosts agree on is safe.
        let key =
            format!("{scope}/{:020}-{number}-{}", Timestamp::now().as_microsecond(), self.host);
        let mut lock = WriteLock {
            locks: Arc::clone(self),
            scope,
            number,
            key,
            footprint,
            renewed: Mutex::default(),
            _permit: None,
            _ended: ended.drop_guard(),
        };
        while let Some(ended) = lock.predecessor() {
            ended.cancelled().await;
        }
        lock._permit = permits.acquire_owned().await.ok();
        lock
    }

    fn in_scope<T>(&self, name: &str, action: impl FnOnce(&mut Scope) -> T) -> T {
        let mut scopes = self.scopes.lock();
        let scope = scopes.entry(name.into()).or_insert_with(|| Scope {
            queue: BTreeMap::new(),
            permits: Arc::new(Semaphore::new(MAX_CONCURRENT_WRITES)),
            seen: HashMap::new(),
        });
        let output = action(scope);
        if scope.queue.is_empty() && scope.seen.is_empty() {
            scopes.remove(name);
        }
        output
    }
}

impl WriteLock {
    /// Waits for the overlapping writes of other hosts. Call [`release`](Self::release) however
    /// this ends. It polls, because no event announces another host's release.
    pub async fn acquire(&self) -> Result<(), CallError> {
        let (mut stored_at, mut is_behind) = (None::<Instant>, false);
        loop {
            if is_behind && stored_at.take().is_some() {
                self.locks.kv.delete(&self.key).await?;
            }
            if !is_behind && stored_at.is_none_or(|at| at.elapsed() >= RENEW_INTERVAL) {
                stored_at = Some(self.store().await?);
            }
            let rivals = self.rivals().await?;
            is_behind = rivals.iter().any(|rival| *rival < self.key);
            if !rivals.is_empty() {
                sleep(POLL_INTERVAL).await;
            } else if stored_at.is_some() {
                *self.renewed.lock() = stored_at;
                return Ok(());
            }
        }
    }

    /// Renews the lease while `work` runs.
    pub async fn hold<F: Future>(&self, work: F) -> F::Output {
        tokio::select! {
            output = work => output,
            never = self.renew() => match never {},
        }
    }

    /// False once the lease has gone unrenewed for so long that another host may have taken over.
    pub fn is_held(&self) -> bool {
        self.renewed.lock().is_some_and(|at| at.elapsed() < LEASE_TIMEOUT)
    }

    pub async fn release(self) {
        // If this fails, the lease expires.
        let _ = self.locks.kv.delete(&self.key).await;
    }

    fn predecessor(&self) -> Option<CancellationToken> {
        self.locks.in_scope(&self.scope, |scope| {
            let mut earlier = scope.queue.range(..self.number).map(|(_, write)| write);
            let last = earlier.rfind(|(footprint, _)| footprint.overlaps(&self.footprint));
            last.map(|(_, ended)| ended.clone())
        })
    }

    /// Returns a time from before any other host can have seen this renewal.
    async fn store(&self) -> Result<Instant, CallError> {
        let lease = Lease { renewal: rand::random(), footprint: Arc::clone(&self.footprint) };
        let sent = Instant::now();
        self.locks.kv.set(&self.key, json::raw(&lease)).await.map(|()| sent)
    }

    async fn renew(&self) -> Infallible {
        loop {
            sleep(RENEW_INTERVAL).await;
            if let Ok(stored_at) = self.store().await
                && self.is_held()
            {
                *self.renewed.lock() = Some(stored_at);
            }
        }
    }

    /// The keys of the other hosts' live leases that overlap. Deletes the leases that have expired.
    async fn rivals(&self) -> Result<Vec<String>, CallError> {
        let (WriteLocks { kv, host, .. }, asked) = (&*self.locks, Instant::now());
        let mut leases = kv.list(&format!("{}/", self.scope)).await?;
        leases.retain(|lease| !lease.key.ends_with(host));
        let (expired, live): (Vec<_>, Vec<_>) = self.locks.in_scope(&self.scope, |scope| {
            let mut earlier = std::mem::take(&mut scope.seen);
            leases.into_iter().partition(|KvEntry { key, value }| {
                let unchanged = earlier.remove(key).filter(|(text, _)| text == value.get());
                let (text, since) = unchanged.unwrap_or((value.get().into(), Instant::now()));
                scope.seen.insert(key.clone(), (text, since));
                asked.saturating_duration_since(since) >= LEASE_TIMEOUT
            })
        });
        for lease in expired {
            kv.delete(&lease.key).await?;
        }
        // A lease that cannot be read overlaps every write, as an empty footprint does.
        let overlaps = |entry: &KvEntry| {
            let footprint = Lease::deserialize(&*entry.value).map(|lease| lease.footprint);
            footprint.unwrap_or_default().overlaps(&self.footprint)
        };
        Ok(live.into_iter().filter(overlaps).map(|lease| lease.key).collect())
    }
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        self.locks.in_scope(&self.scope, |scope| scope.queue.remove(&self.number));
    }
}
