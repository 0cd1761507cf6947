//! A listen's `trigger`, and the `config` that goes with it.

use std::sync::Arc;

use anyhow::{Context, bail};
use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use lf_api::catalog::TriggerKind;
use lf_base::json;
use lf_yaml::{Table, Value};
use serde_json::{Map, Value as Json};

use super::connector::{Connector, Trigger, as_typed};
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

#[derive(Clone, Debug, PartialEq)]
pub struct CronSchedule {
    cron: Cron,
    zone: TimeZone,
}

impl ListenTrigger {
    /// `connector` is that of the module named `module`.
    pub fn find(
        module: &str,
        connector: Option<&Arc<Connector>>,
        name: &str,
    ) -> anyhow::Result<Self> {
        let connector = connector.with_context(|| {
            format!("module `{module}` has no triggers, since it names no `connector` manifest")
        })?;
        let own = name.strip_prefix(&connector.name).and_then(|it| it.strip_prefix('.'));
        let Some((name, declared)) = connector.triggers.get_key_value(own.unwrap_or(name)) else {
            let names = Vec::from_iter(connector.triggers.keys().map(String::as_str));
            let hint = lf_base::suggest::hint(name, &names);
            let name = lf_yaml::quoted(name);
            bail!("module `{module}` has no trigger {name}; {hint}");
        };
        let (name, declared, connector) = (name.clone(), declared.clone(), Arc::clone(connector));
        Ok(Self { name, declared, connector, schedule: None })
    }

    /// Holds a listen's `config` to the trigger's input, and gives it with its defaults.
    pub(super) fn configure(
        &mut self,
        given: &[(&str, Value<'_>)],
        listen: &Table<'_>,
    ) -> Option<Map<String, Json>> {
        let Trigger { input, kind, .. } = &self.declared;
        let is_schedule = *kind == TriggerKind::Schedule;
        let (mut declared, mut rest) = (Map::new(), Map::new());
        for (key, value) in given {
            match input.get(*key) {
                None if is_schedule && SCHEDULE_KEYS.contains(key) => {
                    rest.insert((*key).into(), value.text().into())
                }
                field => declared
                    .insert((*key).into(), as_typed(value, field.map_or(&Type::Json, |it| &it.of))),
            };
        }
        let checked = self.connector.scope(None).input("config", input, &json::raw(&declared));
        let checked = checked.map_err(|issues| issues.iter().for_each(|it| listen.refuse(it)));
        let mut config: Map<_, _> = serde_json::from_str(checked.ok()?.get()).ok()?;
        config.extend(rest);
        if is_schedule {
            let schedule = self.check_ticks(&config).and_then(|()| CronSchedule::read(&config));
            self.schedule = Some(schedule.map_err(|why| listen.refuse(why)).ok()?);
        }
        Some(config)
    }

    /// The payload of a schedule's tick: each field of the output is the setting of its name, or
    /// the tick's time if it is a timestamp.
    pub fn tick(&self, config: &Map<String, Json>, at: Timestamp) -> Map<String, Json> {
        let output = self.declared.output.as_ref();
        let fields = output.and_then(|it| self.connector.scope(None).fields_of(it));
        let values = fields.into_iter().flatten().filter_map(|(name, field)| {
            let time = || (field.of == Type::Timestamp).then(|| at.to_string().into());
            Some((name.clone(), config.get(name).cloned().or_else(time)?))
        });
        values.collect()
    }

    fn check_ticks(&self, config: &Map<String, Json>) -> Result<(), String> {
        let Some(output) = &self.declared.output else { return Ok(()) };
        let tick = json::raw(&self.tick(config, Timestamp::UNIX_EPOCH));
        let checked =
            self.connector.scope(None).output("payload", output, Strictness::Valid, &tick);
        checked.map_err(|issues| {
            format!(
                "a tick holds only timestamps and the values of `config`, so {}",
                Issue::list(&issues)
            )
        })
    }
}

impl CronSchedule {
    fn read(config: &Map<String, Json>) -> Result<Self, String> {
        let [cron, zone] = SCHEDULE_KEYS.map(|key| config.get(key));
        let cron = cron
            .and_then(Json::as_str)
            .ok_or("`config.cron` is missing; add one such as \"0 9 * * 1\"")?;
        let cron = cron.parse().map_err(|why| {
            format!("`config.cron` is not a cron expression such as `0 9 * * 1`: {why}")
        })?;
        let zone = zone.map_or(Some(TimeZone::UTC), |it| TimeZone::get(it.as_str()?).ok());
        Ok(Self {
            cron,
            zone: zone.ok_or("`config.timezone` is not a time zone such as `Europe/London`")?,
        })
    }

    /// The first tick after `time`, if there ever is one.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron.find_next_occurrence(&self.second_of(time)?, false).ok().map(|it| it.timestamp())
    }

    /// The last tick that is not after `time`.
    pub fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron
            .find_previous_occurrence(&self.second_of(time)?, true)
            .ok()
            .map(|it| it.timestamp())
    }

    fn second_of(&self, time: Timestamp) -> Option<jiff::ZonedDateTime> {
        Some(Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}
