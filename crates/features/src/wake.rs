//! Tells the `wake` slot when an application has work: a receipt to claim, or an await that has
//! ended. It learns of both by watching the writes to the store's queues, so no source is missed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lf_base::Backoff;
use lf_protocol::CallError;
use lf_protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Disposition, Item, ItemState, ListItems, Move, QueueChanges,
    QueueSize, Settle, Sweep, Swept, Watch,
};
use lf_protocol::slots::{
    FIRE_EVENT, KvAnswer, KvCall, OpenStore, OpenedStore, Outcome, Store, WAKE_AWAIT, WakeAt,
    WakeNow, Waker,
};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::listens::Listens;
use crate::queues::QueueName;

/// Work that arrives this soon after a call shares the next one.
const MIN_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
/// How long a shutdown waits for the calls that are owed, and a start for the queues' sizes.
const WAIT_TIMEOUT: Duration = Duration::from_secs(2);

/// The calls that the slot is owed.
#[derive(Default)]
struct Owed {
    now: BTreeSet<&'static str>,
    /// When receipts become claimable, in whole seconds since 1970.
    at: BTreeSet<i64>,
    /// The seconds still to come that the slot has been told of, or is being told of.
    told: BTreeSet<i64>,
    is_calling: bool,
    is_failing: bool,
}

impl Owed {
    fn is_empty(&self) -> bool {
        self.now.is_empty() && self.at.is_empty()
    }

    /// Takes the next round of calls. A time that has passed meanwhile is owed as `now`.
    fn take(&mut self, second: i64) -> (BTreeSet<&'static str>, Option<i64>) {
        let later = self.at.split_off(&(second + 1));
        if !std::mem::replace(&mut self.at, later).is_empty() {
            self.now.insert(FIRE_EVENT);
        }
        self.told = self.told.split_off(&second);
        let at = self.at.pop_first();
        self.told.extend(at);
        self.is_calling = true;
        (std::mem::take(&mut self.now), at)
    }
}

/// Passes every request on to a store, and notes the work that its writes have made.
pub struct WakingStore {
    store: Arc<dyn Store>,
    listens: Arc<Listens>,
    owed: watch::Sender<Owed>,
    _caller: AbortOnDropHandle<()>,
}

impl WakingStore {
    pub fn new(store: Arc<dyn Store>, listens: Arc<Listens>, slot: Arc<dyn Waker>) -> Arc<Self> {
        let owed = watch::Sender::new(Owed::default());
        let caller = AbortOnDropHandle::new(tokio::spawn(call_while_owed(slot, owed.clone())));
        Arc::new(Self { store, listens, owed, _caller: caller })
    }

    /// Announces the receipts that are waiting, since the last host may have died owing a call.
    pub async fn resume(&self) {
        let has_receipts = |size: &QueueSize| {
            size.pending > 0 && kind_of(&size.queue, ItemState::Pending).is_some()
        };
        match timeout(WAIT_TIMEOUT, self.store.count()).await {
            Ok(Ok(sizes)) if !sizes.iter().any(has_receipts) => {}
            _ => self.now(FIRE_EVENT),
        }
    }

    /// Returns when no call is owed, unless the slot is failing or slow.
    pub async fn drain(&self) {
        let mut owed = self.owed.subscribe();
        let done = owed.wait_for(|owed| owed.is_failing || (owed.is_empty() && !owed.is_calling));
        let _ = timeout(WAIT_TIMEOUT, done).await;
    }

    fn now(&self, kind: &'static str) {
        self.owed.send_if_modified(|owed| owed.now.insert(kind));
    }

    /// Rounds up, so that a worker does not come early and receipts share a call.
    fn after(&self, ms: u64) {
        let due = Timestamp::now().as_millisecond().saturating_add_unsigned(ms);
        let second = (due / 1000 + 1).min(Timestamp::MAX.as_second());
        self.owed.send_if_modified(|owed| !owed.told.contains(&second) && owed.at.insert(second));
    }

    /// Whether applications hold this queue's leases. The host renews its own.
    fn is_pulled(&self, queue: &str) -> bool {
        matches!(QueueName::parse(queue), Some(QueueName::Receipts(name))
            if self.listens.get(&name).is_none_or(|listen| listen.fire.is_none()))
    }
}

/// The kind of work that an item of `queue` makes as it enters `state`.
fn kind_of(queue: &str, state: ItemState) -> Option<&'static str> {
    match (QueueName::parse(queue)?, state) {
        (QueueName::Receipts(_), ItemState::Pending) => Some(FIRE_EVENT),
        (QueueName::Awaits(_), ItemState::Done) => Some(WAKE_AWAIT),
        _ => None,
    }
}

/// Makes one call at a time. The slot's failures are logged where they happen.
async fn call_while_owed(slot: Arc<dyn Waker>, owed: watch::Sender<Owed>) {
    let (mut changes, mut failures) = (owed.subscribe(), 0);
    while changes.wait_for(|owed| !owed.is_empty()).await.is_ok() {
        let mut round = Default::default();
        owed.send_modify(|owed| round = owed.take(Timestamp::now().as_second()));
        let (kinds, second) = round;
        let mut failed = Vec::new();
        for &kind in &kinds {
            failed.extend(slot.now(WakeNow { kind: kind.into() }).await.err().map(|_| kind));
        }
        let failed_second = match second {
            Some(second) => call_at(&*slot, second).await.err().map(|_| second),
            None => None,
        };
        // A slot that refuses only `wake.at` must not have `wake.now` held back for long.
        let is_failing = !failed.is_empty() || failed_second.is_some();
        failures = if failed.is_empty() { u32::from(is_failing) } else { failures + 1 };
        owed.send_modify(|owed| {
            owed.now.extend(failed);
            owed.at.extend(failed_second);
            (owed.is_calling, owed.is_failing) = (false, is_failing);
        });
        if is_failing {
            sleep(RETRY_BACKOFF.delay(failures)).await;
        } else if !kinds.is_empty() {
            sleep(MIN_INTERVAL).await;
        }
    }
}

async fn call_at(slot: &dyn Waker, second: i64) -> Result<(), CallError> {
    let at = Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
    slot.at(WakeAt { kind: FIRE_EVENT.into(), at }).await
}

impl Store for WakingStore {
    fn commit(&self, request: Commit) -> Outcome<'_, Committed> {
        let kinds = request.pushes.iter().map(|push| kind_of(&push.queue, push.state));
        let kinds = Vec::from_iter(kinds);
        Box::pin(async move {
            let committed = self.store.commit(request).await?;
            if let Committed::Done { added } = &committed {
                let new = kinds.into_iter().zip(added).filter(|(_, is_added)| **is_added);
                new.filter_map(|(kind, _)| kind).for_each(|kind| self.now(kind));
            }
            Ok(committed)
        })
    }

    fn claim(&self, request: Claim) -> Outcome<'_, Claimed> {
        if !self.is_pulled(&request.queue) {
            return self.store.claim(request);
        }
        Box::pin(async move {
            let lease_ms = request.lease_ms;
            let claimed = self.store.claim(request).await?;
            // A worker that finds nothing may leave, so it is called back for the next receipt.
            let due = if claimed.items.is_empty() { claimed.next_due_ms } else { Some(lease_ms) };
            due.into_iter().for_each(|ms| self.after(ms));
            Ok(claimed)
        })
    }

    fn settle(&self, request: Settle) -> Outcome<'_, u64> {
        let (mut kinds, mut waits) = (BTreeSet::new(), BTreeSet::new());
        let queue = &request.queue;
        for settlement in &request.settlements {
            match settlement.fate {
                Disposition::Done => kinds.extend(kind_of(queue, ItemState::Done)),
                Disposition::Wait { ms: 0, .. } => kinds.extend(kind_of(queue, ItemState::Pending)),
                Disposition::Wait { ms, .. } => {
                    waits.extend(kind_of(queue, ItemState::Pending).map(|_| ms));
                }
                Disposition::Dead | Disposition::Hold { .. } => {}
            }
        }
        Box::pin(async move {
            let settled = self.store.settle(request).await?;
            if settled > 0 {
                kinds.into_iter().for_each(|kind| self.now(kind));
                waits.into_iter().for_each(|ms| self.after(ms));
            }
            Ok(settled)
        })
    }

    fn move_items(&self, request: Move) -> Outcome<'_, u64> {
        let kind = kind_of(&request.queue, request.to);
        Box::pin(async move {
            let moved = self.store.move_items(request).await?;
            kind.filter(|_| moved > 0).into_iter().for_each(|kind| self.now(kind));
            Ok(moved)
        })
    }

    fn open(&self, request: OpenStore) -> Outcome<'_, OpenedStore> {
        self.store.open(request)
    }

    fn kv(&self, call: KvCall) -> Outcome<'_, KvAnswer> {
        self.store.kv(call)
    }

    fn list(&self, request: ListItems) -> Outcome<'_, Vec<Item>> {
        self.store.list(request)
    }

    fn count(&self) -> Outcome<'_, Vec<QueueSize>> {
        self.store.count()
    }

    fn sweep(&self, request: Sweep) -> Outcome<'_, Swept> {
        self.store.sweep(request)
    }

    fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    fn watch(&self, request: Watch) -> Outcome<'_, QueueChanges> {
        self.store.watch(request)
    }
}
