//! Changes the store's queues, and notifies the workers and requests that wait for them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use lf_protocol::slots::Store;
use lf_protocol::slots::queue::{Commit, Committed, Item, ItemState, ListItems, Push};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::name::{QueueName, RECEIPTS_PREFIX};
use super::notifier::{Notifier, Subscription};
use crate::error::EventError;

const MAX_ID_LENGTH: usize = 64;
const MAX_LONG_POLL: Duration = Duration::from_secs(60);
const MARKERS_QUEUE: &str = "deliveries";

pub struct Queues {
    store: Arc<dyn Store>,
    tasks: TaskTracker,
    stopping: CancellationToken,
    /// Its topics are queue names, item ids, and `RECEIPTS_PREFIX` for any listen's receipts.
    notifier: Notifier,
    /// The queues that have been notified since the last `take_notified`.
    notified: Mutex<HashSet<QueueName>>,
    has_notified: Notify,
}

impl Queues {
    pub fn new(store: &Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            notifier: Notifier::default(),
            notified: Mutex::default(),
            has_notified: Notify::new(),
        })
    }

    /// A caller that makes an item due through the store must then [`notify`](Self::notify).
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    pub fn notifier(&self) -> &Notifier {
        &self.notifier
    }

    /// The work that must outlive its caller, and that a shutdown waits for.
    pub fn tasks(&self) -> &TaskTracker {
        &self.tasks
    }

    /// Cancelling this stops the workers from claiming, and ends every long poll.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    pub async fn item(&self, id: &str) -> Result<Option<Item>, EventError> {
        if !is_id(id) {
            return Ok(None);
        }
        let list = ListItems { id: Some(id.into()), max: 1, ..ListItems::default() };
        Ok(self.store.list(list).await?.pop())
    }

    /// Commits, unless `limit` items are waiting already. The result, which `on_commit` also gets,
    /// says which pushes were new. `None` means that a checkpoint had moved and nothing was done.
    pub async fn commit(
        self: &Arc<Self>,
        commit: Commit,
        limit: u64,
        on_commit: impl FnOnce(&[bool]) + Send + 'static,
    ) -> Result<Option<Vec<bool>>, EventError> {
        if commit == Commit::default() {
            return Ok(Some(Vec::new()));
        }
        let pushed = commit.pushes.iter().map(|push| &push.queue);
        let names = BTreeSet::from_iter(pushed.chain(commit.wakes.iter().map(|wake| &wake.queue)));
        let changed = Vec::from_iter(names.into_iter().filter_map(|name| QueueName::parse(name)));
        let queues = Arc::clone(self);
        // This is a task, so that the workers are notified even if the sender has hung up.
        let committing = self.tasks.spawn(async move {
            let outcome = queues.store.commit(Commit { limit: Some(limit), ..commit }).await;
            changed.iter().for_each(|queue| queues.notify(queue));
            if let Ok(Committed::Done { added }) = &outcome {
                on_commit(added);
            }
            outcome
        });
        match committing.await.map_err(|error| EventError::Store(error.to_string()))?? {
            Committed::Done { added } => Ok(Some(added)),
            Committed::Conflict => Ok(None),
            Committed::Full => Err(EventError::Full(limit)),
        }
    }

    /// Announces that `queue` may have work.
    pub fn notify(&self, queue: &QueueName) {
        self.notified.lock().insert(queue.clone());
        self.has_notified.notify_one();
        self.notifier.notify(&queue.to_string());
        if let QueueName::Receipts(_) = queue {
            self.notifier.notify(RECEIPTS_PREFIX);
        }
    }

    /// Waits for a notification, and returns the queues that may need a worker. It has one caller.
    pub async fn take_notified(&self) -> HashSet<QueueName> {
        self.has_notified.notified().await;
        std::mem::take(&mut self.notified.lock())
    }

    /// Subscribes to `topic` for a request that is willing to `wait`.
    pub fn long_poll(&self, topic: String, wait: Duration) -> LongPoll<'_> {
        LongPoll {
            subscription: self.notifier.subscribe(topic),
            deadline: Instant::now() + wait.min(MAX_LONG_POLL),
            stopping: &self.stopping,
        }
    }
}

pub struct LongPoll<'a> {
    subscription: Subscription<'a>,
    deadline: Instant,
    stopping: &'a CancellationToken,
}

impl LongPoll<'_> {
    /// Waits for a change, or until an item is due, and then returns true. Returns false at the
    /// deadline and when the host stops.
    pub async fn wait(&mut self, next_due: Option<Duration>) -> bool {
        tokio::select! {
            biased;
            () = self.stopping.cancelled() => false,
            () = sleep_until(self.deadline) => false,
            _ = timeout(next_due.unwrap_or(MAX_LONG_POLL), self.subscription.changed()) => true,
        }
    }
}

/// Whether a receipt or an await could have this id.
pub fn is_id(text: &str) -> bool {
    (1..=MAX_ID_LENGTH).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// An item that only takes an id, so that a repeat is recognised for as long as receipts are kept.
pub fn marker(id: String) -> Push {
    Push { id, queue: MARKERS_QUEUE.into(), state: ItemState::Done, ..Push::default() }
}
