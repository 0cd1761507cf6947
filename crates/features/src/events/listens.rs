//! Which listens are in force, whether their modules allow them, and what each selects.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use lf_api::catalog::TriggerKind;
use lf_base::suggest::hint;
use lf_call::modules::Module;
use lf_config::{Deliveries, Fire, Listen, Project};
use lf_protocol::{ListenFormat, Manifest};
use serde_json::Value;

use super::Events;

/// What the project asks of events.
#[derive(Clone)]
pub struct Plan {
    pub(super) listens: BTreeMap<String, Arc<Listen>>,
    pub(super) deliveries: Deliveries,
    /// Counts starts and reloads, at each of which subscriptions are asked for again.
    pub(super) round: u64,
}

impl Plan {
    pub(super) fn of(project: &Project) -> Self {
        Self { listens: project.listens.clone(), deliveries: project.deliveries.clone(), round: 0 }
    }
}

/// What the module's manifest has against a listen.
pub fn check_listen(listen: &Listen, manifest: &Manifest) -> Vec<String> {
    let (module, mut problems) = (&listen.module, Vec::new());
    if listen.trigger.is_some() {
        let is_unpolled = listen.comes_by(TriggerKind::Poll) && manifest.poll.is_none();
        let flaw = || format!("its trigger is polled, but module `{module}` declares no `poll`");
        return is_unpolled.then(flaw).into_iter().collect();
    }
    let offered: Vec<_> = manifest.subscribable_events.iter().map(String::as_str).collect();
    for event in listen.events.iter().flatten() {
        if !offered.is_empty() && !offered.contains(&event.as_str()) {
            problems.push(format!(
                "module `{module}` has no event `{event}`; {}",
                hint(event, &offered)
            ));
        }
    }
    if listen.every.is_some() && manifest.poll.is_none() {
        problems.push(format!("module `{module}` is not polled; remove `every`"));
    }
    if listen.using.is_some() && manifest.credentials.is_empty() {
        problems.push(format!("module `{module}` declares no credentials; remove `using`"));
    }
    let Some(keys) = &manifest.listen_config else { return problems };
    let names: Vec<_> = keys.iter().map(|it| it.key.as_str()).collect();
    for key in listen.config.keys().filter(|key| !names.contains(&key.as_str())) {
        problems.push(format!("module `{module}` takes no `config.{key}`; {}", hint(key, &names)));
    }
    for key in keys {
        let flaw = match listen.config.get(&key.key).filter(|value| !value.is_null()) {
            Some(value) => key.format.and_then(|format| check_format(format, value).err()),
            None => key.required.then(|| format!("is missing; module `{module}` requires it")),
        };
        problems.extend(flaw.map(|flaw| format!("`config.{}` {flaw}", key.key)));
    }
    problems
}

fn check_format(format: ListenFormat, value: &Value) -> Result<(), String> {
    let text = || value.as_str().ok_or("must be text");
    match format {
        ListenFormat::Cron => (text()?.parse::<croner::Cron>().map(drop))
            .map_err(|error| format!("is not a cron expression such as `0 9 * * 1`: {error}")),
        ListenFormat::Timezone => (jiff::tz::TimeZone::get(text()?).map(drop))
            .map_err(|_| "is not a time zone such as `Europe/London`".into()),
        ListenFormat::Fields | ListenFormat::Strings => {
            let is_list = value.as_array().is_some_and(|list| list.iter().all(Value::is_string));
            is_list.then_some(()).ok_or_else(|| "must be a list of text".into())
        }
        _ => Err("has a format that this lf cannot check".into()),
    }
}

/// The event types that a listen names, by itself or by its module's default.
pub fn chosen<'a>(listen: &'a Listen, manifest: &'a Manifest) -> Option<&'a [String]> {
    listen.events.as_deref().or(manifest.default_subscribed_events.as_deref())
}

pub fn selects(listen: &Listen, manifest: &Manifest, event_type: Option<&str>) -> bool {
    let subscribable = Some(&*manifest.subscribable_events).filter(|all| !all.is_empty());
    let selection = chosen(listen, manifest).or(subscribable);
    selection.is_none_or(|types| types.iter().any(|it| Some(it.as_str()) == event_type))
}

impl Events {
    /// The plan that a reload falls back on.
    pub fn current_plan(&self) -> Arc<Plan> {
        self.plan()
    }

    /// Puts the project's listens in force, as far as the manifests now known allow. For a listen
    /// that they refuse, the one in `standing` stays. Says what was refused.
    pub fn adopt(&self, project: &Project, standing: &Plan) -> Vec<String> {
        let (mut plan, mut refusals) =
            (Plan { round: standing.round, ..Plan::of(project) }, Vec::new());
        for (name, listen) in &project.listens {
            let problems = self.problems(listen);
            if !problems.is_empty() {
                refusals.extend(problems);
                plan.listens.remove(name);
                plan.listens
                    .extend(standing.listens.get(name).map(|old| (name.clone(), old.clone())));
            }
        }
        self.plan.send_replace(plan.into());
        refusals
    }

    /// Starts each lazy module whose manifest a listen needs, and has never been read.
    pub async fn load_manifests(&self) {
        let plan = self.plan();
        let modules = plan.listens.values().filter_map(|it| self.supervisor.module(&it.module));
        let unknown: Vec<_> = modules.filter(|module| module.manifest().is_none()).collect();
        join_all(unknown.iter().map(|module| module.ready())).await;
    }

    /// The listens on `module` that its manifest allows, and whose connections are not known to be unfit.
    pub(super) fn listens_on(&self, module: &Module, manifest: &Manifest) -> Vec<Arc<Listen>> {
        let is_on = |listen: &&Arc<Listen>| {
            listen.module == module.name()
                && check_listen(listen, manifest).is_empty()
                && self.activations.refusal(listen).is_none()
        };
        self.plan.borrow().listens.values().filter(is_on).cloned().collect()
    }

    /// All that keeps a listen from working, as far as is known.
    pub(super) fn problems(&self, listen: &Listen) -> Vec<String> {
        let manifest = self.manifest(&listen.module);
        let mut problems = manifest.map(|it| check_listen(listen, &it)).unwrap_or_default();
        problems.extend(listen.fire.as_ref().and_then(|fire| self.check_fire(fire).err()));
        let placed = |message| listen.problem(message).to_string();
        problems.into_iter().map(placed).collect()
    }

    pub(super) fn check_fire(&self, fire: &Fire) -> Result<(), String> {
        let Fire::Plugin { module, plugin } = fire else {
            return fire.signing_key().map(drop).map_err(|error| error.to_string());
        };
        self.manifest(module).map_or(Ok(()), |it| check_plugin(module, plugin, &it))
    }

    pub(super) fn manifest(&self, module: &str) -> Option<Arc<Manifest>> {
        self.supervisor.module(module)?.manifest()
    }
}

/// Refuses a plugin that `module` has by neither its registered nor its camel-case name.
pub fn check_plugin(module: &str, plugin: &str, manifest: &Manifest) -> Result<(), String> {
    let plugins = || manifest.plugins.iter().flat_map(|package| &package.plugins);
    if plugins().any(|it| it.name == plugin || it.camel_name() == plugin) {
        return Ok(());
    }
    let names = Vec::from_iter(plugins().map(|it| it.name.as_str()));
    Err(format!("`{module}` has no plugin `{plugin}`; {}", hint(plugin, &names)))
}
