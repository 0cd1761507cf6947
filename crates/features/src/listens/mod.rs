//! The listens that are in force, and the batches of events that arrive for them.

mod feed;
mod interests;
mod manifest;
mod triggers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use feed::Feeds;
pub(crate) use feed::{Feed, Transport};
use futures_util::future::join_all;
use interests::Interests;
pub(crate) use interests::Need;
use lf_api::catalog::TriggerKind;
use lf_api::push::Event;
use lf_api::status::{Delivery, ListenStatus};
use lf_base::suggest::hint;
use lf_call::modules::{Module, Supervisor};
use lf_config::{Deliveries, Fire, Listen, Overrides, Project};
use lf_protocol::Manifest;
pub use manifest::{check_listen, check_plugin};
pub(crate) use manifest::{chosen_events, selects};
use tokio::sync::watch;
use triggers::Activations;
pub(crate) use triggers::check_payload;

use crate::connectors::{Connected, Connectors};
use crate::error::{EventError, Result};

const DEFAULT_RESEND_WINDOW: Duration = Duration::from_secs(3600);
const MIN_RESEND_WINDOW: Duration = Duration::from_secs(1);

/// The part of a project that concerns events.
pub struct Plan {
    pub(crate) listens: BTreeMap<String, Arc<Listen>>,
    pub(crate) deliveries: Deliveries,
    pub(crate) poll_every: Overrides,
    resend_window: Overrides,
}

impl Plan {
    fn of(project: &Project) -> Self {
        Self {
            listens: project.listens.clone(),
            deliveries: project.deliveries.clone(),
            poll_every: project.poll_every.clone(),
            resend_window: project.resend_window.clone(),
        }
    }

    /// The message for an unknown listen, with up to `max_length` bytes of its name.
    pub(crate) fn no_such_listen(&self, name: &str, max_length: usize) -> String {
        let names = Vec::from_iter(self.listens.keys().map(String::as_str));
        let name = &name[..name.floor_char_boundary(max_length)];
        format!("there is no listen `{name}`; {}", hint(name, &names))
    }
}

pub struct Listens {
    plan: watch::Sender<Arc<Plan>>,
    supervisor: Arc<Supervisor>,
    pub(crate) activations: Activations,
    pub(crate) interests: Interests,
    pub(crate) feeds: Feeds,
}

impl Listens {
    pub(crate) fn new(
        project: &Project,
        supervisor: Arc<Supervisor>,
        connectors: Arc<Connectors>,
    ) -> Self {
        let plan = watch::Sender::new(Plan::of(project).into());
        Self {
            plan,
            supervisor,
            activations: Activations::new(connectors),
            interests: Interests::default(),
            feeds: Feeds::default(),
        }
    }

    pub fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.plan.borrow())
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<Plan>> {
        self.plan.subscribe()
    }

    /// Puts the project's listens in force, and returns the problems of those that the known
    /// manifests refuse, or that are in `refused`. A refused listen stays as it is in `previous`.
    pub(crate) fn adopt(
        &self,
        project: &Project,
        previous: &Plan,
        refused: &BTreeMap<String, String>,
    ) -> Vec<String> {
        let mut plan = Plan::of(project);
        let mut refusals = Vec::new();
        for (name, listen) in &project.listens {
            let mut problems = self.problems(listen);
            problems.extend(refused.get(name).map(|why| listen.problem(why).to_string()));
            match previous.listens.get(name) {
                _ if problems.is_empty() => continue,
                Some(old) => plan.listens.insert(name.clone(), Arc::clone(old)),
                None => plan.listens.remove(name),
            };
            refusals.extend(problems);
        }
        self.plan.send_replace(plan.into());
        refusals
    }

    /// Starts each lazy module that has a listen and whose manifest has never been read.
    pub async fn load_manifests(&self) {
        let module = |listen: &Arc<Listen>| self.supervisor.module(&listen.module);
        let mut unknown = Vec::from_iter(self.plan().listens.values().filter_map(module));
        unknown.retain(|module| module.manifest().is_none());
        join_all(unknown.iter().map(|module| module.ready())).await;
    }

    /// Refuses a write on behalf of a listen that is not in force.
    pub fn check_writer(&self, listen: &str) -> Result<()> {
        let plan = self.plan();
        if plan.listens.contains_key(listen) {
            return Ok(());
        }
        Err(EventError::BadRequest(format!("listen: {}", plan.no_such_listen(listen, 200))))
    }

    /// The status of each listen, without counts of receipts.
    pub fn statuses(&self) -> Vec<ListenStatus> {
        let status = |listen: &Arc<Listen>| ListenStatus {
            name: listen.name.clone(),
            module: Some(listen.module.clone()),
            delivery: match listen.fire {
                None => Delivery::Pull,
                Some(Fire::Url { .. }) => Delivery::Url,
                Some(Fire::Plugin { .. }) => Delivery::Plugin,
            },
            pending: 0,
            dead: 0,
            error: Some(self.problems(listen).join("\n"))
                .filter(|problems| !problems.is_empty())
                .or_else(|| self.activations.refusal(listen))
                .or_else(|| self.feeds.error(listen)),
        };
        self.plan().listens.values().map(status).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<Listen>> {
        self.plan.borrow().listens.get(name).cloned()
    }

    /// The connection that a listen acts as. `None` leaves the choice to each call.
    pub(crate) fn connection_of(&self, listen: &Listen) -> Option<String> {
        listen.using.clone().or_else(|| self.interests.pinned(&listen.module))
    }

    /// Whether one of the module's listens or pending awaits has this `using`.
    pub(crate) fn names_connection(&self, module: &Module, name: &str) -> bool {
        let is_named = |using: &Option<String>| using.as_deref() == Some(name);
        self.all_on(module).iter().any(|listen| is_named(&listen.using))
            || self.interests.needs(module.name()).iter().any(|need| is_named(&need.using))
            || self
                .feeds_on(module, Transport::Subscription)
                .iter()
                .any(|feed| is_named(&feed.using))
    }

    /// The feeds of the module's listens that are asked for in this way.
    pub(crate) fn feeds_on(&self, module: &Module, transport: Transport) -> Vec<Feed> {
        let feeds = self.all_on(module).into_iter().filter_map(|listen| self.feeds.get(&listen));
        feeds.filter_map(|(feed, own)| (own == transport).then_some(feed)).collect()
    }

    /// Whether `feed` may be that of a listen whose feed could not be found. It must not be ended.
    pub(crate) fn may_need(&self, module: &Module, feed: &Feed) -> bool {
        let listens = self.all_on(module);
        listens.iter().any(|listen| feed.may_serve(listen) && self.feeds.get(listen).is_none())
    }

    /// For how long an arrival of this connection counts as a repeat, and is kept for awaits.
    pub(crate) fn resend_window(&self, module: &Module, using: Option<&str>) -> Duration {
        let chosen = self.plan().resend_window.get(module.name(), using);
        let window = chosen.or_else(|| module.manifest()?.resend_window());
        window.unwrap_or(DEFAULT_RESEND_WINDOW).max(MIN_RESEND_WINDOW)
    }

    /// Checks the connection and config of a listen that has a trigger.
    pub(crate) async fn activate(
        &self,
        module: &Module,
        listen: &Listen,
    ) -> Result<Option<Connected>> {
        self.activations.activate(module, listen, self.connection_of(listen).as_deref()).await
    }

    /// All of a module's listens, whether or not they can work.
    pub(crate) fn all_on(&self, module: &Module) -> Vec<Arc<Listen>> {
        let plan = self.plan();
        plan.listens.values().filter(|listen| listen.module == module.name()).cloned().collect()
    }

    /// The module's listens that its manifest allows, and whose connections have not been refused.
    pub(crate) fn active_on(&self, module: &Module, manifest: &Manifest) -> Vec<Arc<Listen>> {
        let mut listens = self.all_on(module);
        listens.retain(|listen| check_listen(listen, manifest).is_empty());
        listens.retain(|listen| self.activations.refusal(listen).is_none());
        listens
    }

    /// Everything that is known to keep a listen from working.
    pub(crate) fn problems(&self, listen: &Listen) -> Vec<String> {
        let manifest = self.manifest(&listen.module);
        let mut problems = manifest.map_or(Vec::new(), |manifest| check_listen(listen, &manifest));
        if let Some(Err(error)) = listen.fire.as_ref().map(|fire| self.check_fire(fire)) {
            problems.push(format!("{error:#}"));
        }
        problems.into_iter().map(|message| listen.problem(message).to_string()).collect()
    }

    pub(crate) fn check_fire(&self, fire: &Fire) -> anyhow::Result<()> {
        let Fire::Plugin { module, plugin } = fire else { return fire.signing_key().map(drop) };
        self.manifest(module).map_or(Ok(()), |manifest| check_plugin(module, plugin, &manifest))
    }

    fn manifest(&self, module: &str) -> Option<Arc<Manifest>> {
        self.supervisor.module(module)?.manifest()
    }
}

/// Events that arrived together, and the listens that they may be for.
pub(crate) struct Batch<'a> {
    pub module: &'a Arc<Module>,
    pub listens: &'a [Arc<Listen>],
    /// The connection that the events belong to, if that is known.
    pub using: Option<&'a str>,
    pub events: &'a [Event<'a>],
    pub channel: Channel<'a>,
}

/// How a batch arrived.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Channel<'a> {
    Push,
    Poll,
    Schedule,
    /// With a name for each event.
    Webhook(&'a [EventName]),
}

/// What an event of a webhook's delivery is called, however often the delivery is read.
#[derive(PartialEq)]
pub(crate) struct EventName {
    pub name: String,
    /// Whether an earlier reading of the delivery has found the event.
    pub is_known: bool,
}

impl Batch<'_> {
    pub fn name_of(&self, index: usize) -> Option<&EventName> {
        let Channel::Webhook(names) = self.channel else { return None };
        names.get(index)
    }

    pub fn kind(&self) -> TriggerKind {
        match self.channel {
            Channel::Push | Channel::Webhook(_) => TriggerKind::External,
            Channel::Poll => TriggerKind::Poll,
            Channel::Schedule => TriggerKind::Schedule,
        }
    }
}
