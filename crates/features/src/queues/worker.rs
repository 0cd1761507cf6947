//! Works through one queue: claims what is due, renews the lease, and settles the claim.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lf_base::{Backoff, clock};
use lf_protocol::slots::queue::{Claim, Disposition, Item, Settle, Settlement};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::store::{QueueName, Queues};
use crate::error::{EventError, Result};

/// The lease is short, since the work of a host that was killed stays undone for this long.
const LEASE: Duration = Duration::from_secs(6);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
const STORE_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));
/// An item of a newer format is left for a version of `lf` that can read it.
const UNREADABLE_DELAY: Duration = Duration::from_secs(600);
const MAX_ERROR_LENGTH: usize = 1000;

/// Does the work of one kind of queue.
pub trait Handler: Send + Sync + 'static {
    /// How many of the queue's items may be handled at once. Notify the queue when this grows.
    fn capacity(&self, queue: &QueueName) -> usize;

    /// How long no item of the queue may be begun. Notify the queue when a pause ends early.
    fn paused_for(&self, _: &QueueName) -> Option<Duration> {
        None
    }

    /// An error means that the item cannot be read.
    fn handle(
        &self,
        queue: &QueueName,
        item: &Item,
    ) -> impl Future<Output = Result<Outcome>> + Send;
}

/// How a claimed item is to be settled.
pub struct Outcome {
    pub fate: Disposition,
    pub note: Option<String>,
}

impl Outcome {
    pub fn wait(delay: Duration, note: Option<String>) -> Self {
        Self { fate: Disposition::Wait { ms: clock::millis(delay), key: None }, note }
    }

    /// The start of an error, as a note keeps it.
    pub fn shorten(error: &str) -> String {
        error[..error.floor_char_boundary(MAX_ERROR_LENGTH)].to_owned()
    }

    /// Logs an item that cannot be read, and puts it out of the others' way.
    pub fn set_aside(item: &Item, error: &EventError) -> Self {
        tracing::error!("{}: {error}", item.queue);
        match (error, QueueName::parse(&item.queue)) {
            (
                EventError::Damaged { .. },
                Some(QueueName::Receipts(_) | QueueName::Deliveries { .. }),
            ) => Self { fate: Disposition::Dead, note: None },
            (EventError::Damaged { .. }, Some(QueueName::Awaits(_) | QueueName::Arrivals(_))) => {
                Self { fate: Disposition::Done, note: None }
            }
            _ => Self::wait(UNREADABLE_DELAY, None),
        }
    }
}

pub struct Worker<H> {
    queue: QueueName,
    handler: Arc<H>,
    queues: Arc<Queues>,
    /// The mark of the latest claim on each item that is being handled.
    marks: Mutex<HashMap<String, u32>>,
}

impl<H: Handler> Worker<H> {
    pub fn new(queue: QueueName, handler: Arc<H>, queues: Arc<Queues>) -> Arc<Self> {
        Arc::new(Self { queue, handler, queues, marks: Mutex::default() })
    }

    /// Claims items until the host stops. Each item is handled in a task of its own.
    pub async fn run(self: Arc<Self>) {
        let mut subscription = self.queues.notifier.subscribe(self.queue.to_string());
        let mut running = FuturesUnordered::new();
        let mut failures = 0;
        while !self.queues.stopping.is_cancelled() {
            let room = self.handler.capacity(&self.queue).saturating_sub(running.len());
            let mut delay = Duration::MAX;
            if let Some(pause) = self.handler.paused_for(&self.queue) {
                delay = pause;
            } else if room > 0 {
                let _claiming = self.queues.claimed.token();
                let (queue, mark) = (self.queue.to_string(), rand::random());
                let claim = Claim { queue, max: room as u32, lease_ms: clock::millis(LEASE), mark };
                match self.queues.store.claim(claim).await {
                    Ok(claimed) => {
                        failures = 0;
                        delay = claimed.next_due_ms.map_or(delay, Duration::from_millis);
                        for item in claimed.items {
                            // A lease lapses if the host or the store stalls. The task that has
                            // the item then goes on under the new claim.
                            if self.marks.lock().insert(item.id.clone(), mark).is_none() {
                                let processing = Arc::clone(&self).process(item);
                                let processing = self.queues.claimed.track_future(processing);
                                running.push(self.queues.tasks.spawn(processing));
                            }
                            delay = Duration::ZERO;
                        }
                    }
                    Err(error) => {
                        failures += 1;
                        if failures == 1 {
                            tracing::error!("{}: the store failed: {}", self.queue, error.message);
                        }
                        delay = STORE_BACKOFF.delay(failures);
                    }
                }
            }
            if !delay.is_zero() {
                tokio::select! {
                    _ = subscription.changed() => {}
                    () = sleep(delay) => {}
                    Some(_) = running.next() => {}
                }
            }
            while let Some(Some(_)) = running.next().now_or_never() {}
        }
    }

    async fn process(self: Arc<Self>, item: Item) {
        let outcome = tokio::select! {
            outcome = Box::pin(self.handler.handle(&self.queue, &item)) => outcome,
            never = self.renew_lease(&item) => match never {},
        };
        let Outcome { fate, note } =
            outcome.unwrap_or_else(|error| Outcome::set_aside(&item, &error));
        let mark = self.marks.lock().remove(&item.id);
        // If this fails, the lease lapses and the work is done again.
        self.settle(&item, mark, fate, note).await;
        self.queues.notifier.notify(&item.id);
    }

    async fn renew_lease(&self, item: &Item) -> Infallible {
        loop {
            sleep(RENEWAL_INTERVAL).await;
            let mark = self.marks.lock().get(&item.id).copied();
            self.settle(item, mark, Disposition::Hold { ms: clock::millis(LEASE) }, None).await;
        }
    }

    async fn settle(
        &self,
        item: &Item,
        mark: Option<u32>,
        fate: Disposition,
        note: Option<String>,
    ) {
        let (Item { queue, id, .. }, Some(mark)) = (item, mark) else { return };
        let settlements = vec![Settlement { id: id.clone(), mark, fate, note }];
        let settle = Settle { queue: queue.clone(), settlements };
        if let Err(error) = self.queues.store.settle(settle).await {
            tracing::warn!("{queue}: {id} may be done again: the store failed: {}", error.message);
        }
    }
}
