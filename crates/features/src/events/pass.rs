//! One pass over a module: finds its listens' feeds, and brings its schedules, subscriptions and polls
//! up to date.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use lf_call::modules::Module;
use lf_config::{Fire, Listen};
use lf_protocol::{Kind, Manifest};

use crate::edges::Edges;
use crate::inbox::{EventTypes, RecordedReceipts};
use crate::listens::{Changes, Connections, check_listen, connection_name};
use crate::queues::QueueName;
use crate::schedules::{EdgePolls, Schedules};
use crate::shared::Shared;
use crate::webhooks::{Reader, Scope, Subscriptions};

const MAX_CONCURRENT_LISTENS: usize = 16;

/// The parts that a pass works on.
pub struct Parts {
    pub shared: Shared,
    pub event_types: Arc<EventTypes>,
    pub edges: Arc<Edges>,
    pub schedules: Arc<Schedules>,
    pub edge_polls: Arc<EdgePolls>,
    pub subscriptions: Arc<Subscriptions>,
    pub reader: Arc<Reader>,
    pub recorded: Arc<RecordedReceipts>,
}

pub struct Pass<'a> {
    pub parts: &'a Parts,
    pub module: &'a Arc<Module>,
    pub manifest: &'a Arc<Manifest>,
    pub scope: Scope,
    /// With any scope but `Changes`, the pass covers every listen and connection.
    pub changes: &'a Changes,
    /// Whether the module has restarted or a connection has changed, which may mend what is failing.
    pub retries_now: bool,
    /// The failing connections whose turn has not come. Other customers' changes do not hurry them.
    pub backing_off: BTreeSet<String>,
}

#[derive(Default)]
pub struct Failures {
    pub connections: BTreeSet<String>,
    /// Whether something has failed that is no one connection's, so that the pass must be repeated.
    pub is_general: bool,
}

impl Pass<'_> {
    pub async fn run(&self) -> Failures {
        let Self { parts, module, manifest, .. } = *self;
        let (name, listens) = (module.name(), &parts.shared.listens);
        if listens.created.catch_up().await.is_err() {
            return Failures { is_general: true, ..Failures::default() };
        }
        // A recording holds the receipts themselves, so there is nothing to poll or subscribe to.
        if module.spec().is_replay() {
            parts.recorded.catch_up().await;
            return Failures { is_general: !self.resume_firing().await, ..Failures::default() };
        }
        if self.retries_now {
            parts.edges.forget(name, &self.connections());
        }
        // If this fails, so does subscribing, which reports it.
        let mut succeeded = parts.subscriptions.pin(module, manifest).await.is_ok();
        let mut own = self.listens();
        let mut failed = self.prepare(&own).await;
        let connections = self.connections();
        if self.retries_now {
            succeeded &= parts.reader.adopt(module, manifest, &connections).await.is_ok()
                && parts.edge_polls.wake(Some(name), &connections).await.is_ok();
        }
        succeeded &= self.resume_firing().await;
        own.retain(|listen| listens.is_active(listen, manifest));
        if let Err(error) = parts.schedules.register(module, &own).await {
            tracing::error!("module `{name}`: {error}");
            succeeded = false;
        }
        self.load_event_types(&own).await;
        // This is a task, since an issued secret must be stored even if the host is stopping.
        let subscribing = manifest.offers("ensureEventSubscription").then(|| {
            let (subscriptions, module) = (Arc::clone(&parts.subscriptions), Arc::clone(module));
            let (manifest, connections, scope) =
                (Arc::clone(manifest), connections.clone(), self.scope);
            parts.shared.queues.tasks.spawn(async move {
                subscriptions.reconcile(&module, &manifest, &connections, scope).await
            })
        });
        let is_leaving = self.scope == Scope::Leaving;
        if manifest.kind() != Kind::Core
            && let Err(error) = parts.edge_polls.reconcile(module, &connections, is_leaving).await
        {
            tracing::error!("module `{name}`: {error:#}");
            succeeded = false;
        }
        if let Some(subscribing) = subscribing {
            match subscribing.await {
                Ok(Ok(connections)) => failed.extend(connections),
                _ => succeeded = false,
            }
        }
        Failures { connections: failed, is_general: !succeeded }
    }

    fn connections(&self) -> Connections {
        if self.scope != Scope::Changes {
            return Connections::All;
        }
        match self.parts.shared.listens.with_declared(self.module, self.changes.connections.clone())
        {
            Connections::Only(names) => Connections::of(names.difference(&self.backing_off)),
            all => all,
        }
    }

    /// The listens to work on. One that its manifest refuses is reported already, and is left out.
    fn listens(&self) -> Vec<Arc<Listen>> {
        let all = &self.parts.shared.listens;
        let mut listens = match self.scope {
            Scope::Changes => {
                let (mut declared, covered) = (all.declared_on(self.module), self.connections());
                let is_waiting =
                    |listen: &Listen| self.backing_off.contains(connection_name(listen));
                declared.retain(|listen| covered == Connections::All || !is_waiting(listen));
                declared.into_iter().chain(self.changed_listens()).collect()
            }
            Scope::All | Scope::Leaving => all.on(self.module, &Connections::All),
        };
        listens.retain(|listen| check_listen(listen, self.manifest).is_empty());
        listens
    }

    fn changed_listens(&self) -> impl Iterator<Item = Arc<Listen>> {
        let changed =
            self.changes.listens.iter().filter_map(|name| self.parts.shared.listens.get(name));
        changed.filter(|listen| listen.module == self.module.name())
    }

    /// Finds the listens' feeds and checks their triggers. Returns the connections that failed.
    async fn prepare(&self, listens: &[Arc<Listen>]) -> BTreeSet<String> {
        let Self { parts, module, manifest, .. } = *self;
        let all = &parts.shared.listens;
        self.changes
            .listens
            .iter()
            .filter(|name| all.get(name).is_none())
            .for_each(|name| all.forget(name));
        let checks = stream::iter(listens.to_vec()).map(|listen| async move {
            let succeeded = Box::pin(parts.edges.find_feed(module, manifest, &listen)).await
                && all.activate(module, &listen).await.is_ok();
            (!succeeded).then(|| connection_name(&listen).to_owned())
        });
        let failed: Vec<_> = checks.buffer_unordered(MAX_CONCURRENT_LISTENS).collect().await;
        failed.into_iter().flatten().collect()
    }

    /// Goes on with the receipts that may be waiting for a changed listen's target, or for a plugin
    /// that the manifest has gained.
    async fn resume_firing(&self) -> bool {
        let Shared { listens, queues, supervisor, .. } = &self.parts.shared;
        let mut waiting =
            Vec::from_iter(self.changed_listens().filter(|listen| listen.fire.is_some()));
        if self.scope == Scope::All && self.manifest.plugins.is_some() {
            let all = supervisor
                .modules()
                .into_iter()
                .flat_map(|owner| listens.on(&owner, &Connections::All));
            waiting.extend(all.filter(|listen| {
                matches!(&listen.fire, Some(Fire::Plugin { module, .. }) if module == self.module.name())
            }));
        }
        let mut succeeded = true;
        for listen in waiting {
            succeeded &= queues.notify_if_pending(&QueueName::receipts_of(&listen)).await.is_ok();
        }
        succeeded
    }

    /// Loads them early: a module that serves one request at a time cannot answer during a push.
    /// At a start, that is not worth a call for each customer.
    async fn load_event_types(&self, listens: &[Arc<Listen>]) {
        let mut connections = HashSet::new();
        for listen in
            listens.iter().filter(|listen| !listen.is_created() || self.scope == Scope::Changes)
        {
            let using = self.parts.shared.listens.connection_of(listen);
            if listen.edge.is_none() && connections.insert(using.clone()) {
                self.parts.event_types.load(self.module, listen, using.as_deref()).await;
            }
        }
    }
}
