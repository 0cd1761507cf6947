//! The listens that are in force: those of `lf.yaml`, and those that applications have created.

mod batch;
mod changes;
mod created;
mod feed;
mod interests;
mod manifest;
mod mirror;
mod plan;
mod store;
mod triggers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use batch::{Batch, Channel, EventName};
pub(crate) use changes::{Changes, Connections, connection_name};
pub(crate) use created::{Entry, name_clash, read_listen};
use feed::Feeds;
pub(crate) use feed::{Feed, Transport};
use futures_util::future::join_all;
use interests::Interests;
pub(crate) use interests::Need;
use lf_api::status::{Delivery, ListenStatus};
use lf_call::modules::{Module, Supervisor};
use lf_config::{Fire, Listen, Project};
use lf_protocol::Manifest;
use lf_protocol::slots::Store;
pub use manifest::{check_listen, check_plugin};
pub(crate) use manifest::{chosen_events, selects};
use mirror::Mirror;
pub use plan::Plan;
pub(crate) use store::{LOG_QUEUE, StoredListen};
use tokio::sync::watch;
use triggers::Activations;
pub(crate) use triggers::check_payload;

use crate::connectors::{Connected, Connectors};
use crate::error::{EventError, Result};

const DEFAULT_RESEND_WINDOW: Duration = Duration::from_secs(3600);
const MIN_RESEND_WINDOW: Duration = Duration::from_secs(1);

pub struct Listens {
    plan: watch::Sender<Arc<Plan>>,
    supervisor: Arc<Supervisor>,
    pub(crate) created: Mirror,
    pub(crate) activations: Activations,
    pub(crate) interests: Interests,
    pub(crate) feeds: Feeds,
}

impl Listens {
    pub(crate) fn new(
        project: &Project,
        store: &Arc<dyn Store>,
        supervisor: Arc<Supervisor>,
        connectors: Arc<Connectors>,
    ) -> Self {
        let plan = watch::Sender::new(Plan::of(project).into());
        Self {
            created: Mirror::new(store, plan.subscribe()),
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
            if !previous.listens.contains_key(name) && self.created.read().get(name).is_some() {
                let why = "an application has created a listen of this name; choose another";
                problems.push(listen.problem(why).to_string());
                plan.project.listens.remove(name);
            }
            match previous.listens.get(name) {
                _ if problems.is_empty() => continue,
                Some(old) => plan.listens.insert(name.clone(), Arc::clone(old)),
                None => plan.listens.remove(name),
            };
            refusals.extend(problems);
        }
        self.plan.send_replace(plan.into());
        self.created.adopt_plan();
        refusals
    }

    /// Starts each lazy module that has a listen and whose manifest has never been read.
    pub async fn load_manifests(&self) {
        let mut unknown = self.supervisor.modules();
        unknown.retain(|module| module.manifest().is_none() && self.any_on(module, |_| true));
        join_all(unknown.iter().map(|module| module.ready())).await;
    }

    /// Refuses a write on behalf of a listen that is not in force.
    pub async fn check_writer(&self, name: &str) -> Result<()> {
        let unknown = || format!("listen: {}", self.plan().no_such_listen(name, 200));
        self.find(name).await?.map(drop).ok_or_else(|| EventError::BadRequest(unknown()))
    }

    /// The status of each listen and group of `lf.yaml`, and of each created listen that has an
    /// error. They have no counts of receipts.
    pub fn statuses(&self) -> Vec<ListenStatus> {
        let plan = self.plan();
        let declared = plan.listens.keys().chain(&plan.project.listen_groups);
        let mut statuses = Vec::from_iter(declared.map(|name| self.status(name)));
        let created = self.created.read();
        let failing = created.after("").filter(|(_, entry)| self.entry_error(entry).is_some());
        statuses.extend(failing.map(|(name, entry)| self.created_status(name, entry)));
        statuses
    }

    /// The status of whatever has receipts under this name, without their counts.
    pub(crate) fn status(&self, name: &str) -> ListenStatus {
        let (plan, entry) = (self.plan(), self.created.read().get(name).cloned());
        match (plan.listens.get(name), entry) {
            (Some(listen), _) => {
                ListenStatus { error: self.error(listen), ..status(name, Some(listen)) }
            }
            _ if self.is_group(name) => status(name, None),
            (None, Some(entry)) => self.created_status(name, &entry),
            (None, None) => ListenStatus { delivery: Delivery::Removed, ..status(name, None) },
        }
    }

    pub(crate) fn is_group(&self, name: &str) -> bool {
        self.plan().project.listen_groups.contains(name) || self.created.read().has_group(name)
    }

    pub fn created_count(&self) -> u64 {
        self.created.read().len() as u64
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<Listen>> {
        let declared = self.plan.borrow().listens.get(name).cloned();
        declared.or_else(|| self.created.read().get(name)?.listen.clone())
    }

    /// As [`get`](Self::get), for a request: it finds a listen that another host has just created.
    pub(crate) async fn find(&self, name: &str) -> Result<Option<Arc<Listen>>> {
        if self.get(name).is_none() {
            self.created.catch_up().await?;
        }
        Ok(self.get(name))
    }

    /// The connection that a listen acts as. `None` leaves the choice to each call.
    pub(crate) fn connection_of(&self, listen: &Listen) -> Option<String> {
        listen.using.clone().or_else(|| self.interests.pinned(&listen.module))
    }

    /// Whether one of the module's listens or pending awaits has this `using`.
    pub(crate) fn names_connection(&self, module: &Module, name: &str) -> bool {
        let (own, is_named) =
            (Connections::of([name]), |using: &Option<String>| using.as_deref() == Some(name));
        self.on(module, &own).iter().any(|listen| is_named(&listen.using))
            || self.interests.needs(module.name()).iter().any(|need| is_named(&need.using))
            || (self.feeds_on(module, &own, Transport::Subscription).iter())
                .any(|feed| is_named(&feed.using))
    }

    /// The feeds of these connections' listens that are asked for in this way.
    pub(crate) fn feeds_on(
        &self,
        module: &Module,
        connections: &Connections,
        transport: Transport,
    ) -> Vec<Feed> {
        let listens = self.on(module, connections);
        let feeds = listens.iter().filter_map(|listen| self.feeds.get(listen));
        let feeds = feeds.filter_map(|(feed, own)| (own == transport).then_some(feed));
        feeds.filter(|feed| connections.contains(feed.using.as_deref())).collect()
    }

    /// The listens on an edge whose feeds have not been found. A poll or a subscription that may
    /// serve one of them must not be ended.
    pub(crate) fn unresolved_on(
        &self,
        module: &Module,
        connections: &Connections,
    ) -> Vec<Arc<Listen>> {
        let mut listens = self.on(module, connections);
        listens.retain(|listen| listen.edge.is_some() && self.feeds.get(listen).is_none());
        listens
    }

    /// For how long an arrival of this connection counts as a repeat, and is kept for awaits.
    pub(crate) fn resend_window(&self, module: &Module, using: Option<&str>) -> Duration {
        let chosen = self.plan().project.resend_window.get(module.name(), using);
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

    /// The module's listens, whether or not they can work. Of the created listens, it may leave out
    /// those of other connections than these.
    pub(crate) fn on(&self, module: &Module, connections: &Connections) -> Vec<Arc<Listen>> {
        let (mut listens, created) = (self.declared_on(module), self.created.read());
        match connections {
            Connections::All => listens.extend(created.on(module.name(), None).cloned()),
            Connections::Only(names) => {
                let unnamed = [""].into_iter().filter(|_| !names.contains(""));
                for name in unnamed.chain(names.iter().map(String::as_str)) {
                    listens.extend(created.on(module.name(), Some(name)).cloned());
                }
            }
        }
        listens
    }

    /// The module's listens in `lf.yaml`.
    pub(crate) fn declared_on(&self, module: &Module) -> Vec<Arc<Listen>> {
        let plan = self.plan();
        plan.listens.values().filter(|listen| listen.module == module.name()).cloned().collect()
    }

    pub(crate) fn any_on(&self, module: &Module, test: impl Fn(&Arc<Listen>) -> bool) -> bool {
        self.declared_on(module).iter().any(&test)
            || self.created.read().on(module.name(), None).any(test)
    }

    /// Adds the connections that the module's listens in `lf.yaml` act as. If the module has no
    /// created listens, there is no work to save, and that is all of them.
    pub(crate) fn with_declared(
        &self,
        module: &Module,
        mut connections: Connections,
    ) -> Connections {
        if self.created.read().on(module.name(), None).next().is_none() {
            return Connections::All;
        }
        let using =
            |listen: Arc<Listen>| listen.using.clone().or_else(|| self.feeds.get(&listen)?.0.using);
        let declared = self.declared_on(module).into_iter().filter_map(using);
        let unnamed = [module.spec().install_name().into()]
            .into_iter()
            .chain(self.interests.pinned(module.name()));
        connections.add(Connections::of(declared.chain(unnamed)));
        connections
    }

    /// What must be done again for a connection that has changed, or whose work has failed.
    pub(crate) fn changes_of(&self, module: &str, connection: &str) -> Changes {
        let created = self.created.read();
        let listens = created.on(module, Some(connection)).map(|listen| listen.name.clone());
        Changes { listens: listens.collect(), connections: Connections::of([connection]) }
    }

    /// Whether the listen's manifest allows it, and its connection has not been refused.
    pub(crate) fn is_active(&self, listen: &Listen, manifest: &Manifest) -> bool {
        check_listen(listen, manifest).is_empty() && self.activations.refusal(listen).is_none()
    }

    /// How the listen disagrees with the manifests that are known.
    pub(crate) fn problems(&self, listen: &Listen) -> Vec<String> {
        let manifest = self.manifest(&listen.module);
        let mut problems = manifest.map_or(Vec::new(), |manifest| check_listen(listen, &manifest));
        if let Some(Err(error)) = listen.fire.as_ref().map(|fire| self.check_fire(fire)) {
            problems.push(format!("{error:#}"));
        }
        if listen.is_created() {
            return problems;
        }
        problems.into_iter().map(|message| listen.problem(message).to_string()).collect()
    }

    /// What is known to keep a created listen from receiving anything.
    pub(crate) fn entry_error(&self, entry: &Entry) -> Option<String> {
        entry.error.clone().or_else(|| self.error(entry.listen.as_ref()?))
    }

    /// Forgets what has been found out about a listen that is gone.
    pub(crate) fn forget(&self, name: &str) {
        self.feeds.forget(name);
        self.activations.forget(name);
    }

    fn error(&self, listen: &Listen) -> Option<String> {
        Some(self.problems(listen).join("\n"))
            .filter(|problems| !problems.is_empty())
            .or_else(|| self.activations.refusal(listen))
            .or_else(|| self.feeds.error(listen))
    }

    fn created_status(&self, name: &str, entry: &Entry) -> ListenStatus {
        ListenStatus {
            error: self.entry_error(entry),
            created: true,
            ..status(name, entry.listen.as_ref())
        }
    }

    pub(crate) fn check_fire(&self, fire: &Fire) -> anyhow::Result<()> {
        let Fire::Plugin { module, plugin } = fire else { return fire.signing_key().map(drop) };
        self.manifest(module).map_or(Ok(()), |manifest| check_plugin(module, plugin, &manifest))
    }

    /// The manifest to check listens against. That of a replay says too little.
    fn manifest(&self, module: &str) -> Option<Arc<Manifest>> {
        self.supervisor.module(module).filter(|module| !module.spec().is_replay())?.manifest()
    }
}

fn status(name: &str, listen: Option<&Arc<Listen>>) -> ListenStatus {
    ListenStatus {
        name: name.into(),
        module: listen.map(|listen| listen.module.clone()),
        delivery: match listen.and_then(|listen| listen.fire.as_ref()) {
            None => Delivery::Pull,
            Some(Fire::Url { .. }) => Delivery::Url,
            Some(Fire::Plugin { .. }) => Delivery::Plugin,
        },
        pending: 0,
        dead: 0,
        error: None,
        created: false,
    }
}
