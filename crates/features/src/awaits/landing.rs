//! Lands the awaits on a connector's trigger that an event matches.
//!
//! The commit that stores an event also stores its payload under an id made from each matching
//! await's id, and wakes the await. The store accepts an id only once, so the first event wins.

use std::collections::HashMap;

use lf_api::push::Event;
use lf_base::json::Object;
use lf_config::ListenTrigger;
use lf_protocol::slots::queue::{Commit, Item, Push, Wake};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::correlation::Correlation;
use super::record::{StoredAwait, Subject};
use crate::error::Result;
use crate::listens::{Batch, Channel, check_payload};
use crate::queues::{QueueName, Queues, marker, stored};

/// Builds the commit that lands the awaits that a batch matches. A redelivered event lands none.
pub async fn landings(queues: &Queues, batch: &Batch<'_>) -> Result<Commit> {
    // Events that belong to no connection, such as pushed ones, may land any connection's awaits.
    let using = batch.using;
    let queue = QueueName::Awaits(batch.module.name().into());
    let mut commit = Commit::default();
    let mut waiting = HashMap::new();
    for (index, event) in batch.events.iter().enumerate() {
        if event.problem.is_some() || batch.name_of(index).is_some_and(|name| name.is_known) {
            continue;
        }
        let Some((values, marker_id)) = correlate(batch, using, event) else { continue };
        let mut matched = Vec::new();
        for key in values.keys() {
            if !waiting.contains_key(&key) {
                waiting.insert(key.clone(), queues.with_key(&queue, &key, 0).await?);
            }
            let met = waiting[&key].iter().filter(|item| is_met(item, &values, using));
            matched.extend(met.map(|item| (landing_id(&item.id), key.clone())));
        }
        if !matched.is_empty() && queues.contains(marker_id.as_deref()).await? {
            continue;
        }
        commit.pushes.extend(marker_id.map(marker));
        for (id, key) in matched {
            commit.pushes.push(Push { body: stored::write(&event.head.payload)?, ..marker(id) });
            commit.wakes.push(Wake { queue: queue.to_string(), key });
        }
    }
    Ok(commit)
}

/// The payload that has landed the await `id`, if any has.
pub async fn read_landing(queues: &Queues, id: &str) -> Result<Option<Box<RawValue>>> {
    let item = queues.item(&landing_id(id)).await?;
    item.map(|item| stored::read(&item.id, &item.body)).transpose()
}

/// Returns an event's values and the id that marks its delivery as seen. `None` if the event is
/// invalid, or its trigger cannot be awaited.
fn correlate(
    batch: &Batch,
    using: Option<&str>,
    event: &Event,
) -> Option<(Correlation, Option<String>)> {
    let Batch { module, listens, channel, .. } = *batch;
    // A polled event without a type belongs to the trigger that was polled.
    let polled = listens.first().filter(|_| channel == Channel::Poll);
    let name = event.head.event_type.as_ref().or_else(|| Some(&polled?.trigger.as_ref()?.name))?;
    let connector = module.spec().connector.clone()?;
    let declared = connector.triggers.get(name)?;
    if declared.kind != batch.kind() || declared.correlate_on.is_empty() {
        return None;
    }
    let trigger = ListenTrigger::find(module.name(), Some(&connector), name).ok()?;
    let marker_id = check_payload(&trigger, None, event.head.payload).ok()?.map(|delivery| {
        let parts = [module.name(), name, using.unwrap_or_default(), &delivery];
        format!("trg_{}", stored::name_for(parts))
    });
    Some((Correlation::of(&trigger, &Object::deserialize(event.head.payload?).ok()?), marker_id))
}

fn is_met(item: &Item, event: &Correlation, using: Option<&str>) -> bool {
    stored::read(&item.id, &item.body).is_ok_and(|StoredAwait { request, subject, .. }| {
        request.using.as_deref().zip(using).is_none_or(|(wanted, using)| wanted == using)
            && matches!(subject, Subject::Trigger(wanted) if wanted.is_met_by(event))
    })
}

fn landing_id(await_id: &str) -> String {
    format!("hit_{await_id}")
}
