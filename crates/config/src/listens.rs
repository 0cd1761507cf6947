//! `listens:`, which says whose events the application wants and how it gets them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lf_api::catalog::TriggerKind;
use lf_base::suggest;
use lf_protocol::Kind;
use lf_yaml::{Problem, Value, quoted};
use serde_json::{Map, Value as Json};

use super::fire::Fire;
use super::module::ModuleSpec;
use super::supervision::number;
use super::timeouts::above_zero;
use super::trigger::ListenTrigger;

const LONGEST_NAME: usize = 100;
const DEFAULT_CONCURRENCY: u64 = 8;
const MAX_CONCURRENCY: u64 = 256;

/// An application's interest in one module's events.
#[derive(Clone, Debug)]
pub struct Listen {
    /// Safe as a segment of a URL.
    pub name: String,
    /// One of the project's modules.
    pub module: String,
    /// The connection that its polls and subscription act as.
    pub using: Option<String>,
    /// The event types that it takes, each once. Never empty.
    pub events: Option<Vec<String>>,
    /// The connector's trigger that it takes. Its name is then the only one in `events`.
    pub trigger: Option<ListenTrigger>,
    /// What the module's `listenConfig`, or the trigger's input, asks for.
    pub config: Map<String, Json>,
    /// The time between polls. Never zero.
    pub every: Option<Duration>,
    /// Where its receipts go, unless the application claims them.
    pub fire: Option<Fire>,
    /// How many are fired at once.
    pub concurrency: usize,
    /// Where it is written, for problems that are found later.
    pub place: Problem,
}

/// A listen that has only moved within its file is the same listen.
impl PartialEq for Listen {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            name,
            module,
            using,
            events,
            trigger,
            config,
            every,
            fire,
            concurrency,
            place: _,
        } = self;
        (name, module, using, events) == (&other.name, &other.module, &other.using, &other.events)
            && (config, every, fire) == (&other.config, &other.every, &other.fire)
            && (trigger, concurrency) == (&other.trigger, &other.concurrency)
    }
}

/// The modules that a listen may name.
pub(super) struct Known<'a> {
    pub modules: &'a [Arc<ModuleSpec>],
    /// If not, a module that seems to be missing may be one that could not be read.
    pub is_complete: bool,
}

impl Known<'_> {
    pub fn module(&self, value: &Value<'_>) -> Option<String> {
        let name = value.text()?;
        value.check(match self.modules.iter().find(|spec| spec.name == name) {
            Some(spec) if spec.kind == Some(Kind::Core) => {
                Err(format!("`{name}` is a core module, which has no events or plugins"))
            }
            None if self.is_complete => {
                let names: Vec<_> = self.modules.iter().map(|spec| spec.name.as_str()).collect();
                Err(format!("no module is named {}; {}", quoted(name), suggest::hint(name, &names)))
            }
            _ => Ok(name.to_owned()),
        })
    }

    fn trigger(&self, module: &str, value: &Value<'_>) -> Option<ListenTrigger> {
        let connector = self.modules.iter().find(|spec| spec.name == module)?.connector.as_ref();
        // Its manifest may be one that could not be read.
        (connector.is_some() || self.is_complete).then_some(())?;
        value.parse(|name| ListenTrigger::find(module, connector, name))
    }
}

pub(super) fn read(value: &Value<'_>, known: &Known<'_>) -> BTreeMap<String, Arc<Listen>> {
    let entries = value.entries().unwrap_or_default();
    let listens = entries.iter().filter_map(|(name, value)| Listen::read(name, value, known));
    listens.map(|listen| (listen.name.clone(), Arc::new(listen))).collect()
}

impl Listen {
    /// Whether its events can come as those of a trigger of this kind do.
    pub fn comes_by(&self, kind: TriggerKind) -> bool {
        self.trigger.as_ref().map_or(kind != TriggerKind::Schedule, |it| it.declared.kind == kind)
    }

    /// A problem located at this listen.
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { message: message.into(), ..self.place.clone() }
    }

    fn read(name: &str, value: &Value<'_>, known: &Known<'_>) -> Option<Self> {
        let name = value.check(plain_name(name));
        let mut table = value.table()?;
        let module = table.require("module", "the name of the module whose events it takes");
        let module = module.and_then(|it| known.module(&it));
        let using = table.take("using").and_then(|it| it.parse(filled));
        let (events, trigger) = match (table.take("events"), table.take("trigger")) {
            (Some(events), Some(_)) => {
                (events.check(Err("conflicts with `trigger`; keep one")), None)
            }
            (given, trigger) => (given.and_then(|it| events(&it)), trigger),
        };
        let mut trigger =
            module.as_ref().zip(trigger).and_then(|(module, it)| known.trigger(module, &it));
        let config = table.take("config").and_then(|it| it.entries()).unwrap_or_default();
        let config = match &mut trigger {
            Some(trigger) => trigger.configure(&config, &table),
            None => Some(config.iter().map(|(key, it)| ((*key).to_owned(), it.json())).collect()),
        };
        let every = table.take("every").and_then(|it| match &trigger {
            Some(trigger) if trigger.declared.kind != TriggerKind::Poll => {
                it.check(Err("applies only to a trigger of `kind: poll`; remove it"))
            }
            _ => it.parse(above_zero),
        });
        let fire = table.take("fire");
        let concurrency = table.take("concurrency").and_then(|it| match fire {
            Some(_) => it.parse(|text| number(text, 1, MAX_CONCURRENCY)),
            None => it.check(Err("applies only to a listen with `fire`; remove it")),
        });
        let fire = fire.and_then(|it| Fire::read(&it, known));
        table.finish();
        Some(Self {
            name: name?,
            module: module?,
            using,
            events: trigger.as_ref().map(|it| vec![it.name.clone()]).or(events),
            trigger,
            config: config?,
            every,
            fire,
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY) as usize,
            place: value.problem(""),
        })
    }
}

fn plain_name(name: &str) -> Result<String, String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_plain && (1..=LONGEST_NAME).contains(&name.len()) {
        return Ok(name.to_owned());
    }
    Err(format!(
        "a listen's name goes in URLs; use up to {LONGEST_NAME} letters, digits, `_` and `-`"
    ))
}

pub(super) fn filled(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("is empty; give it a value") } else { Ok(text.to_owned()) }
}

fn events(value: &Value<'_>) -> Option<Vec<String>> {
    let items = value.items();
    if items.is_empty() {
        value.refuse("selects nothing; name some events, or leave it out for the module's default");
    }
    let mut events = Vec::new();
    for event in items.iter().filter_map(|it| it.parse(filled)) {
        if !events.contains(&event) {
            events.push(event);
        }
    }
    Some(events).filter(|events| !events.is_empty())
}
