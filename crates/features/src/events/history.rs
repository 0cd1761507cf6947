//! Receipts as an operator sees them: listed, looked up, replayed and discarded.

use std::sync::Arc;

use lf_api::receipts::{Receipt, ReceiptPage, ReceiptQuery, ReceiptState};
use lf_base::suggest::hint;
use lf_protocol::slots::queue::{Item, ItemState, ListItems, MAX_ITEMS, MAX_SWEPT, Move};
use tokio::time::Instant;

use super::duty::{Duty, LISTENS};
use super::{EventError, Events, LONGEST_WAIT};

const DEFAULT_LIMIT: u32 = 50;
const LONGEST_ID: usize = 64;

/// Whether a receipt or an await could have this id.
pub fn is_id(text: &str) -> bool {
    (1..=LONGEST_ID).contains(&text.len())
        && text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
}

impl Events {
    pub async fn list(&self, query: ReceiptQuery) -> Result<ReceiptPage, EventError> {
        let until = Instant::now() + query.wait.min(LONGEST_WAIT);
        let mut list = ListItems {
            max: query
                .limit
                .map_or(DEFAULT_LIMIT, |limit| limit.clamp(1, MAX_ITEMS as usize) as u32),
            state: query.state.map(Into::into),
            after: query.after.unwrap_or(0),
            newest: query.after.is_none(),
            ..ListItems::default()
        };
        match &query.listen {
            Some(listen) => list.queue = Some(self.queue_of(listen).await?),
            None => list.prefix = Some(LISTENS.into()),
        }
        let mut ear = self.bells.listen(list.queue.clone().unwrap_or(LISTENS.into()));
        loop {
            let mut items = self.store.list(list.clone()).await?;
            if !items.is_empty() || !self.hears(ear.rung(), until).await {
                items.sort_by_key(|item| item.seq);
                return Ok(ReceiptPage {
                    next: items.last().map_or(list.after, |item| item.seq),
                    receipts: items
                        .iter()
                        .map(super::receipt::with_state)
                        .collect::<Result<_, _>>()?,
                });
            }
        }
    }

    pub async fn receipt(&self, id: &str) -> Result<Receipt, EventError> {
        super::receipt::with_state(&self.receipt_item(id).await?)
    }

    /// Makes one receipt pending, which replays it, or done, which discards it.
    pub async fn move_receipt(
        self: &Arc<Self>,
        id: &str,
        to: ReceiptState,
    ) -> Result<u64, EventError> {
        let Item { id, queue, state, .. } = self.receipt_item(id).await?;
        self.move_items(Move { queue, id: Some(id), from: state, to: to.into(), note: None }).await
    }

    /// The same for all of a listen's receipts in one state.
    pub async fn move_receipts(
        self: &Arc<Self>,
        listen: &str,
        from: ReceiptState,
        to: ReceiptState,
    ) -> Result<u64, EventError> {
        let (queue, mut total) = (self.queue_of(listen).await?, 0);
        let all = Move { queue, from: from.into(), to: to.into(), ..Move::default() };
        loop {
            let moved = self.move_items(all.clone()).await?;
            total += moved;
            if moved < MAX_SWEPT || from == to {
                return Ok(total);
            }
        }
    }

    async fn move_items(self: &Arc<Self>, items: Move) -> Result<u64, EventError> {
        let duty = Duty::of(&items.queue).filter(|_| items.to == ItemState::Pending);
        let moved = self.store.move_items(items).await?;
        duty.inspect(|duty| self.rouse(duty));
        Ok(moved)
    }

    async fn receipt_item(&self, id: &str) -> Result<Item, EventError> {
        let item = self.item(id).await?.filter(|item| item.queue.starts_with(LISTENS));
        item.ok_or_else(|| {
            EventError::NotFound("there is no such receipt; see `lf events list`".into())
        })
    }

    pub(super) async fn item(&self, id: &str) -> Result<Option<Item>, EventError> {
        if !is_id(id) {
            return Ok(None);
        }
        Ok(self
            .store
            .list(ListItems { id: Some(id.into()), max: 1, ..ListItems::default() })
            .await?
            .pop())
    }

    /// The queue of a listen that is in force, or has left receipts.
    pub(super) async fn queue_of(&self, listen: &str) -> Result<String, EventError> {
        let (plan, queue) = (self.plan(), Duty::Deliver(listen.into()).queue());
        if plan.listens.contains_key(listen)
            || self.store.count().await?.iter().any(|it| it.queue == queue)
        {
            return Ok(queue);
        }
        let names: Vec<_> = plan.listens.keys().map(String::as_str).collect();
        let listen = &listen[..listen.floor_char_boundary(100)];
        Err(EventError::NotFound(format!(
            "there is no listen `{listen}`; {}",
            hint(listen, &names)
        )))
    }
}
