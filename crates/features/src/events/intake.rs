//! Turns events into receipts and wakes, and commits them together.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lf_api::catalog::TriggerKind;
use lf_api::push::Event;
use lf_base::json;
use lf_call::modules::Module;
use lf_config::Listen;
use lf_protocol::Manifest;
use lf_protocol::methods::{EventType, ListEventTypes};
use lf_protocol::slots::queue::{Commit, Committed, ItemState, Push, Wake};
use lf_protocol::slots::same_json;
use serde_json::value::{RawValue, to_raw_value};

use super::duty::Duty;
use super::receipt::Body;
use super::{EventError, Events, listens, stored, triggers};

/// Holds the ids of what has been taken in, for as long as receipts are retained.
const SEEN: &str = "deliveries";
/// A module that waits for its own push cannot answer, and its events must not wait on that.
pub const PUSHER_PATIENCE: Duration = Duration::from_secs(2);

/// The events in a module's answer, which has the right shape already.
pub fn read_events<'a>(events: &'a [Box<RawValue>]) -> Result<Vec<Event<'a>>, EventError> {
    let events = events.iter().map(|event| Event::read(event)).collect::<Result<_, _>>();
    events.map_err(|error| EventError::BadRequest(format!("an event cannot be read: {error}")))
}

fn record_type<'t>(event: &Event<'_>, types: &'t [EventType]) -> Option<&'t String> {
    let tagged = types.iter().find(|it| Some(&it.tag) == event.head.tag.as_ref());
    let matches = |it: &&EventType| {
        let test = it.r#match.as_ref();
        let found = test.and_then(|test| json::at(event.head.payload?, test.path.split('.')));
        let wanted = test.and_then(|test| to_raw_value(&test.equals).ok());
        found.zip(wanted).is_some_and(|(found, wanted)| same_json(found, &wanted))
    };
    tagged.or_else(|| types.iter().find(matches)).map(|it| &it.position_type)
}

/// How some events came.
#[derive(Clone, Copy)]
pub enum Way<'a> {
    Pushed,
    Polled,
    /// From a trigger's schedule.
    Ticked,
    /// In a webhook, which may have a name that its repeats share.
    Delivered(Option<&'a str>),
}

impl Way<'_> {
    pub fn kind(self) -> TriggerKind {
        match self {
            Self::Pushed | Self::Delivered(_) => TriggerKind::External,
            Self::Polled => TriggerKind::Poll,
            Self::Ticked => TriggerKind::Schedule,
        }
    }
}

impl Events {
    /// All that some events do: their receipts, and the awaits that they land.
    pub(super) async fn intake(
        &self,
        module: &Arc<Module>,
        listens: &[Arc<Listen>],
        events: &[Event<'_>],
        way: Way<'_>,
    ) -> Result<Commit, EventError> {
        let mut commit = self.landings(module, listens, events, way).await?;
        commit.pushes.extend(self.receipts(module, listens, events, way).await?);
        Ok(commit)
    }

    /// A receipt for each event and each of `listens` that selects it.
    ///
    /// An event that can be known again gets the same id again, which the store takes only once.
    async fn receipts(
        &self,
        module: &Arc<Module>,
        listens: &[Arc<Listen>],
        events: &[Event<'_>],
        way: Way<'_>,
    ) -> Result<Vec<Push>, EventError> {
        let (manifest, mut receipts) = (module.manifest().unwrap_or_default(), Vec::new());
        for listen in listens.iter().filter(|it| it.comes_by(way.kind())) {
            let is_selected = |(_, event): &(usize, &Event<'_>)| match &event.head.event_type {
                // It is for the listen that polled it.
                None if matches!(way, Way::Polled) => true,
                named => listens::selects(listen, &manifest, named.as_deref()),
            };
            let selected: Vec<_> = events.iter().enumerate().filter(is_selected).collect();
            if selected.is_empty() {
                continue;
            }
            let types = self.types_of(module, &manifest, listen).await;
            let queue = Duty::Deliver(listen.name.clone()).queue();
            for (index, event, key) in self.sift(listen, selected).await {
                let record_type =
                    record_type(event, &types).or(manifest.webhook_event_type_id.as_ref());
                let (name, flaw) = self.identify(listen, event, index, way);
                let state = if flaw.is_some() { ItemState::Dead } else { ItemState::Pending };
                let body = Body {
                    module: listen.module.clone(),
                    record_type: record_type.cloned(),
                    flaw,
                    event: event.raw,
                };
                let (id, body) = (format!("evt_{name}"), stored::write(&body)?);
                receipts.push(Push { id, queue: queue.clone(), body, key, state });
            }
        }
        Ok(receipts)
    }

    /// What an event's receipt is called, and what is wrong with its payload.
    fn identify(
        &self,
        listen: &Listen,
        event: &Event<'_>,
        index: usize,
        way: Way<'_>,
    ) -> (String, Option<String>) {
        let name = |parts: &[&str]| {
            let parts = [&*listen.name, &listen.module].into_iter().chain(parts.iter().copied());
            stored::name_for(&Vec::from_iter(parts.map(str::as_bytes)))
        };
        if let Some(trigger) = &listen.trigger {
            let overlay = self.activations.overlay(listen);
            match triggers::admit(trigger, overlay.as_deref(), event.head.payload) {
                Ok(Some(delivery)) => return (name(&["trigger", &trigger.name, &delivery]), None),
                Ok(None) => {}
                // Not by its delivery id, which a corrected event must still be free to take.
                Err(flaw) => {
                    tracing::warn!("listen `{}`: an event is kept as dead: {flaw}", listen.name);
                    return (name(&["invalid", &trigger.name, event.raw.get()]), Some(flaw));
                }
            }
        }
        let name = match (event.head.idempotency_key.as_deref().filter(|key| !key.is_empty()), way)
        {
            (Some(key), _) => name(&[key]),
            (None, Way::Delivered(Some(delivery))) => name(&[delivery, &index.to_string()]),
            (None, _) => stored::fresh_name(),
        };
        (name, None)
    }

    /// Commits, within the store's bound, and tells the workers. Says which pushes were new; `None`
    /// means that a checkpoint had moved, and nothing was done.
    pub(super) async fn commit(
        self: &Arc<Self>,
        commit: Commit,
    ) -> Result<Option<Vec<bool>>, EventError> {
        if commit == Commit::default() {
            return Ok(Some(Vec::new()));
        }
        let queues = commit.pushes.iter().map(|it| &it.queue);
        let queues: BTreeSet<_> = queues.chain(commit.wakes.iter().map(|it| &it.queue)).collect();
        let duties: Vec<_> = queues.into_iter().filter_map(|queue| Duty::of(queue)).collect();
        let trial = self.trials.open(&commit);
        let (events, limit) = (Arc::clone(self), self.plan.borrow().deliveries.max_waiting);
        // An errand, so that the workers hear of it even if the sender has hung up.
        let committing = self.tasks.spawn(async move {
            let outcome = events.store.commit(Commit { limit: Some(limit), ..commit }).await;
            duties.iter().for_each(|duty| events.rouse(duty));
            if let (Some(trial), Ok(Committed::Done { added })) = (trial, &outcome) {
                events.tasks.spawn(Arc::clone(&events).judge_suspects(trial, added.clone()));
            }
            outcome
        });
        match committing.await.map_err(|error| EventError::Store(error.to_string()))?? {
            Committed::Done { added } => Ok(Some(added)),
            Committed::Conflict => Ok(None),
            Committed::Full => Err(EventError::Full(limit)),
        }
    }

    /// The module's event types, or the last that were known: an event is never lost for want of them.
    pub(super) async fn types_of(
        &self,
        module: &Arc<Module>,
        manifest: &Manifest,
        listen: &Listen,
    ) -> Arc<[EventType]> {
        let source = (listen.module.clone(), listen.using.clone());
        if manifest.offers("listEventTypes") && !module.view().serving.is_empty() {
            let mut caller = self.calls.caller(module, listen.using.as_deref());
            caller.options.timeout = Some(PUSHER_PATIENCE);
            match caller.cached(&ListEventTypes {}).await {
                Ok(types) => drop(self.event_types.lock().insert(source.clone(), types.into())),
                Err(error) => tracing::warn!("listen `{}`: listEventTypes: {error}", listen.name),
            }
        }
        self.event_types.lock().get(&source).cloned().unwrap_or_default()
    }
}

pub fn wakes(module: &str, keys: &[String]) -> Vec<Wake> {
    let queue = Duty::Awaits(module.into()).queue();
    keys.iter().map(|key| Wake { queue: queue.clone(), key: wake_key(key) }).collect()
}

/// A module's correlation key as the store holds it.
pub fn wake_key(key: &str) -> String {
    stored::name_for(&[key.as_bytes()])
}

/// An item that only takes its id, so that what it stands for can be known again.
pub fn seen(id: String) -> Push {
    Push { id, queue: SEEN.into(), state: ItemState::Done, ..Push::default() }
}
