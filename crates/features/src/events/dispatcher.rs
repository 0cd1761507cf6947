//! Gives each queue that has work a worker, with the handler for its kind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lf_base::clock;
use lf_protocol::code;
use lf_protocol::slots::queue::Watch;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::clock_changes;
use crate::awaits::Awaits;
use crate::awaits::kept::Expirer;
use crate::listens::{Connections, LOG_QUEUE, Listens};
use crate::queues::{Handler, QueueName, Queues, Worker};
use crate::receipts::Deliverer;
use crate::schedules::{EdgePolls, Schedules};
use crate::webhooks::Reader;

/// This is short, since a store that is a module cannot stop while it is being watched.
const WATCH_TIMEOUT: Duration = Duration::from_secs(3);
const WATCH_RETRY_INTERVAL: Duration = Duration::from_secs(1);
const COUNT_RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// The handler of each kind of queue.
pub struct Handlers {
    pub deliverer: Arc<Deliverer>,
    pub schedules: Arc<Schedules>,
    pub edge_polls: Arc<EdgePolls>,
    pub awaits: Arc<Awaits>,
    pub expirer: Arc<Expirer>,
    pub reader: Arc<Reader>,
}

pub struct Dispatcher {
    queues: Arc<Queues>,
    listens: Arc<Listens>,
    handlers: Handlers,
    /// A stop does not abort the workers, so that what they are claiming is still handled.
    workers: Mutex<HashMap<QueueName, AbortOnDropHandle<()>>>,
}

impl Dispatcher {
    pub fn new(queues: Arc<Queues>, listens: Arc<Listens>, handlers: Handlers) -> Self {
        Self { queues, listens, handlers, workers: Mutex::default() }
    }

    /// Runs until it is dropped.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(
            self.resume(),
            self.watch_other_hosts(),
            self.follow_clock(),
            self.start_workers()
        );
    }

    /// A new worker begins with a claim, so it finds the work that caused it to be started.
    async fn start_workers(&self) {
        let Handlers { deliverer, schedules, edge_polls, awaits, expirer, reader } = &self.handlers;
        loop {
            for queue in self.queues.take_notified().await {
                match queue {
                    QueueName::Receipts(_) => self.ensure_worker(queue, deliverer),
                    QueueName::Awaits(_) => self.ensure_worker(queue, awaits),
                    QueueName::Arrivals(_) => self.ensure_worker(queue, expirer),
                    QueueName::Feeds(_) => self.ensure_worker(queue, edge_polls),
                    QueueName::Deliveries { .. } => self.ensure_worker(queue, reader),
                    QueueName::Poll(_) | QueueName::Periodic { .. } => {
                        self.ensure_worker(queue, schedules);
                    }
                }
            }
        }
    }

    fn ensure_worker(&self, queue: QueueName, handler: &Arc<impl Handler>) {
        let mut workers = self.workers.lock();
        if !workers.contains_key(&queue) && handler.capacity(&queue) > 0 {
            let worker = Worker::new(queue.clone(), handler.clone(), self.queues.clone());
            workers.insert(queue, AbortOnDropHandle::new(tokio::spawn(worker.run())));
        }
    }

    /// Notifies every queue that has pending items in the store.
    async fn resume(&self) {
        let sizes = loop {
            // A queue gets a worker only if its listen is known.
            if self.listens.created.catch_up().await.is_ok()
                && let Ok(sizes) = self.queues.store.count().await
            {
                break sizes;
            }
            sleep(COUNT_RETRY_INTERVAL).await;
        };
        let pending = sizes.iter().filter(|size| size.pending > 0);
        for queue in pending.filter_map(|size| QueueName::parse(&size.queue)) {
            self.queues.notify(&queue);
        }
    }

    /// Has every wait worked out again after a suspend, or a step of the wall clock.
    async fn follow_clock(&self) {
        let mut change = clock_changes::next();
        loop {
            change.await;
            change = clock_changes::next();
            self.queues.notifier.notify_all();
            self.handlers.schedules.wake_all().await;
            if let Err(error) = self.handlers.edge_polls.wake(None, &Connections::All).await {
                tracing::warn!("a poll may run late after the clock's change: {error}");
            }
        }
    }

    /// Passes on the changes that other hosts make. Returns at once if the store is not shared.
    async fn watch_other_hosts(&self) {
        let mut after = None;
        loop {
            let watch = Watch { wait_ms: clock::millis(WATCH_TIMEOUT), after: after.take() };
            let changes = match self.queues.store.watch(watch).await {
                Ok(changes) => changes,
                Err(error) if error.code == code::METHOD_NOT_IMPLEMENTED => return,
                Err(_) => {
                    sleep(WATCH_RETRY_INTERVAL).await;
                    continue;
                }
            };
            let has_new_listens = changes.queues.iter().any(|queue| queue == LOG_QUEUE);
            if changes.missed || (has_new_listens && self.listens.created.catch_up().await.is_err())
            {
                self.resume().await;
                self.queues.notifier.notify_all();
            }
            let changed = changes.queues.iter().filter_map(|queue| QueueName::parse(queue));
            changed.for_each(|queue| self.queues.notify(&queue));
            changes.ended.iter().for_each(|id| self.queues.notifier.notify(id));
            after = Some(changes.next);
        }
    }
}
