//! Names and changes the store's queues, and notifies the workers and requests that wait for them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use lf_config::Listen;
use lf_protocol::slots::Store;
use lf_protocol::slots::queue::{
    Commit, Item, ItemState, ListItems, MAX_ITEMS, Move, Push, QueueSize,
};
use lf_supervisor::logs::LimitedLog;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::limit::{self, Limited};
use crate::error::{EventError, Result};

pub const RECEIPTS_PREFIX: &str = "listen/";
pub const DELIVERIES_PREFIX: &str = "webhook/";
/// Starts the id of a marker that was pushed only to read the store's clock.
pub const CLOCK_MARKER_PREFIX: &str = "clk_";
const MAX_ID_LENGTH: usize = 64;
const MAX_LONG_POLL: Duration = Duration::from_secs(60);
/// This is short, since a status is needed most when the store is in trouble.
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CONCURRENT_MOVES: usize = 64;
const MARKERS_QUEUE: &str = "deliveries";
const FULL_QUEUES: LimitedLog = LimitedLog { topic: "`deliveries.maxWaiting`", max_alike: 1 };

/// Tells the tasks that wait in this process that something in the store has changed.
#[derive(Default)]
pub struct Notifier(Mutex<HashMap<String, watch::Sender<()>>>);

impl Notifier {
    /// Subscribe before reading the store, so that no change is missed.
    pub fn subscribe(&self, topic: String) -> watch::Receiver<()> {
        let mut topics = self.0.lock();
        // The map grows only if all of its topics have subscribers.
        if topics.len() == topics.capacity() {
            topics.retain(|_, sender| !sender.is_closed());
        }
        topics.entry(topic).or_default().subscribe()
    }

    pub fn notify(&self, topic: &str) {
        self.0.lock().get(topic).inspect(|sender| sender.send_replace(()));
    }

    pub fn notify_all(&self) {
        self.0.lock().values().for_each(|sender| sender.send_replace(()));
    }
}

pub struct Queues {
    /// A caller that makes an item due through the store must then [`notify`](Self::notify).
    pub store: Arc<dyn Store>,
    /// The work that must outlive its caller, and that a shutdown waits for.
    pub tasks: TaskTracker,
    /// Counts the workers' claims, and the items that they are handling.
    pub claimed: TaskTracker,
    /// Cancelling this stops the workers from claiming.
    pub stopping: CancellationToken,
    /// Cancelling this ends every long poll.
    pub ending_polls: CancellationToken,
    /// Its topics are queue names, item ids, and `RECEIPTS_PREFIX` for any listen's receipts.
    pub notifier: Notifier,
    /// The queues that have been notified since the last `take_notified`.
    notified: Mutex<HashSet<QueueName>>,
    has_notified: Notify,
}

impl Queues {
    pub fn new(store: &Arc<dyn Store>) -> Self {
        Self {
            store: store.clone(),
            tasks: TaskTracker::new(),
            claimed: TaskTracker::new(),
            stopping: CancellationToken::new(),
            ending_polls: CancellationToken::new(),
            notifier: Notifier::default(),
            notified: Mutex::default(),
            has_notified: Notify::new(),
        }
    }

    pub async fn item(&self, id: &str) -> Result<Option<Item>> {
        if !is_id(id) {
            return Ok(None);
        }
        let list = ListItems { id: Some(id.into()), max: 1, ..ListItems::default() };
        Ok(self.store.list(list).await?.pop())
    }

    /// Whether an item has this id.
    pub async fn contains(&self, id: Option<&str>) -> Result<bool> {
        Ok(self.item(id.unwrap_or_default()).await?.is_some())
    }

    /// The queue's pending items that have this key, and whose `seq` is greater than `after`.
    pub async fn with_key(&self, queue: &QueueName, key: &str, after: u64) -> Result<Vec<Item>> {
        self.pending(queue, ListItems { key: Some(key.into()), after, ..ListItems::default() })
            .await
    }

    /// All of the queue's pending items that `list` selects.
    pub async fn pending(&self, queue: &QueueName, list: ListItems) -> Result<Vec<Item>> {
        let (queue, state) = (Some(queue.to_string()), Some(ItemState::Pending));
        let (mut list, mut items) =
            (ListItems { queue, state, max: MAX_ITEMS, ..list }, Vec::new());
        loop {
            let page = self.store.list(list.clone()).await?;
            let Some(last) = page.last() else { return Ok(items) };
            list.after = last.seq;
            items.extend(page);
        }
    }

    /// The size of each queue, unless the store does not answer promptly.
    pub async fn count_for_status(&self) -> Option<Vec<QueueSize>> {
        timeout(STATUS_TIMEOUT, self.store.count()).await.ok()?.ok()
    }

    /// Changes the state of items, and returns how many there were.
    pub async fn move_items(&self, items: Move) -> Result<u64> {
        let replayed = QueueName::parse(&items.queue).filter(|_| items.to == ItemState::Pending);
        let moved = self.store.move_items(items).await?;
        replayed.inspect(|queue| self.notify(queue));
        Ok(moved)
    }

    /// Does `work` once on each item that `list` names, and returns how many there were. Several
    /// are worked on at once, so that their writes share a sync.
    pub async fn for_each_item<F: Future<Output = Result<()>>>(
        &self,
        mut list: ListItems,
        work: impl Fn(Item) -> F,
    ) -> Result<u64> {
        // The end is fixed first, so that steady traffic cannot keep the loop going.
        let newest = self.store.list(ListItems { newest: true, max: 1, ..list.clone() }).await?;
        let (end, mut count) = (newest.first().map_or(0, |newest| newest.seq), 0);
        list.max = MAX_ITEMS;
        while list.after < end {
            let page = self.store.list(list.clone()).await?;
            let Some(last) = page.last() else { break };
            (list.after, count) = (last.seq, count + page.len() as u64);
            for_each(page, &work).await?;
        }
        Ok(count)
    }

    /// Makes a pending item done, whether or not it is claimed.
    pub async fn finish(&self, queue: String, id: &str, note: String) -> Result<u64> {
        let (id, from, to) = (Some(id.into()), ItemState::Pending, ItemState::Done);
        Ok(self.store.move_items(Move { queue, id, from, to, note: Some(note) }).await?)
    }

    /// Commits, unless a queue that would grow has `limit` items waiting already. Then no queue gets
    /// an item, so that a resend doubles none. The result, which `on_commit` also gets, says which
    /// pushes were new. `None` means that a checkpoint had moved and nothing was done.
    pub async fn commit(
        self: &Arc<Self>,
        commit: Commit,
        limit: u64,
        on_commit: impl FnOnce(&[bool]) + Send + 'static,
    ) -> Result<Option<Vec<bool>>> {
        if commit == Commit::default() {
            return Ok(Some(Vec::new()));
        }
        let pushed = commit.pushes.iter().map(|push| &push.queue);
        let names = BTreeSet::from_iter(pushed.chain(commit.wakes.iter().map(|wake| &wake.queue)));
        let changed = Vec::from_iter(names.into_iter().filter_map(|name| QueueName::parse(name)));
        let queues = Arc::clone(self);
        // This is a task, so that the workers are notified even if the sender has hung up.
        let committing = self.tasks.spawn(async move {
            let outcome = limit::commit(&*queues.store, commit, limit, waiting).await;
            changed.iter().for_each(|queue| queues.notify(queue));
            if let Ok(Limited::Done(added)) = &outcome {
                on_commit(added);
            }
            outcome
        });
        match committing.await.map_err(|error| EventError::Store(error.to_string()))?? {
            Limited::Done(added) => Ok(Some(added)),
            Limited::Conflict => Ok(None),
            Limited::Full(queue) => {
                let error = match QueueName::parse(&queue) {
                    Some(QueueName::Receipts(listen)) => EventError::listen_full(&listen, limit),
                    Some(QueueName::Awaits(module)) => {
                        EventError::Full { what: format!("the awaits of module `{module}`"), limit }
                    }
                    Some(QueueName::Deliveries { module, entry }) => {
                        let what = format!("the deliveries of webhook `{module}/{entry}`");
                        EventError::Full { what, limit }
                    }
                    _ => EventError::Full { what: "the store's items".into(), limit },
                };
                FULL_QUEUES.warn(None, &queue, || format!("refused: {error}"));
                Err(error)
            }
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

    /// As [`notify`](Self::notify), but an empty queue gets no worker.
    pub async fn notify_if_pending(&self, queue: &QueueName) -> Result<()> {
        let (name, state) = (Some(queue.to_string()), Some(ItemState::Pending));
        let oldest = ListItems { queue: name, state, max: 1, ..ListItems::default() };
        if !self.store.list(oldest).await?.is_empty() {
            self.notify(queue);
        }
        Ok(())
    }

    /// Waits for a notification, and returns the queues that may need a worker. It has one caller.
    pub async fn take_notified(&self) -> HashSet<QueueName> {
        self.has_notified.notified().await;
        std::mem::take(&mut self.notified.lock())
    }

    /// Subscribes to `topic` for a request that is willing to `wait`.
    pub fn long_poll(&self, topic: String, wait: Duration) -> LongPoll<'_> {
        let deadline = Instant::now() + wait.min(MAX_LONG_POLL);
        LongPoll { changes: self.notifier.subscribe(topic), deadline, ending: &self.ending_polls }
    }
}

pub struct LongPoll<'a> {
    changes: watch::Receiver<()>,
    deadline: Instant,
    ending: &'a CancellationToken,
}

impl LongPoll<'_> {
    /// Waits for a change, or until an item is due, and then returns true. Returns false at the
    /// deadline and when the host stops.
    pub async fn wait(&mut self, next_due: Option<Duration>) -> bool {
        tokio::select! {
            biased;
            () = self.ending.cancelled() => false,
            () = sleep_until(self.deadline) => false,
            _ = timeout(next_due.unwrap_or(MAX_LONG_POLL), self.changes.changed()) => true,
        }
    }
}

/// Works on several items at once, so that their writes share a sync.
pub async fn for_each<F: Future<Output = Result<()>>>(
    items: Vec<Item>,
    work: impl Fn(Item) -> F,
) -> Result<()> {
    stream::iter(items).map(work).buffer_unordered(MAX_CONCURRENT_MOVES).try_collect().await
}

/// Whether a dead item of this queue has been given up on. In others, it is only being retained.
pub fn holds_dead_letters(queue: &str) -> bool {
    queue.starts_with(RECEIPTS_PREFIX) || queue.starts_with(DELIVERIES_PREFIX)
}

/// How many of a queue's items count against `deliveries.maxWaiting`.
pub fn waiting(size: &QueueSize) -> u64 {
    // Kept arrivals wait for no one, and their window bounds them.
    if let Some(QueueName::Arrivals(_)) = QueueName::parse(&size.queue) {
        return 0;
    }
    size.pending.saturating_add(if holds_dead_letters(&size.queue) { size.dead } else { 0 })
}

/// Whether a receipt or an await could have this id.
pub fn is_id(text: &str) -> bool {
    (1..=MAX_ID_LENGTH).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// An item that only takes an id, so that a repeat is recognised for at least a week.
pub fn marker(id: String) -> Push {
    Push { id, queue: MARKERS_QUEUE.into(), state: ItemState::Done, ..Push::default() }
}

/// Each queue has a worker of its own, so that no queue delays another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum QueueName {
    /// The receipts of a listen, or of a group of listens.
    Receipts(String),
    /// A listen's next poll, or the next tick of its schedule trigger.
    Poll(String),
    /// The next run of a module's periodic task.
    Periodic { module: String, task: String },
    /// A module's awaits.
    Awaits(String),
    /// The arrivals that are kept for a module's awaits.
    Arrivals(String),
    /// The next poll of each of a module's polled feeds.
    Feeds(String),
    /// What a provider has sent to one webhook.
    Deliveries { module: String, entry: String },
}

impl QueueName {
    pub fn receipts_of(listen: &Listen) -> Self {
        Self::Receipts(listen.receipts_name().into())
    }

    /// What the names of a module's queues of deliveries start with.
    pub fn deliveries_of(module: &str) -> String {
        format!("{DELIVERIES_PREFIX}{module}/")
    }

    pub fn parse(queue: &str) -> Option<Self> {
        match queue.split_once('/')? {
            ("listen", listen) => Some(Self::Receipts(listen.into())),
            ("poll", listen) => Some(Self::Poll(listen.into())),
            ("periodic", rest) => {
                let (module, task) = rest.split_once('/')?;
                Some(Self::Periodic { module: module.into(), task: task.into() })
            }
            ("awaits", module) => Some(Self::Awaits(module.into())),
            ("arrivals", module) => Some(Self::Arrivals(module.into())),
            ("feeds", module) => Some(Self::Feeds(module.into())),
            ("webhook", rest) => {
                let (module, entry) = rest.split_once('/')?;
                Some(Self::Deliveries { module: module.into(), entry: entry.into() })
            }
            _ => None,
        }
    }
}

impl fmt::Display for QueueName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Receipts(listen) => write!(f, "{RECEIPTS_PREFIX}{listen}"),
            Self::Poll(listen) => write!(f, "poll/{listen}"),
            Self::Periodic { module, task } => write!(f, "periodic/{module}/{task}"),
            Self::Awaits(module) => write!(f, "awaits/{module}"),
            Self::Arrivals(module) => write!(f, "arrivals/{module}"),
            Self::Feeds(module) => write!(f, "feeds/{module}"),
            Self::Deliveries { module, entry } => write!(f, "{DELIVERIES_PREFIX}{module}/{entry}"),
        }
    }
}
