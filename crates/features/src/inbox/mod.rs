//! Turns events and arrivals into receipts and landings, and commits them together.

mod arrivals;
mod echo;
mod event_types;
mod receipt;
mod recorded;
mod repeats;
mod unheard;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

pub(crate) use arrivals::{Arrivals, Origin};
use arrivals::{Router, manifest_of};
pub(crate) use echo::{EchoFilter, is_suspect};
pub(crate) use event_types::EventTypes;
use event_types::{PUSHER_TIMEOUT, record_type};
use lf_api::push::{Emit, Event, Wake, read_emit, read_wake};
use lf_call::modules::Module;
use lf_config::Listen;
use lf_protocol::Manifest;
use lf_protocol::methods::EventType;
use lf_protocol::slots::queue::{Commit, ItemState, Push};
use lf_supervisor::logs::LimitedLog;
use receipt::{BatchSize, StoredReceipt, without_repeats};
pub(crate) use receipt::{
    batch_problem, read_listed_receipt, read_receipt, read_receipt_with_state,
};
pub(crate) use recorded::RecordedReceipts;
pub(crate) use repeats::Sightings;
use serde_json::value::RawValue;

use crate::awaits;
use crate::edges::Edges;
use crate::error::{EventError, Result};
use crate::listens::{Batch, Channel, Connections, check_payload, selects};
use crate::queues::{QueueName, RECEIPTS_PREFIX, stored};
use crate::shared::Shared;

/// A commit of arrivals is built again if their period has ended under it.
const MAX_ATTEMPTS: usize = 3;
const DEAD_EVENTS: LimitedLog = LimitedLog { topic: "events that are kept as dead", max_alike: 5 };

pub struct Inbox {
    shared: Shared,
    event_types: Arc<EventTypes>,
    echoes: Arc<EchoFilter>,
    arrivals: Router,
    pub(crate) recorded: Arc<RecordedReceipts>,
}

impl Inbox {
    pub(crate) fn new(
        shared: Shared,
        types: Arc<EventTypes>,
        echoes: Arc<EchoFilter>,
        edges: Arc<Edges>,
    ) -> Self {
        let arrivals = Router {
            shared: shared.clone(),
            edges,
            echoes: echoes.clone(),
            unheard: Default::default(),
        };
        let recorded = Arc::new(RecordedReceipts::new(shared.clone()));
        Self { shared, event_types: types, echoes, arrivals, recorded }
    }

    /// The `emit` door. Commits all of the events in `body` or none, and counts the new receipts.
    pub async fn emit(&self, module: &Arc<Module>, body: &[u8]) -> Result<usize> {
        let Emit { events, using } = read_emit(body).map_err(EventError::Issues)?;
        self.shared.listens.created.load().await?;
        // A module may push before it has answered `manifest`, and may be unable to answer until
        // the push returns. Its listens cannot be checked then, so all of them get the events.
        if module.manifest().is_none() {
            let _ = tokio::time::timeout(PUSHER_TIMEOUT, module.ready()).await;
        }
        let channel = Channel::Push;
        let batch =
            Batch { module, listens: &[], using: None, connection: None, events: &events, channel };
        let owner = self.owner_of_push(&batch, using.as_deref()).await?;
        let (all, manifest) = (&self.shared.listens, module.manifest());
        let mut listens = all.on(module, &Connections::of(owner.as_deref()));
        listens.retain(|listen| {
            (using.is_none() || listen.using.is_none() || listen.using == owner)
                && manifest.as_ref().is_none_or(|manifest| all.is_active(listen, manifest))
        });
        let (using, connection) = (using.and(owner.as_deref()), owner.as_deref());
        let batch = Batch { listens: &listens, using, connection, ..batch };
        let commit = self.prepare(&batch).await?;
        let states = Vec::from_iter(commit.pushes.iter().map(|push| push.state));
        let added = self.commit(commit).await?.into_iter().flatten();
        Ok(added.zip(states).filter(|&pushed| pushed == (true, ItemState::Pending)).count())
    }

    /// The connection of pushed events. A module need not name it, unless a created listen would
    /// take the events: one customer must not get another's.
    async fn owner_of_push(
        &self,
        batch: &Batch<'_>,
        named: Option<&str>,
    ) -> Result<Option<String>> {
        let manifest = batch.module.manifest().unwrap_or_default();
        let takes_any = |listen: &Arc<Listen>| {
            (listen.is_created() && listen.using.is_some() && listen.comes_by(batch.kind()))
                && !selected_by(listen, &manifest, batch).is_empty()
        };
        if named.is_none() && !self.shared.listens.any_on(batch.module, takes_any) {
            return Ok(None);
        }
        let manifest = manifest_of(batch.module).await?;
        Box::pin(self.arrivals.edges.owner(batch.module, &manifest, named)).await
    }

    /// The `wake` door. Commits the arrivals in `body`, makes due the awaits that wait on its keys,
    /// and counts both.
    pub async fn wake(&self, module: &Arc<Module>, body: &[u8]) -> Result<usize> {
        let Wake { keys, arrivals, using } = read_wake(body).map_err(EventError::Issues)?;
        let wakes = Commit { wakes: awaits::wakes(module, &keys), ..Commit::default() };
        let origin = Origin::Unasked(using.as_deref());
        if !self.commit_with(wakes, &Arrivals { module, list: &arrivals, origin }).await? {
            return Err(EventError::Store("it is too slow for the resend window".into()));
        }
        Ok(keys.len() + arrivals.len())
    }

    /// Commits `base` together with arrivals. False means that a checkpoint in `base` had moved.
    pub(crate) async fn commit_with(&self, base: Commit, arrivals: &Arrivals<'_>) -> Result<bool> {
        for _ in 0..MAX_ATTEMPTS {
            let mut commit = base.clone();
            self.add_arrivals(arrivals, &mut Sightings::new(), true, &mut commit).await?;
            if self.commit(commit).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// See [`Router::prepare`]. The commit may fail as if a checkpoint had moved.
    pub(crate) async fn add_arrivals(
        &self,
        arrivals: &Arrivals<'_>,
        sightings: &mut Sightings,
        takes_known: bool,
        commit: &mut Commit,
    ) -> Result<()> {
        Box::pin(self.arrivals.prepare(arrivals, sightings, takes_known, commit)).await
    }

    /// Builds the commit for a batch of events: the awaits that they land, and a receipt for each
    /// event and each of `listens` that selects it.
    pub(crate) async fn prepare(&self, batch: &Batch<'_>) -> Result<Commit> {
        let selections = select(batch)?;
        let mut commit = awaits::landings(&self.shared.queues, batch).await?;
        let mut by_connection = HashMap::new();
        for (listen, selected) in selections {
            let types = match by_connection.entry(&listen.using) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let using = self.shared.listens.connection_of(listen);
                    new.insert(self.event_types.load(batch.module, listen, using.as_deref()).await)
                }
            };
            commit.pushes.extend(self.receipts(listen, batch, selected, types).await?);
        }
        Ok(commit)
    }

    /// Says which pushes were new. `None` means that a checkpoint had moved and nothing was done.
    pub(crate) async fn commit(&self, commit: Commit) -> Result<Option<Vec<bool>>> {
        match self.shared.recorder() {
            None => self.store(commit).await,
            Some(_) => Box::pin(self.store_and_note(commit)).await,
        }
    }

    /// A suspect is left to be noted when it is delivered, since an echo never is.
    async fn store_and_note(&self, commit: Commit) -> Result<Option<Vec<bool>>> {
        let ids = Vec::from_iter(commit.pushes.iter().map(|push| {
            let is_due = push.state == ItemState::Pending && !is_suspect(push.key.as_deref());
            (is_due && push.queue.starts_with(RECEIPTS_PREFIX)).then(|| push.id.clone())
        }));
        let _order = self.recorded.order.lock().await;
        let added = self.store(commit).await?;
        for (id, is_new) in ids.iter().zip(added.iter().flatten()) {
            if let Some(id) = id.as_ref().filter(|_| *is_new)
                && let Ok(Some(item)) = self.shared.queues.item(id).await
            {
                self.recorded.note(&item);
            }
        }
        Ok(added)
    }

    async fn store(&self, commit: Commit) -> Result<Option<Vec<bool>>> {
        let check_suspects = self.echoes.hold_suspects(&commit).await;
        let on_commit = |added: &[bool]| check_suspects.map_or((), |check| check(added));
        let limit = self.shared.listens.plan().deliveries.max_waiting;
        self.shared.queues.commit(commit, limit, on_commit).await
    }

    async fn receipts(
        &self,
        listen: &Listen,
        batch: &Batch<'_>,
        selected: Vec<usize>,
        types: &[EventType],
    ) -> Result<Vec<Push>> {
        let Batch { module, events, .. } = *batch;
        let manifest = module.manifest().unwrap_or_default();
        let queue = QueueName::receipts_of(listen).to_string();
        let default_type = manifest.webhook_event_type_id.as_ref();
        let mut keys = Vec::new();
        let receipt = |(index, key): (usize, _)| {
            let event = &events[index];
            let (name, problem) = self.identify(listen, batch, index);
            keys.push(name.as_ref().map(|name| format!("key_{name}")));
            let name = name.unwrap_or_else(stored::fresh_name);
            let state = if problem.is_some() { ItemState::Dead } else { ItemState::Pending };
            let record_type = record_type(event, types).or(default_type).cloned();
            let event = Some(event.raw);
            let receipt = StoredReceipt {
                record_type,
                problem,
                event,
                ..StoredReceipt::new(listen, batch.connection)
            };
            let body = stored::write(&receipt)?;
            Ok(Push { id: format!("evt_{name}"), queue: queue.clone(), body, key, state })
        };
        let with_id = |index: usize| (index, events[index].head.external_id.clone());
        let wanted = self.echoes.filter(listen, selected.into_iter().map(with_id).collect()).await;
        let receipts = wanted.into_iter().map(receipt).collect::<Result<_>>()?;
        without_repeats(&self.shared, receipts, keys).await
    }

    /// Names the receipt of the event at `index`, and describes any problem with its payload.
    ///
    /// A repeat that can be recognised gets the same name, which the store accepts only once. An
    /// event whose repeat cannot be recognised gets no name.
    fn identify(
        &self,
        listen: &Listen,
        batch: &Batch,
        index: usize,
    ) -> (Option<String>, Option<String>) {
        let event = &batch.events[index];
        // Customers may choose the same keys. Other listens' ids must stay what the store holds.
        let is_named_push = batch.channel == Channel::Push && batch.using.is_some();
        let owner = batch.connection.filter(|_| listen.is_created() || is_named_push);
        let name = |parts: &[&str]| {
            Some(stored::name_for(
                [&*listen.name, &listen.module].iter().chain(parts).chain(&owner),
            ))
        };
        // The event's own id is left free, so that a corrected event can still take it.
        let dead = |trigger: &str, problem: String| {
            let line = || format!("listen `{}`: an event is kept as dead: {problem}", listen.name);
            DEAD_EVENTS.warn(Some(&listen.module), &listen.name, line);
            (name(&["invalid", trigger, event.raw.get()]), Some(problem))
        };
        if let Some(problem) = &event.problem {
            return dead("", problem.clone());
        }
        if let Some(trigger) = &listen.trigger {
            let overlay = self.shared.listens.activations.overlay(listen);
            match check_payload(trigger, overlay.as_deref(), event.head.payload) {
                Ok(Some(delivery)) => return (name(&["trigger", &trigger.name, &delivery]), None),
                Ok(None) => {}
                Err(error) => return dead(&trigger.name, error.to_string()),
            }
        }
        let own_key = event.head.idempotency_key.as_deref().filter(|key| !key.is_empty());
        let key = batch.name_of(index).map(|named| named.name.as_str()).or(own_key);
        (key.and_then(|key| name(&[key])), None)
    }
}

/// The listens that take any of the batch's events, each with the indices of those events.
fn select<'a>(batch: &Batch<'a>) -> Result<Vec<(&'a Listen, Vec<usize>)>> {
    let manifest = batch.module.manifest().unwrap_or_default();
    let (mut selections, mut size) = (Vec::new(), BatchSize::default());
    for listen in batch.listens.iter().filter(|listen| listen.comes_by(batch.kind())) {
        let selected = selected_by(listen, &manifest, batch);
        size.add_listen(selected.iter().map(|&index| batch.events[index].raw))?;
        if !selected.is_empty() {
            selections.push((&**listen, selected));
        }
    }
    Ok(selections)
}

/// The indices of the batch's events that `listen` takes.
fn selected_by(listen: &Listen, manifest: &Manifest, batch: &Batch<'_>) -> Vec<usize> {
    let is_selected = |index: &usize| {
        let Event { head, problem, .. } = &batch.events[*index];
        match &head.event_type {
            // A polled event without a type is for the listen that polled it. A bad event whose
            // type is unknown is kept for every listen that it may be for.
            None if batch.channel == Channel::Poll || problem.is_some() => true,
            named => selects(listen, manifest, named.as_deref()),
        }
    };
    (0..batch.events.len()).filter(is_selected).collect()
}

/// Reads the events in a module's answer. A bad event becomes a dead receipt: refusing its batch
/// would hold back the other events for ever, since the module would send the same batch again.
pub(crate) fn read_events(events: &[Box<RawValue>]) -> Vec<Event<'_>> {
    events.iter().map(|event| Event::read_any(event)).collect()
}
