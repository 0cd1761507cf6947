//! Awaits on a connector's trigger, which the next event with the right values lands.
//!
//! Such an await is parked on a key made of one of its values. The commit that takes an event in
//! also stores its payload under each matching await's name, and wakes the key. A name is taken
//! once, so the first event wins.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use lf_api::awaits::AwaitRequest;
use lf_api::catalog::TriggerKind;
use lf_api::push::Event;
use lf_base::json;
use lf_base::json::Object;
use lf_base::suggest::hint;
use lf_call::modules::Module;
use lf_config::schema::{Field, Issue, Type};
use lf_config::{Listen, ListenTrigger};
use lf_protocol::slots::queue::{Commit, Item, ItemState, ListItems, MAX_ITEMS, Push, Wake};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Body, Subject};
use crate::connectors::UNFIT;
use crate::events::duty::Duty;
use crate::events::intake::{Way, seen};
use crate::events::{EventError, Events, stored, triggers};

/// Values of one trigger's `correlate_on` fields, spelt so that equal ones are the same text.
#[derive(Deserialize, Serialize)]
pub struct Correlation {
    trigger: String,
    values: BTreeMap<String, String>,
}

impl Correlation {
    /// Those of the fields that `object` has.
    fn of(trigger: &ListenTrigger, object: &Object) -> Self {
        let values = fields(trigger).filter_map(|(name, field)| {
            Some((name.to_owned(), canonical(&field.of, object.get(name)?)?))
        });
        Self { trigger: trigger.name.clone(), values: values.collect() }
    }

    /// The first is the one that an await is parked on.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.values.iter().map(|(field, value)| {
            stored::name_for(&[&self.trigger, field, value].map(|it| it.as_bytes()))
        })
    }

    fn is_met_by(&self, event: &Self) -> bool {
        self.values.iter().all(|(field, value)| event.values.get(field) == Some(value))
    }
}

impl Events {
    /// What an await on `name` is waiting for, if any event could land it.
    pub(super) async fn correlation(
        &self,
        module: &Module,
        name: &str,
        request: &AwaitRequest,
    ) -> Result<Correlation, EventError> {
        let trigger = ListenTrigger::find(module.name(), module.spec().connector.as_ref(), name)
            .map_err(|error| EventError::NotAwaitable(error.to_string()))?;
        let ListenTrigger { name, declared, connector, .. } = &trigger;
        let wanted = check_match(&trigger, request.matching.as_deref())?;
        let is_heard = |it: &Arc<Listen>| {
            it.module == module.name() && it.trigger.as_ref().is_some_and(|it| it.name == *name)
        };
        if declared.kind != TriggerKind::External && !self.plan().listens.values().any(is_heard) {
            return Err(EventError::NotAwaitable(format!(
                "the trigger `{name}` has events only while a listen names it; add one to lf.yaml"
            )));
        }
        let connecting =
            self.connectors.connect(module, connector, request.using.as_deref(), &declared.scopes);
        connecting.await.map_err(|error| match &*error.code {
            UNFIT => EventError::NotAwaitable(format!("{UNFIT}: {}", error.message)),
            _ => EventError::Module(error),
        })?;
        Ok(Correlation::of(&trigger, &wanted))
    }

    /// The payload that has landed an await.
    pub(super) async fn landing(&self, id: &str) -> Result<Option<Box<RawValue>>, EventError> {
        let item = self.item(&landing_id(id)).await?;
        item.map(|it| stored::read(&it.id, &it.body)).transpose()
    }

    /// What lands the awaits that `events` match. One that is a redelivery lands none.
    pub(in crate::events) async fn landings(
        &self,
        module: &Module,
        listens: &[Arc<Listen>],
        events: &[Event<'_>],
        way: Way<'_>,
    ) -> Result<Commit, EventError> {
        let (mut commit, queue) = (Commit::default(), Duty::Awaits(module.name().into()).queue());
        let using = listens
            .iter()
            .find_map(|it| it.using.as_deref())
            .filter(|_| !matches!(way, Way::Pushed));
        let mut parked = HashMap::new();
        for event in events {
            let Some((values, marker)) = sighting(module, listens, event, way, using) else {
                continue;
            };
            let mut matched = Vec::new();
            for key in values.keys() {
                if !parked.contains_key(&key) {
                    parked.insert(key.clone(), self.parked_on(&queue, &key).await?);
                }
                let is_met = |item: &&Item| {
                    stored::read(&item.id, &item.body)
                        .is_ok_and(|it: Body| it.is_met_by(&values, using))
                };
                matched.extend(
                    parked[&key].iter().filter(is_met).map(|it| (landing_id(&it.id), key.clone())),
                );
            }
            if let Some(marker) = marker.as_ref().filter(|_| !matched.is_empty())
                && self.item(marker).await?.is_some()
            {
                continue;
            }
            commit.pushes.extend(marker.map(seen));
            for (id, key) in matched {
                commit.pushes.push(Push { body: stored::write(&event.head.payload)?, ..seen(id) });
                commit.wakes.push(Wake { queue: queue.clone(), key });
            }
        }
        Ok(commit)
    }

    async fn parked_on(&self, queue: &str, key: &str) -> Result<Vec<Item>, EventError> {
        let (queue, key, state) = (Some(queue.into()), Some(key.into()), Some(ItemState::Pending));
        let mut list = ListItems { queue, key, state, max: MAX_ITEMS, ..ListItems::default() };
        let mut items = Vec::new();
        loop {
            let page = self.store.list(list.clone()).await?;
            let Some(last) = page.last() else { return Ok(items) };
            list.after = last.seq;
            items.extend(page);
        }
    }
}

impl Body {
    /// An event that was pushed is no connection's, and may be for any.
    fn is_met_by(&self, event: &Correlation, using: Option<&str>) -> bool {
        self.request.using.as_deref().zip(using).is_none_or(|(wanted, it)| wanted == it)
            && matches!(&self.subject, Subject::Trigger(wanted) if wanted.is_met_by(event))
    }
}

/// If an event is a valid one of a trigger that can be awaited: its values, and the id that marks it as seen.
fn sighting(
    module: &Module,
    listens: &[Arc<Listen>],
    event: &Event<'_>,
    way: Way<'_>,
    using: Option<&str>,
) -> Option<(Correlation, Option<String>)> {
    let polled =
        || Some(&listens.first().filter(|_| matches!(way, Way::Polled))?.trigger.as_ref()?.name);
    let (name, connector) =
        (event.head.event_type.as_ref().or_else(polled)?, module.spec().connector.clone()?);
    connector
        .triggers
        .get(name)
        .filter(|it| it.kind == way.kind() && !it.correlate_on.is_empty())?;
    let trigger = ListenTrigger::find(module.name(), Some(&connector), name).ok()?;
    let marker = triggers::admit(&trigger, None, event.head.payload).ok()?.map(|delivery| {
        let parts = [module.name(), name, using.unwrap_or_default(), &delivery];
        format!("trg_{}", stored::name_for(&parts.map(str::as_bytes)))
    });
    Some((Correlation::of(&trigger, &Object::deserialize(event.head.payload?).ok()?), marker))
}

fn check_match(trigger: &ListenTrigger, given: Option<&RawValue>) -> Result<Object, EventError> {
    let (name, names) = (&trigger.name, Vec::from_iter(fields(trigger).map(|it| it.0)));
    if names.is_empty() {
        return Err(EventError::NotAwaitable(format!(
            "the trigger `{name}` has no `correlate_on`, so it cannot be awaited"
        )));
    }
    let wanted = given.and_then(|it| Object::deserialize(it).ok());
    let wanted = wanted.filter(|it| it.iter().next().is_some()).ok_or_else(|| {
        EventError::BadRequest(format!(
            "`match` must be an object with at least one of `{}`",
            names.join("`, `")
        ))
    })?;
    for (key, value) in wanted.iter() {
        let checked = match fields(trigger).find(|it| it.0 == key) {
            Some((_, field)) => trigger
                .connector
                .scope(None)
                .value(&format!("match.{key}"), field, value)
                .map_err(|it| Issue::list(&it)),
            None => Err(format!(
                "`{name}` does not correlate on {}; {}",
                json::excerpt(&json::raw(key)),
                hint(key, &names)
            )),
        };
        checked.map_err(EventError::BadRequest)?;
    }
    Ok(wanted)
}

fn fields(trigger: &ListenTrigger) -> impl Iterator<Item = (&str, &Field)> {
    let output = trigger.declared.output.as_ref();
    let fields = output.and_then(|it| trigger.connector.scope(None).fields_of(it));
    trigger.declared.correlate_on.iter().filter_map(move |name| Some((&**name, fields?.get(name)?)))
}

fn canonical(of: &Type, value: &RawValue) -> Option<String> {
    match (of, value.get()) {
        (Type::Timestamp, _) => jiff::Timestamp::deserialize(value).ok().map(|it| it.to_string()),
        (Type::Int | Type::Number, text) if text.contains(['.', 'e', 'E']) => {
            text.parse::<f64>().ok().map(|it| it.to_string())
        }
        (Type::Int | Type::Number | Type::Bool, text) => Some(text.into()),
        _ => String::deserialize(value).ok(),
    }
}

fn landing_id(await_id: &str) -> String {
    format!("hit_{await_id}")
}
