//! Lists awaits, oldest first.

use lf_api::awaits::{Await, AwaitPage, AwaitRequest, AwaitState, AwaitsQuery};
use lf_protocol::slots::queue::{Item, ItemState, ListItems, MAX_ITEMS, PAGE_BYTES};

use super::record::{Progress, StoredAwait};
use crate::error::Result;
use crate::queues::{QueueName, Queues, stored};

const DEFAULT_PAGE_SIZE: usize = 100;
/// The store cannot select by connection or by outcome, so this bounds the reads for one page.
const MAX_READS: usize = 20;

/// `replayed` take the place of the stored awaits with their ids, and come on the last page.
pub async fn list(queues: &Queues, query: AwaitsQuery, replayed: Vec<Await>) -> Result<AwaitPage> {
    let limit = query.limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_ITEMS as usize);
    let queue = QueueName::Awaits(query.module.clone().unwrap_or_default()).to_string();
    let (queue, prefix) =
        if query.module.is_some() { (Some(queue), None) } else { (None, Some(queue)) };
    let state = (query.status == Some(AwaitState::Pending)).then_some(ItemState::Pending);
    let after = query.after.unwrap_or(0);
    let mut list =
        ListItems { queue, prefix, state, after, max: MAX_ITEMS, ..ListItems::default() };
    let is_wanted = |found: &Await| {
        let using = found.request.as_ref().and_then(|request| request.using.as_ref());
        query.status.is_none_or(|status| status == found.status)
            && (query.using.is_none() || query.using.as_ref() == using)
    };
    let (mut awaits, mut bytes) = (Vec::new(), 0);
    for _ in 0..MAX_READS {
        let items = queues.store.list(list.clone()).await?;
        if items.is_empty() {
            let is_of_module = |found: &Await| {
                let module = found.request.as_ref().map(|request| &request.module);
                query.module.is_none() || query.module.as_ref() == module
            };
            awaits.extend(replayed.into_iter().filter(is_of_module).filter(is_wanted));
            return Ok(AwaitPage { awaits, next: None });
        }
        for item in items {
            let is_replayed = replayed.iter().any(|own| own.id == item.id);
            if let Some(found) = Some(describe(&item)).filter(|own| !is_replayed && is_wanted(own))
            {
                if awaits.len() == limit || bytes >= PAGE_BYTES {
                    return Ok(AwaitPage { awaits, next: Some(list.after) });
                }
                bytes += item.body.len() + item.note.as_ref().map_or(0, String::len);
                awaits.push(found);
            }
            list.after = item.seq;
        }
    }
    Ok(AwaitPage { awaits, next: Some(list.after) })
}

pub fn request_of(item: &Item) -> Result<AwaitRequest> {
    let StoredAwait { request, idempotency, .. } = stored::read(&item.id, &item.body)?;
    Ok(AwaitRequest { idempotency_key: idempotency.map(|given| given.key), ..request })
}

fn describe(item: &Item) -> Await {
    let (request, created_at) = (request_of(item).ok(), Some(item.pushed_at));
    Await { request, created_at, ..Progress::of(item).into_await(item.id.clone()) }
}
