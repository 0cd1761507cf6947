//! The modules and triggers that a listen names, and the `config` that goes with a trigger.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use lf_api::catalog::TriggerKind;
use lf_base::{json, suggest};
use lf_discovery::Environment;
use lf_protocol::Kind;
use lf_yaml::{Table, Value, quoted};
use serde_json::{Map, Value as Json};

use crate::connector::{Connector, Trigger, as_typed};
use crate::cron::CronSchedule;
use crate::module::ModuleSpec;
use crate::schema::{Issue, Strictness, Type};

/// The keys of a schedule's `config`, which its manifest need not declare.
const SCHEDULE_KEYS: [&str; 2] = ["cron", "timezone"];

/// One trigger of one connector.
#[derive(Clone, Debug, PartialEq)]
pub struct ListenTrigger {
    pub name: String,
    pub declared: Trigger,
    pub connector: Arc<Connector>,
    /// For a listen on a `schedule` trigger.
    pub schedule: Option<CronSchedule>,
}

impl ListenTrigger {
    /// Finds the trigger `name` in `connector`, which is the manifest of `module`.
    pub fn find(module: &str, connector: Option<&Arc<Connector>>, name: &str) -> Result<Self> {
        let connector = connector.with_context(|| {
            format!("module `{module}` has no triggers, since it names no `connector` manifest")
        })?;
        let own = name.strip_prefix(&connector.name).and_then(|rest| rest.strip_prefix('.'));
        let Some((name, declared)) = connector.triggers.get_key_value(own.unwrap_or(name)) else {
            let names = Vec::from_iter(connector.triggers.keys().map(String::as_str));
            let hint = suggest::hint(name, &names);
            bail!("module `{module}` has no trigger {}; {hint}", quoted(name));
        };
        let (name, declared, connector) = (name.clone(), declared.clone(), Arc::clone(connector));
        Ok(Self { name, declared, connector, schedule: None })
    }

    /// Checks a listen's `config` against the trigger's input, and fills in its defaults.
    pub(crate) fn configure(
        &mut self,
        given: &[(&str, Value<'_>)],
        listen: &Table<'_>,
    ) -> Option<Map<String, Json>> {
        let Trigger { input, kind, .. } = &self.declared;
        let is_schedule = *kind == TriggerKind::Schedule;
        let (mut declared, mut rest) = (Map::new(), Map::new());
        for (key, value) in given {
            let field = input.get(*key);
            if field.is_none() && is_schedule && SCHEDULE_KEYS.contains(key) {
                rest.insert((*key).into(), value.text().into());
            } else {
                let of = field.map_or(&Type::Json, |field| &field.of);
                declared.insert((*key).into(), as_typed(value, of));
            }
        }
        let checked = self.connector.scope(None).input("config", input, &json::raw(&declared));
        let checked =
            checked.map_err(|issues| issues.iter().for_each(|issue| listen.refuse(issue)));
        let mut config: Map<_, _> = serde_json::from_str(checked.ok()?.get()).ok()?;
        config.extend(rest);
        if is_schedule {
            let schedule = self.check_ticks(&config).and_then(|()| read_schedule(&config));
            self.schedule = Some(schedule.map_err(|error| listen.refuse(error)).ok()?);
        }
        Some(config)
    }

    /// The payload of a schedule's tick. Each output field takes the `config` value of the same
    /// name. A timestamp field with no such value takes the tick's time.
    pub fn tick(&self, config: &Map<String, Json>, at: Timestamp) -> Map<String, Json> {
        let output = self.declared.output.as_ref();
        let fields = output.and_then(|output| self.connector.scope(None).fields_of(output));
        let values = fields.into_iter().flatten().filter_map(|(name, field)| {
            let time = || (field.of == Type::Timestamp).then(|| at.to_string().into());
            Some((name.clone(), config.get(name).cloned().or_else(time)?))
        });
        values.collect()
    }

    fn check_ticks(&self, config: &Map<String, Json>) -> Result<()> {
        let Some(output) = &self.declared.output else { return Ok(()) };
        let tick = json::raw(&self.tick(config, Timestamp::UNIX_EPOCH));
        let checked =
            self.connector.scope(None).output("payload", output, Strictness::Valid, &tick);
        let rule = "a tick holds only timestamps and the values of `config`";
        checked.map_err(|issues| anyhow!("{rule}, so {}", Issue::list(&issues)))
    }
}

fn read_schedule(config: &Map<String, Json>) -> Result<CronSchedule> {
    let [cron, zone] = SCHEDULE_KEYS.map(|key| config.get(key));
    let cron = cron.and_then(Json::as_str);
    let cron = cron.context("`config.cron` is missing; add one such as \"0 9 * * 1\"")?;
    let zone = zone.map_or(Some(TimeZone::UTC), |name| TimeZone::get(name.as_str()?).ok());
    let zone = zone.context("`config.timezone` is not a time zone such as `Europe/London`")?;
    CronSchedule::parse(cron, zone).map_err(|error| anyhow!("`config.cron` {error}"))
}

/// The modules and variables that a listen may name.
pub(crate) struct ModuleLookup<'a> {
    pub modules: &'a [Arc<ModuleSpec>],
    /// Whether every module was read. If not, an unknown name may belong to an unreadable module.
    pub is_complete: bool,
    pub env: &'a Environment,
}

impl ModuleLookup<'_> {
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

    pub fn trigger(&self, module: &str, value: &Value<'_>) -> Option<ListenTrigger> {
        let connector = self.modules.iter().find(|spec| spec.name == module)?.connector.as_ref();
        // The module may name a manifest that could not be read, which is already reported.
        (connector.is_some() || self.is_complete).then_some(())?;
        value.parse(|name| ListenTrigger::find(module, connector, name))
    }
}
