//! Lists, replays and discards what providers have delivered, for an operator.

use std::collections::BTreeMap;
use std::sync::Arc;

use lf_api::status::{WebhookState, WebhookStatus};
use lf_api::webhooks::{
    WebhookDelivery, WebhookDeliveryState, WebhookPage, WebhookQuery, WebhookSelection,
};
use lf_base::suggest::hint;
use lf_call::credentials::Credentials;
use lf_protocol::slots::queue::{
    Item, ItemState, ListItems, MAX_ITEMS, Move, PAGE_BYTES, QueueSize,
};

use super::delivery::{self, Content, Progress, StoredDelivery};
use super::refusals::Refusals;
use super::subscriptions::Subscriptions;
use crate::error::{EventError, Result};
use crate::queues::{DELIVERIES_PREFIX, QueueName};
use crate::shared::Shared;

const DEFAULT_PAGE_SIZE: usize = 50;

pub struct WebhookHistory {
    pub refusals: Refusals,
    shared: Shared,
    credentials: Arc<Credentials>,
}

impl WebhookHistory {
    pub(crate) fn new(shared: Shared, credentials: Arc<Credentials>) -> Self {
        Self { refusals: Refusals::default(), shared, credentials }
    }

    pub async fn list(&self, query: WebhookQuery) -> Result<WebhookPage> {
        let WebhookQuery { module, state, limit, after, .. } = query;
        let limit = limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_ITEMS as usize);
        let mut list = ListItems {
            max: limit as u32,
            prefix: Some(DELIVERIES_PREFIX.into()),
            state: state.and_then(WebhookDeliveryState::of_item),
            after: after.unwrap_or(0),
            newest: after.is_none(),
            ..ListItems::default()
        };
        if let Some(module) = &module {
            self.queues_of(module).await?;
            list.prefix = Some(QueueName::deliveries_of(module));
        }
        let (mut deliveries, mut next) = (Vec::new(), list.after);
        if state != Some(WebhookDeliveryState::Refused) {
            (deliveries, next) = self.list_kept(list).await?;
        }
        if after.is_none() && state.is_none_or(|state| state == WebhookDeliveryState::Refused) {
            let mut refused = self.refusals.latest();
            refused.retain(|refused| module.as_ref().is_none_or(|name| *name == refused.module));
            deliveries.extend(refused);
            deliveries.sort_by_key(|delivery| delivery.received_at);
            deliveries.drain(..deliveries.len().saturating_sub(limit));
        }
        Ok(WebhookPage { deliveries, next })
    }

    pub async fn get(&self, id: &str) -> Result<WebhookDelivery> {
        if let Some(refused) = self.refusals.latest().into_iter().find(|refused| refused.id == id) {
            return Ok(refused);
        }
        let (mut delivery, content) = describe(&self.item(id).await?);
        match content {
            Some(Content::Body { bytes, .. }) => delivery.body = Some(bytes),
            Some(Content::Sealed(sealed)) => {
                match delivery::open(self.credentials.vault(), id, &sealed).await {
                    Ok(request) => delivery.body = Some(request.body),
                    Err(error) => delivery.error = Some(format!("{error:#}")),
                }
            }
            Some(Content::Lost(_)) | None => {}
        }
        Ok(delivery)
    }

    /// A kept delivery, without its body.
    pub(super) async fn summary(&self, id: &str) -> Result<WebhookDelivery> {
        Ok(describe(&self.item(id).await?).0)
    }

    /// Makes one delivery pending, which replays it, or done, which discards it.
    pub async fn move_one(&self, id: &str, to: ItemState) -> Result<u64> {
        let Item { id, queue, state: from, .. } = self.item(id).await?;
        self.shared.queues.move_items(Move { queue, id: Some(id), from, to, note: None }).await
    }

    /// Replays or discards all of a module's deliveries that are in one state.
    pub async fn move_all(&self, selection: WebhookSelection, to: ItemState) -> Result<u64> {
        let unkept = "a refused delivery is not kept; have the provider send it again";
        let from = selection.state.map_or(Some(ItemState::Dead), WebhookDeliveryState::of_item);
        let from = from.ok_or_else(|| EventError::BadRequest(unkept.into()))?;
        let mut moved = 0;
        for QueueSize { queue, .. } in self.queues_of(&selection.module).await? {
            // The deliveries are named one by one, since a replayed one may soon be back in `from`.
            let (named, state) = (Some(queue.clone()), Some(from));
            let list = ListItems { queue: named, state, ..ListItems::default() };
            let move_one = |item: Item| {
                let one = Move { queue: item.queue, id: Some(item.id), from, to, note: None };
                async { self.shared.queues.move_items(one).await.map(drop) }
            };
            moved += self.shared.queues.for_each_item(list, move_one).await?;
        }
        Ok(moved)
    }

    /// Adds the backlogs to the webhooks' statuses, and a status for each backlog that has none.
    pub async fn add_backlogs(&self, statuses: &mut Vec<WebhookStatus>, known: &Subscriptions) {
        let sizes = self.shared.queues.count_for_status().await.unwrap_or_default();
        let backlogs = sizes.into_iter().filter(|size| size.pending + size.dead > 0);
        for QueueSize { queue, pending, dead, .. } in backlogs {
            let Some(QueueName::Deliveries { module, entry }) = QueueName::parse(&queue) else {
                continue;
            };
            let is_this = |hook: &&mut WebhookStatus| hook.module == module && hook.entry == entry;
            if let Some(status) = statuses.iter_mut().find(is_this) {
                (status.pending, status.dead) = (pending, dead);
            } else if let Some(status) = known.status_at(&module, &entry) {
                statuses.push(WebhookStatus { pending, dead, ..status });
            } else {
                let error = "its deliveries wait for its module or its listens to come back";
                let (url, state, error) = (String::new(), WebhookState::Failed, Some(error.into()));
                statuses.push(WebhookStatus { module, entry, url, state, pending, dead, error });
            }
        }
    }

    /// The deliveries that `list` names, oldest first, and the cursor that follows them.
    async fn list_kept(&self, list: ListItems) -> Result<(Vec<WebhookDelivery>, u64)> {
        let (store, max) = (&self.shared.queues.store, list.max as usize);
        let entry = |item: Item| (item.seq, describe(&item).0);
        let page = store.list(list.clone()).await?;
        let is_cut = page.iter().map(|item| item.body.len()).sum::<usize>() >= PAGE_BYTES;
        let mut found = BTreeMap::from_iter(page.into_iter().map(entry));
        // Large bodies end a page early, and a store has no cursor that goes backwards. So the
        // deliveries before the newest are read forwards, from ever further back.
        let (mut end, mut span) = (found.keys().next().copied().unwrap_or(0), u64::from(list.max));
        while list.newest && is_cut && found.len() < max && end > 1 {
            let start = end.saturating_sub(span).max(1);
            let mut after = start - 1;
            while after + 1 < end {
                let page = store.list(ListItems { newest: false, after, ..list.clone() }).await?;
                after = page.last().map_or(end, |last| last.seq);
                found.extend(page.into_iter().take_while(|item| item.seq < end).map(entry));
            }
            (end, span) = (start, span * 4);
        }
        let next = found.keys().next_back().copied().unwrap_or(list.after);
        let surplus = found.len().saturating_sub(max);
        Ok((found.into_values().skip(surplus).collect(), next))
    }

    async fn item(&self, id: &str) -> Result<Item> {
        let item = self.shared.queues.item(id).await?;
        item.filter(|item| item.queue.starts_with(DELIVERIES_PREFIX)).ok_or_else(|| {
            EventError::NotFound("no such delivery is kept; see `lf webhooks list`".into())
        })
    }

    /// The queues of a module that is in the project, or that has left deliveries behind.
    async fn queues_of(&self, module: &str) -> Result<Vec<QueueSize>> {
        let (mut sizes, prefix) =
            (self.shared.queues.store.count().await?, QueueName::deliveries_of(module));
        sizes.retain(|size| size.queue.starts_with(&prefix));
        if sizes.is_empty() && self.shared.supervisor.module(module).is_none() {
            let modules = self.shared.supervisor.modules();
            let names = Vec::from_iter(modules.iter().map(|module| module.name()));
            let module = &module[..module.floor_char_boundary(100)];
            let hint = hint(module, &names);
            return Err(EventError::NotFound(format!("there is no module `{module}`; {hint}")));
        }
        Ok(sizes)
    }
}

/// Describes a delivery even if it is damaged, and gives its content if it is not.
fn describe(item: &Item) -> (WebhookDelivery, Option<Content>) {
    let mut shown = WebhookDelivery {
        id: item.id.clone(),
        received_at: item.pushed_at,
        attempts: item.attempts,
        state: match item.state {
            ItemState::Pending => WebhookDeliveryState::Pending,
            ItemState::Done => WebhookDeliveryState::Done,
            ItemState::Dead => WebhookDeliveryState::Dead,
        },
        ..WebhookDelivery::default()
    };
    if let Some(QueueName::Deliveries { module, entry }) = QueueName::parse(&item.queue) {
        (shown.module, shown.entry) = (module, entry);
    }
    let (stored, progress) = match (StoredDelivery::of(item), Progress::of(item)) {
        (Ok(stored), Ok(progress)) => (stored, progress),
        (Err(error), _) | (_, Err(error)) => {
            return (WebhookDelivery { error: Some(error.to_string()), ..shown }, None);
        }
    };
    let StoredDelivery { delivery_id, content_type, size, content, reading, .. } = stored;
    let events = progress.reading.or(reading).map(|reading| reading.event_count());
    let (size, error) = (Some(size), progress.error);
    (WebhookDelivery { delivery_id, content_type, size, events, error, ..shown }, Some(content))
}
