//! Receipts on their way out: claimed by an application, delivered by the host, or listed, replayed
//! and discarded by an operator.

mod delivery;
mod failure;
mod pauses;
mod signing_keys;
mod span;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use delivery::Deliverer;
use delivery::{after_failure, after_success};
use lf_api::receipts::{
    ClaimRequest, Claims, Receipt, ReceiptPage, ReceiptQuery, ReceiptState, Renewal,
};
use lf_api::status::{Delivery, ListenStatus};
use lf_protocol::slots::queue::{
    Claim, Disposition, Item, ItemState, ListItems, MAX_ITEMS, MAX_SWEPT, Move, Settle, Settlement,
};
pub(crate) use pauses::Pauses;
pub use signing_keys::SigningKeys;

use crate::error::{EventError, Result};
use crate::inbox::{
    EchoFilter, RecordedReceipts, batch_problem, is_suspect, read_listed_receipt, read_receipt,
    read_receipt_with_state,
};
use crate::listens::Listens;
use crate::queues::{Outcome, QueueName, Queues, RECEIPTS_PREFIX, is_id};

const DEFAULT_CLAIM_SIZE: u32 = 100;
const DEFAULT_PAGE_SIZE: usize = 50;
const DEFAULT_LEASE_MS: u64 = 30_000;
const MAX_LEASE_MS: u64 = 12 * 3_600_000;

pub struct Receipts {
    queues: Arc<Queues>,
    listens: Arc<Listens>,
    echoes: Arc<EchoFilter>,
    signing_keys: Arc<SigningKeys>,
    pauses: Arc<Pauses>,
    recorded: Arc<RecordedReceipts>,
}

impl Receipts {
    pub(crate) fn new(
        queues: Arc<Queues>,
        listens: Arc<Listens>,
        echoes: Arc<EchoFilter>,
        signing_keys: Arc<SigningKeys>,
        pauses: Arc<Pauses>,
        recorded: Arc<RecordedReceipts>,
    ) -> Self {
        Self { queues, listens, echoes, signing_keys, pauses, recorded }
    }

    pub async fn claim(&self, listen: &str, request: ClaimRequest) -> Result<Vec<Receipt>> {
        let max = within("max", request.max.unwrap_or(DEFAULT_CLAIM_SIZE), MAX_ITEMS)?;
        let lease_ms = lease(request.lease_ms)?;
        let queue = self.queue_of(listen).await?;
        let wait = Duration::from_millis(request.wait_ms.unwrap_or(0));
        let mut poll = self.queues.long_poll(queue.clone(), wait);
        loop {
            if self.listens.get(listen).is_some_and(|listen| listen.fire.is_some()) {
                return Err(EventError::Fires(listen.into()));
            }
            let mark = rand::random();
            let claim = Claim { queue: queue.clone(), max, lease_ms, mark };
            let claimed = self.queues.store.claim(claim).await?;
            let receipts = self.read_claimed(listen, &claimed.items, mark).await?;
            let next_due = claimed.next_due_ms.map(Duration::from_millis);
            // If every item was an echo or unreadable, claim again: more may be behind them.
            if !receipts.is_empty() || (claimed.items.is_empty() && !poll.wait(next_due).await) {
                if receipts.is_empty() && !wait.is_zero() {
                    self.recorded.explain_wait(listen);
                }
                return Ok(receipts);
            }
        }
    }

    /// Starts the claims' leases anew, and returns how many of the claims were still valid.
    pub async fn renew(&self, listen: &str, renewal: Renewal) -> Result<u64> {
        let ms = lease(renewal.lease_ms)?;
        let hold = |_| Outcome { fate: Disposition::Hold { ms }, note: None };
        let renewed = self.settle(listen, settlements(&renewal.claims, hold)?).await?;
        // A shorter lease ends before a waiting claim expects it to.
        self.queues.notifier.notify(&QueueName::Receipts(listen.into()).to_string());
        Ok(renewed)
    }

    /// Returns how many of the claims were still valid.
    pub async fn ack(&self, listen: &str, claims: Claims) -> Result<u64> {
        self.settle(listen, settlements(&claims.claims, |_| after_success())?).await
    }

    pub async fn nack(&self, listen: &str, claims: Claims) -> Result<u64> {
        let delays = &self.listens.plan().deliveries.retry_after;
        let error = claims.error.as_deref().unwrap_or("nacked");
        // The receipts share one jitter, so that they come back in their order.
        let jitter = rand::random();
        let failed = |attempts| after_failure(delays, attempts, error, jitter);
        let settled = self.settle(listen, settlements(&claims.claims, failed)?).await?;
        self.queues.notify(&QueueName::Receipts(listen.into()));
        Ok(settled)
    }

    pub async fn list(&self, query: ReceiptQuery) -> Result<ReceiptPage> {
        let mut list = ListItems {
            max: query.limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_ITEMS as usize) as u32,
            state: query.state.map(Into::into),
            after: query.after.unwrap_or(0),
            newest: query.after.is_none(),
            ..ListItems::default()
        };
        match &query.listen {
            Some(listen) => list.queue = Some(self.queue_of(listen).await?),
            None => list.prefix = Some(RECEIPTS_PREFIX.into()),
        }
        let topic = list.queue.clone().unwrap_or(RECEIPTS_PREFIX.into());
        let mut poll = self.queues.long_poll(topic, query.wait);
        loop {
            let mut items = self.queues.store.list(list.clone()).await?;
            if !items.is_empty() || !poll.wait(None).await {
                items.sort_by_key(|item| item.seq);
                let is_due = |item: &&Item| {
                    item.state == ItemState::Pending && !is_suspect(item.key.as_deref())
                };
                items.iter().filter(is_due).for_each(|item| self.recorded.note(item));
                let next = items.last().map_or(list.after, |item| item.seq);
                let receipts = items.iter().map(read_listed_receipt).collect();
                return Ok(ReceiptPage { next, receipts });
            }
        }
    }

    pub async fn get(&self, id: &str) -> Result<Receipt> {
        Ok(read_receipt_with_state(&self.item(id).await?))
    }

    /// Makes one receipt pending, which replays it, or done, which discards it.
    pub async fn move_one(&self, id: &str, to: ReceiptState) -> Result<u64> {
        let Item { id, queue, state, .. } = self.item(id).await?;
        self.queues
            .move_items(Move { queue, id: Some(id), from: state, to: to.into(), note: None })
            .await
    }

    /// Replays or discards all of the listen `name`'s receipts that are in the state `from`.
    pub async fn move_all(&self, name: &str, from: ReceiptState, to: ReceiptState) -> Result<u64> {
        let queue = self.queue_of(name).await?;
        let all = Move { queue, from: from.into(), to: to.into(), ..Move::default() };
        let mut total = 0;
        loop {
            let moved = self.queues.move_items(all.clone()).await?;
            total += moved;
            if moved < MAX_SWEPT || from == to {
                return Ok(total);
            }
        }
    }

    /// Ends a pause that the listen's application has asked for, and says whether there was one.
    pub async fn resume(&self, listen: &str) -> Result<bool> {
        self.queue_of(listen).await?;
        let was_paused = self.pauses.end(listen).await?;
        if was_paused {
            // The receipts that were refused would otherwise wait out their `Retry-After`.
            self.move_all(listen, ReceiptState::Pending, ReceiptState::Pending).await?;
        }
        Ok(was_paused)
    }

    /// The status of each listen with its backlog, including removed listens that still have one.
    pub async fn listen_statuses(&self) -> Vec<ListenStatus> {
        let mut statuses = self.listens.statuses();
        for status in &mut statuses {
            status.error = status.error.take().or_else(|| self.problem(&status.name));
        }
        let Some(sizes) = self.queues.count_for_status().await else {
            let error = "its receipts cannot be counted: the store does not answer";
            for status in &mut statuses {
                status.error.get_or_insert(error.into());
            }
            return statuses;
        };
        let limit = self.listens.plan().deliveries.max_waiting;
        let mut by_name =
            BTreeMap::from_iter(statuses.into_iter().map(|status| (status.name.clone(), status)));
        for size in sizes.into_iter().filter(|size| size.pending + size.dead > 0) {
            let Some(name) = size.queue.strip_prefix(RECEIPTS_PREFIX) else { continue };
            let status = by_name.entry(name.into()).or_insert_with(|| {
                let status = self.listens.status(name);
                ListenStatus {
                    error: status.error.clone().or_else(|| self.problem(name)),
                    ..status
                }
            });
            (status.pending, status.dead) = (size.pending, size.dead);
            if size.pending + size.dead >= limit && status.delivery != Delivery::Removed {
                status.error.get_or_insert(EventError::listen_full(name, limit).to_string());
            }
        }
        by_name.into_values().collect()
    }

    /// Why the listen's receipts are not being fired.
    pub(crate) fn problem(&self, listen: &str) -> Option<String> {
        self.signing_keys.problem(listen).or_else(|| self.pauses.problem(listen))
    }

    /// The newest receipt that is kept under this name, in any state.
    pub(crate) async fn newest(&self, name: &str) -> Result<Option<Receipt>> {
        let queue = Some(QueueName::Receipts(name.into()).to_string());
        let newest = ListItems { queue, newest: true, max: 1, ..ListItems::default() };
        Ok(self.queues.store.list(newest).await?.first().map(read_listed_receipt))
    }

    /// Deletes the signing key and the pause of a listen that is gone, so that no later listen of
    /// its name inherits them.
    pub(crate) async fn forget(&self, listen: &str) -> Result<()> {
        self.signing_keys.delete(listen).await?;
        self.pauses.end(listen).await.map(drop)
    }

    async fn read_claimed(&self, listen: &str, items: &[Item], mark: u32) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::with_capacity(items.len());
        let mut unreadable = Vec::new();
        for item in items {
            if !self.echoes.is_dropped(item).await {
                self.recorded.note(item);
                let claim = Some(format!("{}.{}.{mark}", item.id, item.attempts));
                match read_receipt(item) {
                    Ok(mut receipt) => match batch_problem(&receipt) {
                        None => {
                            span::start(&mut receipt, "claim").end();
                            receipts.push(Receipt { claim, ..receipt });
                        }
                        Some(problem) => {
                            let id = receipt.id;
                            tracing::warn!("listen `{listen}`: {id} is kept as dead: {problem}");
                            let (fate, note) = (Disposition::Dead, Some(problem));
                            unreadable.push(Settlement { id, mark, fate, note });
                        }
                    },
                    Err(error) => {
                        let Outcome { fate, note } = Outcome::set_aside(item, &error);
                        unreadable.push(Settlement { id: item.id.clone(), mark, fate, note });
                    }
                }
            }
        }
        if !unreadable.is_empty() {
            self.settle(listen, unreadable).await?;
        }
        Ok(receipts)
    }

    async fn settle(&self, listen: &str, settlements: Vec<Settlement>) -> Result<u64> {
        let queue = self.queue_of(listen).await?;
        Ok(self.queues.store.settle(Settle { queue, settlements }).await?)
    }

    async fn item(&self, id: &str) -> Result<Item> {
        let item = self.queues.item(id).await?;
        item.filter(|item| item.queue.starts_with(RECEIPTS_PREFIX)).ok_or_else(|| {
            EventError::NotFound("there is no such receipt; see `lf events list`".into())
        })
    }

    /// The queue of a group or a listen that is in force, or that has left receipts behind.
    async fn queue_of(&self, name: &str) -> Result<String> {
        let (plan, queue) = (self.listens.plan(), QueueName::Receipts(name.into()).to_string());
        self.listens.created.load().await?;
        if self.listens.is_group(name) {
            return Ok(queue);
        }
        let group = self.listens.find(name).await?.map(|listen| listen.group.clone());
        if group == Some(None)
            || self.queues.store.count().await?.iter().any(|size| size.queue == queue)
        {
            return Ok(queue);
        }
        Err(match group.flatten() {
            Some(group) => EventError::Conflict(format!(
                "the receipts of `{name}` go to its group; use the name `{group}` for them"
            )),
            None => EventError::NotFound(plan.no_such_listen(name, 100)),
        })
    }
}

/// `outcome` is given the number of attempts that a claim's receipt has had.
fn settlements(claims: &[String], outcome: impl Fn(u32) -> Outcome) -> Result<Vec<Settlement>> {
    if claims.len() > MAX_ITEMS as usize {
        return Err(EventError::BadRequest(format!("`claims` holds more than {MAX_ITEMS}")));
    }
    let settlement = |claim: &String| {
        let (id, rest) = claim.split_once('.').filter(|(id, _)| is_id(id))?;
        let (attempts, mark) = rest.split_once('.')?;
        let Outcome { fate, note } = outcome(attempts.parse().ok()?);
        Some(Settlement { id: id.into(), mark: mark.parse().ok()?, fate, note })
    };
    Ok(claims.iter().filter_map(settlement).collect())
}

fn lease(ms: Option<u64>) -> Result<u64> {
    within("leaseMs", ms.unwrap_or(DEFAULT_LEASE_MS), MAX_LEASE_MS)
}

fn within<T: Copy + Into<u64>>(key: &str, value: T, max: T) -> Result<T> {
    match (1..=max.into()).contains(&value.into()) {
        true => Ok(value),
        false => Err(EventError::BadRequest(format!("`{key}` must be from 1 to {}", max.into()))),
    }
}
