//! Whether a module's manifest allows a listen, and which events the listen selects. Free of I/O.

use anyhow::{Context, anyhow, bail, ensure};
use lf_api::catalog::TriggerKind;
use lf_base::suggest::hint;
use lf_config::{CronSchedule, Listen};
use lf_protocol::{ListenFormat, Manifest};
use serde_json::Value;

/// Returns a message for each way in which the listen disagrees with its module's manifest.
pub fn check_listen(listen: &Listen, manifest: &Manifest) -> Vec<String> {
    let module = &listen.module;
    let mut problems = Vec::new();
    if listen.trigger.is_some() {
        let is_unpolled = listen.comes_by(TriggerKind::Poll) && manifest.poll.is_none();
        let problem = || format!("its trigger is polled, but module `{module}` declares no `poll`");
        return Vec::from_iter(is_unpolled.then(problem));
    }
    let offered: Vec<_> = manifest.subscribable_events.iter().map(String::as_str).collect();
    for event in listen.events.iter().flatten() {
        if !offered.is_empty() && !offered.contains(&event.as_str()) {
            let hint = hint(event, &offered);
            problems.push(format!("module `{module}` has no event `{event}`; {hint}"));
        }
    }
    // Only the catalog says whether an edge is polled.
    if listen.every.is_some() && manifest.poll.is_none() && listen.edge.is_none() {
        problems.push(format!("module `{module}` is not polled; remove `every`"));
    }
    if listen.using.is_some() && manifest.credentials.is_empty() {
        problems.push(format!("module `{module}` declares no credentials; remove `using`"));
    }
    let (Some(options), None) = (&manifest.listen_config, &listen.edge) else { return problems };
    let keys: Vec<_> = options.iter().map(|option| option.key.as_str()).collect();
    for key in listen.config.keys().filter(|key| !keys.contains(&key.as_str())) {
        problems.push(format!("module `{module}` takes no `config.{key}`; {}", hint(key, &keys)));
    }
    for option in options {
        let error = match listen.config.get(&option.key).filter(|value| !value.is_null()) {
            Some(value) => option.format.and_then(|format| check_format(format, value).err()),
            None => option.required.then(|| anyhow!("is missing; module `{module}` requires it")),
        };
        problems.extend(error.map(|error| format!("`config.{}` {error}", option.key)));
    }
    problems
}

fn check_format(format: ListenFormat, value: &Value) -> anyhow::Result<()> {
    let text = || value.as_str().context("must be text");
    match format {
        ListenFormat::Cron => drop(CronSchedule::parse(text()?, jiff::tz::TimeZone::UTC)?),
        ListenFormat::Timezone => {
            let is_zone = jiff::tz::TimeZone::get(text()?).is_ok();
            ensure!(is_zone, "is not a time zone such as `Europe/London`");
        }
        ListenFormat::Fields | ListenFormat::Strings => {
            let is_list = value.as_array().is_some_and(|list| list.iter().all(Value::is_string));
            ensure!(is_list, "must be a list of text");
        }
        _ => bail!("has a format that this lf cannot check"),
    }
    Ok(())
}

/// Checks that `module` has the plugin, by either its registered or its camel-case name.
pub fn check_plugin(module: &str, name: &str, manifest: &Manifest) -> anyhow::Result<()> {
    let plugins = || manifest.plugins.iter().flat_map(|package| &package.plugins);
    if plugins().any(|plugin| plugin.name == name || plugin.camel_name() == name) {
        return Ok(());
    }
    let names = Vec::from_iter(plugins().map(|plugin| plugin.name.as_str()));
    bail!("`{module}` has no plugin `{name}`; {}", hint(name, &names))
}

/// The event types that a listen names, or else its module's default types.
pub fn chosen_events<'a>(listen: &'a Listen, manifest: &'a Manifest) -> Option<&'a [String]> {
    listen.events.as_deref().or(manifest.default_subscribed_events.as_deref())
}

pub fn selects(listen: &Listen, manifest: &Manifest, event_type: Option<&str>) -> bool {
    let subscribable = Some(&*manifest.subscribable_events).filter(|all| !all.is_empty());
    let selection = chosen_events(listen, manifest).or(subscribable);
    selection.is_none_or(|types| types.iter().any(|name| Some(name.as_str()) == event_type))
}
