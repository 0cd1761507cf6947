//! Knows whether the store takes writes, whichever module fills the slot.
//!
//! A failed write starts probe writes, which go on until one succeeds. A healthy store gets none.

use std::sync::Arc;
use std::time::Duration;

use lf_base::{Backoff, json};
use lf_protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Item, ListItems, Move, QueueChanges, QueueSize, Settle,
    Sweep, Swept, Watch,
};
use lf_protocol::slots::{
    InstallKv, KvAnswer, KvCall, KvClient, KvOp, OpenStore, OpenedStore, Outcome, Store,
};
use lf_protocol::{CallError, code};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

/// A name that no install, key or permit has.
pub(super) const PROBE: &str = "@lf/probe";
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// A failing store is polled, because no event announces that a disk has room again.
const PROBE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

#[derive(Clone, PartialEq)]
enum Health {
    Working,
    /// A write has failed, perhaps through a fault of its own. A probe decides.
    Suspect,
    Failing(String),
}

/// Passes every request on to a store, and notes the writes that fail.
pub struct MonitoredStore {
    store: Arc<dyn Store>,
    health: watch::Sender<Health>,
    _prober: AbortOnDropHandle<()>,
}

impl MonitoredStore {
    pub(super) fn new(store: Arc<dyn Store>) -> Arc<Self> {
        let health = watch::Sender::new(Health::Working);
        let prober = probe_while_unwell(InstallKv::new(Arc::clone(&store), PROBE), health.clone());
        Arc::new(Self { store, health, _prober: AbortOnDropHandle::new(tokio::spawn(prober)) })
    }

    /// Why the store takes no writes, if it does not. Waits briefly for a probe that will decide.
    pub async fn failure(&self) -> Option<String> {
        let mut health = self.health.subscribe();
        let decided = health.wait_for(|health| *health != Health::Suspect);
        match &*timeout(PROBE_TIMEOUT, decided).await.ok()?.ok()? {
            Health::Failing(cause) => Some(cause.clone()),
            Health::Working | Health::Suspect => None,
        }
    }

    /// Counts the store as failing until a probe write succeeds.
    pub(super) fn report_failing(&self, cause: &str) {
        set_failing(&self.health, cause);
    }

    fn write<'a, T: Send + 'a>(&'a self, write: Outcome<'a, T>) -> Outcome<'a, T> {
        Box::pin(async move { write.await.inspect_err(|error| self.note(error)) })
    }

    fn note(&self, error: &CallError) {
        if error.retryable {
            self.report_failing(&error.message);
        } else if error.code != code::BAD_REQUEST && *self.health.borrow() == Health::Working {
            self.health.send_replace(Health::Suspect);
        }
    }
}

fn set_failing(health: &watch::Sender<Health>, cause: &str) {
    if !matches!(health.send_replace(Health::Failing(cause.into())), Health::Failing(_)) {
        tracing::error!("not ready until the store takes writes again: {cause}");
    }
}

async fn probe_while_unwell(kv: InstallKv, health: watch::Sender<Health>) {
    let mut changes = health.subscribe();
    while changes.wait_for(|health| *health != Health::Working).await.is_ok() {
        let mut failures = 0;
        while let Err(error) = probe(&kv).await {
            set_failing(&health, &error.message);
            failures += 1;
            sleep(PROBE_BACKOFF.delay(failures)).await;
        }
        if matches!(health.send_replace(Health::Working), Health::Failing(_)) {
            tracing::info!("the store takes writes again");
        }
    }
}

/// Writes the largest value that kv allows, since a nearly full disk may still take a small one.
/// The value is random, so that a store can neither compress it nor skip it as unchanged.
async fn probe(kv: &InstallKv) -> Result<(), CallError> {
    let noise = Vec::from_iter(rand::random_iter::<u8>().take(KvOp::MAX_VALUE / 2 - 1));
    kv.set(PROBE, json::raw(&hex::encode(noise))).await?;
    kv.delete(PROBE).await.map(drop)
}

impl Store for MonitoredStore {
    fn open(&self, request: OpenStore) -> Outcome<'_, OpenedStore> {
        self.store.open(request)
    }

    fn kv(&self, call: KvCall) -> Outcome<'_, KvAnswer> {
        match call.op {
            KvOp::Get { .. } | KvOp::List { .. } => self.store.kv(call),
            _ => self.write(self.store.kv(call)),
        }
    }

    fn commit(&self, request: Commit) -> Outcome<'_, Committed> {
        self.write(self.store.commit(request))
    }

    fn claim(&self, request: Claim) -> Outcome<'_, Claimed> {
        self.write(self.store.claim(request))
    }

    fn settle(&self, request: Settle) -> Outcome<'_, u64> {
        self.write(self.store.settle(request))
    }

    fn move_items(&self, request: Move) -> Outcome<'_, u64> {
        self.write(self.store.move_items(request))
    }

    fn list(&self, request: ListItems) -> Outcome<'_, Vec<Item>> {
        self.store.list(request)
    }

    fn count(&self) -> Outcome<'_, Vec<QueueSize>> {
        self.store.count()
    }

    fn sweep(&self, request: Sweep) -> Outcome<'_, Swept> {
        self.write(self.store.sweep(request))
    }

    fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    fn watch(&self, request: Watch) -> Outcome<'_, QueueChanges> {
        self.store.watch(request)
    }
}
