//! Keeps each module's subscriptions and schedules in step with its listens and its manifest.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use lf_api::status::State;
use lf_base::{Backoff, clock};
use lf_call::modules::Module;
use lf_config::Fire;
use lf_protocol::Kind;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::lazy::LazyModule;
use crate::awaits::ends_topic;
use crate::edges::Edges;
use crate::inbox::EventTypes;
use crate::listens::check_listen;
use crate::queues::QueueName;
use crate::schedules::{EdgePolls, Schedules};
use crate::shared::Shared;
use crate::webhooks::{Reader, Scope, Subscriptions};

/// How long a start or a reload waits for providers. The work goes on in the background after that.
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(5);
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
/// A subscription outlasts its last await by this long, so that a run of awaits shares it.
const LINGER: Duration = Duration::from_secs(60);

pub struct Reconciler {
    shared: Shared,
    event_types: Arc<EventTypes>,
    edges: Arc<Edges>,
    schedules: Arc<Schedules>,
    edge_polls: Arc<EdgePolls>,
    subscriptions: Arc<Subscriptions>,
    reader: Arc<Reader>,
    /// Counts starts and reloads. Every module is reconciled again in each round.
    round: watch::Sender<u64>,
    by_module: Mutex<HashMap<String, ModuleTask>>,
}

struct ModuleTask {
    requests: watch::Sender<Requests>,
    /// The last round, and the last request, for which the task has made an attempt.
    attempted: watch::Receiver<(u64, u64)>,
    _task: AbortOnDropHandle<()>,
}

/// Counts the requests to reconcile one module between rounds.
#[derive(Clone, Copy, Default)]
struct Requests {
    all: u64,
    /// Those that came with a change to a connection, which may mend whatever is failing.
    for_connections: u64,
}

impl Reconciler {
    pub fn new(
        shared: Shared,
        event_types: Arc<EventTypes>,
        edges: Arc<Edges>,
        schedules: Arc<Schedules>,
        edge_polls: Arc<EdgePolls>,
        subscriptions: Arc<Subscriptions>,
        reader: Arc<Reader>,
    ) -> Self {
        let (round, by_module) = (watch::Sender::new(0), Mutex::default());
        Self {
            shared,
            event_types,
            edges,
            schedules,
            edge_polls,
            subscriptions,
            reader,
            round,
            by_module,
        }
    }

    /// Begins a round, and waits for each module's first attempt.
    pub async fn reconcile_all(self: &Arc<Self>) {
        self.round.send_modify(|round| *round += 1);
        let round = *self.round.borrow();
        let modules = self.shared.supervisor.modules();
        let attempts = Vec::from_iter(modules.iter().map(|module| self.ensure_task(module)));
        for name in self.shared.listens.plan().listens.keys() {
            self.shared.queues.notify(&QueueName::Receipts(name.clone()));
        }
        let attempts = attempts.into_iter().map(|mut attempted| async move {
            let _ = attempted.wait_for(|&(attempted, _)| attempted >= round).await;
        });
        let _ = timeout(PROVIDER_TIMEOUT, join_all(attempts)).await;
        let _ = timeout(PROVIDER_TIMEOUT, self.subscriptions.find_stranded()).await;
    }

    /// Brings the module's subscriptions up to date now, and waits for the attempt.
    pub async fn review(&self, module: &str) {
        let Some((request, mut attempted)) = self.request(module, 0) else { return };
        let attempt = attempted.wait_for(|&(_, attempted)| attempted >= request);
        let _ = timeout(PROVIDER_TIMEOUT, attempt).await;
    }

    /// Retries the module's failed subscriptions, schedules and deliveries now.
    pub fn connection_changed(&self, module: &Module, connection: &str) {
        self.subscriptions.doubt(module, connection);
        self.schedules.hasten(module.name());
        self.request(module.name(), 1);
    }

    /// Returns the request's number, unless nothing is being reconciled.
    fn request(&self, module: &str, changes: u64) -> Option<(u64, watch::Receiver<(u64, u64)>)> {
        let by_module = self.by_module.lock();
        let ModuleTask { requests, attempted, .. } = by_module.get(module)?;
        requests.send_modify(|requests| {
            requests.all += 1;
            requests.for_connections += changes;
        });
        let request = requests.borrow().all;
        Some((request, attempted.clone()))
    }

    /// Reconciles a module for the last time, which withdraws its subscriptions.
    pub async fn remove(&self, module: &Arc<Module>) {
        if self.by_module.lock().remove(module.name()).is_some() {
            let _ = timeout(PROVIDER_TIMEOUT, self.reconcile(module, Scope::Leaving)).await;
        }
    }

    pub fn stop(&self) {
        self.by_module.lock().clear();
    }

    fn ensure_task(self: &Arc<Self>, module: &Arc<Module>) -> watch::Receiver<(u64, u64)> {
        let spawn = || {
            let (sender, attempted) = watch::channel((0, 0));
            let (requests, requested) = watch::channel(Requests::default());
            let (reconciler, module) = (Arc::clone(self), Arc::clone(module));
            let task = tokio::spawn(async move {
                let following = reconciler.follow(Arc::clone(&module), requested, sender);
                tokio::join!(following, reconciler.follow_awaits(module.name()));
            });
            ModuleTask { requests, attempted, _task: AbortOnDropHandle::new(task) }
        };
        self.by_module.lock().entry(module.name().into()).or_insert_with(spawn).attempted.clone()
    }

    /// Has a subscription or a poll ended some time after the last await that needed it has ended.
    async fn follow_awaits(&self, module: &str) {
        let mut ends = self.shared.queues.notifier.subscribe(ends_topic(module));
        while ends.changed().await.is_ok() {
            let manifest = self.shared.supervisor.module(module).and_then(|own| own.manifest());
            let may_poll =
                manifest.is_some_and(|own| own.offers("poll") && own.offers("awaitKeys"));
            if may_poll || !self.shared.listens.interests.needs(module).is_empty() {
                sleep(LINGER).await;
                self.request(module, 0);
            }
        }
    }

    /// Reconciles a module in each round and after each restart, which may lose its subscriptions.
    /// A lazy module that goes idle and starts again has not restarted.
    async fn follow(
        &self,
        module: Arc<Module>,
        mut requests: watch::Receiver<Requests>,
        attempted: watch::Sender<(u64, u64)>,
    ) {
        let mut plan = self.shared.listens.subscribe();
        let mut rounds = self.round.subscribe();
        // Every topic is notified when the clock has changed.
        let mut clock_changes = self.shared.queues.notifier.subscribe("clock".into());
        let (mut reconciled, mut retried) = (None, None);
        let (mut served, mut failures) = (0, 0);
        let mut lazy = LazyModule::new(self.shared.clone(), Arc::clone(&module));
        // The last round in which the manifest was known to be current, and the tries since.
        let (mut read_in, mut read_failures, mut read_at) = (None, 0, Instant::now());
        loop {
            let change = module.next_change();
            let round = *rounds.borrow_and_update();
            let requested = *requests.borrow_and_update();
            plan.mark_unchanged();
            let (state, current) = {
                let view = module.view();
                (view.state, Some((round, view.restarts)))
            };
            let (renews, retry) =
                (current != reconciled, Some((current, requested.for_connections)));
            let is_up = matches!(state, State::Ready | State::Idle);
            let is_due = is_up && self.subscriptions.take_due_renewal(module.name());
            let is_stale = (renews || is_due || failures > 0 || served != requested.all)
                && module.manifest().is_some();
            let mut delay = Duration::MAX;
            if state == State::Ready {
                (read_in, read_failures, read_at) = (Some(round), 0, Instant::now());
            }
            self.reader.resume(&module);
            let must_read = read_in != Some(round) && module.spec().kind != Some(Kind::Core);
            match state {
                State::Idle if must_read && Instant::now() < read_at => {
                    delay = read_at.duration_since(Instant::now());
                }
                State::Idle if must_read => {
                    let is_subscribed = self.subscriptions.has_any(module.name()).await;
                    match Box::pin(lazy.read_manifest(is_subscribed)).await {
                        Ok(()) => (read_in, read_failures) = (Some(round), 0),
                        Err(error) => {
                            read_failures += 1;
                            read_at = Instant::now() + BACKOFF.delay(read_failures);
                            if read_failures == 1 {
                                let module = module.name();
                                tracing::warn!(
                                    module,
                                    "cannot learn its periodic tasks yet: {error}"
                                );
                            }
                        }
                    }
                    continue;
                }
                State::Ready | State::Idle if is_stale => {
                    let manifest = module.manifest().unwrap_or_default();
                    let scope = if renews { Scope::All } else { Scope::Changes };
                    if retried != retry {
                        self.edges.forget(module.name());
                    }
                    let is_resolved = Box::pin(self.edges.resolve_all(&module, &manifest)).await;
                    if retried != retry
                        && self.reader.adopt(&module, &manifest).await.is_ok()
                        && self.edge_polls.wake(Some(module.name())).await.is_ok()
                    {
                        retried = retry;
                    }
                    let is_noted = lazy.note(&manifest).await.is_ok() && retried == retry;
                    if Box::pin(self.reconcile(&module, scope)).await && is_noted && is_resolved {
                        (reconciled, served, failures) = (current, requested.all, 0);
                    } else {
                        failures += 1;
                        delay = BACKOFF.delay(failures);
                    }
                }
                State::Stopped | State::Backoff | State::Failed => {
                    (reconciled, retried) = (None, None)
                }
                State::Ready | State::Idle | State::Starting | State::Stopping => {}
            }
            if let Some(at) = self.subscriptions.next_renewal(module.name()).filter(|_| is_up) {
                delay = delay.min(clock::until(at, Timestamp::now()));
            }
            attempted.send_replace((round, requested.all));
            tokio::select! {
                () = change => {}
                _ = plan.changed() => {}
                _ = rounds.changed() => {}
                _ = clock_changes.changed() => {}
                Ok(()) = requests.changed() => {}
                () = sleep(delay) => {}
            }
        }
    }

    /// Says whether everything succeeded.
    async fn reconcile(&self, module: &Arc<Module>, scope: Scope) -> bool {
        let Some(manifest) = module.manifest() else { return true };
        let (name, listens) = (module.name(), &self.shared.listens);
        // The manifest may have gained a plugin that receipts are waiting for.
        for listen in listens.plan().listens.values() {
            if matches!(&listen.fire, Some(Fire::Plugin { module, .. }) if module == name) {
                self.shared.queues.notify(&QueueName::Receipts(listen.name.clone()));
            }
        }
        // If this fails, so does subscribing, which reports it.
        let mut succeeded = self.subscriptions.pin(module, &manifest).await.is_ok();
        for listen in listens.all_on(module) {
            if check_listen(&listen, &manifest).is_empty() {
                succeeded &= listens.activate(module, &listen).await.is_ok();
            }
        }
        if let Err(error) = self.schedules.register(module, &manifest).await {
            tracing::error!("module `{name}`: {error}");
            succeeded = false;
        }
        // Load them early: a module that serves one request at a time cannot answer during a push.
        let mut connections = HashSet::new();
        for listen in listens.active_on(module, &manifest) {
            let using = listens.connection_of(&listen);
            if listen.edge.is_none() && connections.insert(using.clone()) {
                self.event_types.load(module, &listen, using.as_deref()).await;
            }
        }
        // This is a task, since an issued secret must be stored even if the host is stopping.
        let subscribing = manifest.offers("ensureEventSubscription").then(|| {
            let (subscriptions, module) = (Arc::clone(&self.subscriptions), Arc::clone(module));
            let manifest = Arc::clone(&manifest);
            let subscribing =
                async move { subscriptions.reconcile(&module, &manifest, scope).await };
            self.shared.queues.tasks.spawn(subscribing)
        });
        if manifest.kind() != Kind::Core
            && let Err(error) = self.edge_polls.reconcile(module, scope == Scope::Leaving).await
        {
            tracing::error!("module `{name}`: {error:#}");
            succeeded = false;
        }
        if let Some(subscribing) = subscribing {
            succeeded &= subscribing.await.unwrap_or(false);
        }
        succeeded
    }
}
