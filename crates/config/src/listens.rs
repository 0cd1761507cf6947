//! `listens:` and `deliveries:`: whose events the application wants, and how it gets them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use jiff::Timestamp;
use lf_api::catalog::TriggerKind;
use lf_api::listens::ListenRequest;
use lf_yaml::{Document, Problem, Problems, Report, Table, Value, quoted};
use serde_json::{Map, Value as Json};

use crate::fire::Fire;
use crate::scalars::{non_empty, number, positive_duration};
use crate::trigger::{ListenTrigger, ModuleLookup};

const MAX_NAME_LEN: usize = 100;
const EDGE_KEYS: [&str; 4] = ["recordType", "scope", "filter", "where"];
const DEFAULT_CONCURRENCY: u64 = 8;
const MAX_CONCURRENCY: u64 = 256;
const DAY: Duration = Duration::from_secs(86_400);
const MAX_RETAIN_DAYS: f64 = 3650.0;
/// The default delays, in seconds. Together they come to about a day.
const RETRY_AFTER: [u64; 10] = [2, 10, 30, 120, 600, 1_800, 3_600, 10_800, 21_600, 43_200];

/// An application's interest in one module's events, or in the arrivals on one of its edges.
#[derive(Clone, Debug, PartialEq)]
pub struct Listen {
    /// Safe as a segment of a URL.
    pub name: String,
    pub module: String,
    /// The connection that its polls and subscription act as.
    pub using: Option<String>,
    /// The event types to receive, without duplicates. Never empty.
    pub events: Option<Vec<String>>,
    /// The connector trigger to receive. Its name is then the only item of `events`.
    pub trigger: Option<ListenTrigger>,
    /// The edge whose arrivals it receives, in place of events.
    pub edge: Option<ListenEdge>,
    /// What the module's `listenConfig`, or the trigger's input, asks for.
    pub config: Map<String, Json>,
    /// The time between polls. Never zero.
    pub every: Option<Duration>,
    /// Where receipts are sent. Without it, the application claims them.
    pub fire: Option<Fire>,
    /// How many receipts are fired at once.
    pub concurrency: usize,
    /// The group whose receipts it shares.
    pub group: Option<String>,
    /// When an application created it. A listen of `lf.yaml` has no such time.
    pub created_at: Option<Timestamp>,
    place: Place,
}

/// The edge that a listen names, and which of its arrivals the listen wants.
#[derive(Clone, Debug, PartialEq)]
pub struct ListenEdge {
    pub name: String,
    /// The landings' type, where several types have an edge of that name.
    pub record_type: Option<String>,
    /// The id of the record whose edge it is.
    pub scope: Option<String>,
    /// For the module to apply.
    pub filter: Option<Json>,
    /// `where`: the fields that a landing must have, and their values.
    pub conditions: Map<String, Json>,
}

impl ListenEdge {
    fn read(table: &mut Table<'_>) -> Option<Self> {
        let edge = table.take("edge");
        let (misplaced, problem) = match edge {
            Some(_) => (&["events", "trigger", "config"][..], "conflicts with `edge`; keep one"),
            None => (&EDGE_KEYS[..], "applies only to a listen with `edge`; name the edge"),
        };
        misplaced.iter().filter_map(|key| table.take(key)).for_each(|value| value.refuse(problem));
        let edge = edge?.parse(non_empty);
        let record_type = table.parse("recordType", non_empty);
        let scope = table.parse("scope", non_empty);
        let filter = table.take("filter").map(|value| value.untyped_json());
        let conditions = untyped(&table.read("where", Value::entries).unwrap_or_default());
        Some(Self { name: edge?, record_type, scope, filter, conditions })
    }
}

fn untyped(entries: &[(&str, Value<'_>)]) -> Map<String, Json> {
    entries.iter().map(|(key, value)| ((*key).into(), value.untyped_json())).collect()
}

/// A listen's location in `lf.yaml`, for problems that are found later.
#[derive(Clone, Debug)]
struct Place(Problem);

/// A listen that has only moved within its file is the same listen.
impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

pub(crate) fn read(value: &Value<'_>, lookup: &ModuleLookup<'_>) -> BTreeMap<String, Arc<Listen>> {
    let entries = value.entries().unwrap_or_default();
    let listens = entries.iter().filter_map(|(name, value)| Listen::read(name, value, lookup));
    listens.map(|listen| (listen.name.clone(), Arc::new(listen))).collect()
}

pub(crate) fn read_groups(
    value: &Value<'_>,
    listens: &BTreeMap<String, Arc<Listen>>,
) -> BTreeSet<String> {
    BTreeSet::from_iter(value.parse_items(|name| {
        ensure!(!listens.contains_key(name), "a listen is named `{name}` too; rename one");
        plain_name(name)
    }))
}

impl Listen {
    pub(crate) fn of_request(
        name: &str,
        request: &ListenRequest,
        created_at: Timestamp,
        file: &Path,
        lookup: &ModuleLookup<'_>,
    ) -> Result<Self, Problems> {
        let keys = ListenRequest { name: None, group: None, ..request.clone() };
        let (keys, report) = (serde_json::json!(keys), Report::default());
        let listen = Self::read(name, &Document::of_json(file, &keys, &report).root(), lookup);
        let (problems, _) = report.finish(file);
        let listen = listen.filter(|_| problems.is_empty()).ok_or(problems)?;
        Ok(Self { group: request.group.clone(), created_at: Some(created_at), ..listen })
    }

    pub fn is_created(&self) -> bool {
        self.created_at.is_some()
    }

    /// The name under which its receipts are claimed: its group's, or else its own.
    pub fn receipts_name(&self) -> &str {
        self.group.as_ref().unwrap_or(&self.name)
    }

    /// Whether the listen can receive events from a trigger of this kind.
    pub fn comes_by(&self, kind: TriggerKind) -> bool {
        let own = self.trigger.as_ref().map(|trigger| trigger.declared.kind);
        self.edge.is_none() && own.map_or(kind != TriggerKind::Schedule, |own| own == kind)
    }

    /// A problem located at this listen.
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { message: message.into(), ..self.place.0.clone() }
    }

    fn read(name: &str, value: &Value<'_>, lookup: &ModuleLookup<'_>) -> Option<Self> {
        let name = value.check(plain_name(name));
        let mut table = value.table()?;
        let module = table.require("module", "the name of the module whose events it takes");
        let module = module.and_then(|value| lookup.module(&value));
        let using = table.parse("using", non_empty);
        let (events, trigger) = match (table.take("events"), table.take("trigger")) {
            (Some(both), Some(_)) => (both.check(Err("conflicts with `trigger`; keep one")), None),
            (given, trigger) => (given.and_then(|value| events(&value)), trigger),
        };
        let mut trigger =
            module.as_ref().zip(trigger).and_then(|(module, value)| lookup.trigger(module, &value));
        let config = table.read("config", Value::entries).unwrap_or_default();
        let config = match &mut trigger {
            Some(trigger) => trigger.configure(&config, &table),
            None => Some(untyped(&config)),
        };
        let edge = ListenEdge::read(&mut table);
        let every = table.read("every", |value| match &trigger {
            Some(trigger) if trigger.declared.kind != TriggerKind::Poll => {
                value.check(Err("applies only to a trigger of `kind: poll`; remove it"))
            }
            _ => value.parse(positive_duration),
        });
        let fire = table.take("fire");
        let concurrency = table.read("concurrency", |value| match fire {
            Some(_) => value.parse(|text| number(text, 1, MAX_CONCURRENCY)),
            None => value.check(Err("applies only to a listen with `fire`; remove it")),
        });
        let fire = fire.and_then(|value| Fire::read(&value, lookup));
        table.finish();
        Some(Self {
            name: name?,
            module: module?,
            using,
            events: trigger.as_ref().map(|trigger| vec![trigger.name.clone()]).or(events),
            trigger,
            edge,
            config: config?,
            every,
            fire,
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY) as usize,
            group: None,
            created_at: None,
            place: Place(value.problem("")),
        })
    }
}

fn plain_name(name: &str) -> Result<String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    ensure!(
        is_plain && (1..=MAX_NAME_LEN).contains(&name.len()),
        "a listen's name goes in URLs; use up to {MAX_NAME_LEN} letters, digits, `_` and `-`"
    );
    Ok(name.to_owned())
}

fn events(value: &Value<'_>) -> Option<Vec<String>> {
    if value.items().is_empty() {
        value.refuse("selects nothing; name some events, or leave it out for the module's default");
    }
    let events = Vec::from_iter(IndexSet::<_>::from_iter(value.parse_items(non_empty)));
    Some(events).filter(|events| !events.is_empty())
}

/// `deliveries:`, which bounds what the store keeps and paces the retries of all listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deliveries {
    /// How long settled receipts and idempotency keys stay.
    pub retain: Duration,
    /// The most pending and dead receipts of each listen, and the most awaits of each module.
    pub max_waiting: u64,
    /// The delay after each failed delivery. A receipt that fails after the last delay is dead.
    pub retry_after: Vec<Duration>,
}

impl Default for Deliveries {
    fn default() -> Self {
        let retry_after = RETRY_AFTER.map(Duration::from_secs).into();
        Self { retain: 14 * DAY, max_waiting: 5_000_000, retry_after }
    }
}

impl Deliveries {
    pub(crate) fn read(table: &mut Table<'_>) -> Option<Self> {
        let defaults = Self::default();
        let retain = table.parse("retainDays", days);
        let max_waiting = table.parse("maxWaiting", |text| number(text, 1, u32::MAX.into()));
        let retry_after = table.take("retryAfter").map(|list| list.parse_items(positive_duration));
        Some(Self {
            retain: retain.unwrap_or(defaults.retain),
            max_waiting: max_waiting.unwrap_or(defaults.max_waiting),
            retry_after: retry_after.unwrap_or(defaults.retry_after),
        })
    }
}

fn days(text: &str) -> Result<Duration> {
    let days = text.parse::<f64>().ok().filter(|days| (0.0..=MAX_RETAIN_DAYS).contains(days));
    let expected = format!("a number of days from 0 to {MAX_RETAIN_DAYS}, such as 14 or 0.5");
    let days = days.with_context(|| format!("expected {expected}, found {}", quoted(text)))?;
    Ok(DAY.mul_f64(days.abs()))
}

/// `pollEvery` or `resendWindow`: a duration for each module or connection that it names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides(BTreeMap<String, Duration>);

impl Overrides {
    pub(crate) fn read(value: &Value<'_>) -> Option<Self> {
        let entries = value.entries()?;
        let read = |(name, value): &(&str, Value<'_>)| {
            Some(((*name).to_owned(), value.parse(positive_duration)?))
        };
        Some(Self(entries.iter().filter_map(read).collect()))
    }

    /// A connection's duration comes before its module's.
    pub fn get(&self, module: &str, using: Option<&str>) -> Option<Duration> {
        using.into_iter().chain([module]).find_map(|name| self.0.get(name).copied())
    }
}
