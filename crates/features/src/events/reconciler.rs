//! Keeps each module's subscriptions and schedules in step with its listens and its manifest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use lf_api::status::State;
use lf_base::clock;
use lf_call::modules::Module;
use lf_protocol::Kind;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::lazy::LazyModule;
use super::pass::{Failures, Parts, Pass};
use super::retries::{BACKOFF, Retries};
use crate::awaits::ends_topic;
use crate::listens::{Changes, Connections};
use crate::queues::QueueName;
use crate::webhooks::Scope;

/// How long a start or a reload waits for providers. The work goes on in the background after that.
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(5);
/// A subscription outlasts its last await by this long, so that a run of awaits shares it.
const LINGER: Duration = Duration::from_secs(60);

pub struct Reconciler {
    pub parts: Parts,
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
    pub fn new(parts: Parts) -> Self {
        Self { parts, round: watch::Sender::new(0), by_module: Mutex::default() }
    }

    /// Begins a round, and waits for each module's first attempt.
    pub async fn reconcile_all(self: &Arc<Self>) {
        self.round.send_modify(|round| *round += 1);
        let round = *self.round.borrow();
        let modules = self.parts.shared.supervisor.modules();
        let attempts = Vec::from_iter(modules.iter().map(|module| self.ensure_task(module)));
        for name in self.parts.shared.listens.plan().listens.keys() {
            self.parts.shared.queues.notify(&QueueName::Receipts(name.clone()));
        }
        let attempts = attempts.into_iter().map(|mut attempted| async move {
            let _ = attempted.wait_for(|&(attempted, _)| attempted >= round).await;
        });
        let _ = timeout(PROVIDER_TIMEOUT, join_all(attempts)).await;
        let _ = timeout(PROVIDER_TIMEOUT, self.parts.subscriptions.find_stranded()).await;
    }

    /// Brings the subscriptions and polls of these connections, and of every listen that has
    /// changed, up to date now. Waits for the attempt.
    pub async fn review(&self, module: &str, connections: Connections) {
        let Some((request, mut attempted)) = self.request(module, connections.into(), false) else {
            return;
        };
        let attempt = attempted.wait_for(|&(_, attempted)| attempted >= request);
        let _ = timeout(PROVIDER_TIMEOUT, attempt).await;
    }

    /// Retries the connection's failed subscriptions, schedules and deliveries now.
    pub fn connection_changed(&self, module: &Module, connection: &str) {
        self.parts.subscriptions.doubt(module, connection);
        let listens = &self.parts.shared.listens;
        self.parts.schedules.hasten(module, &listens.on(module, &Connections::of([connection])));
        self.request(module.name(), listens.changes_of(module.name(), connection), true);
    }

    /// Returns the request's number, unless nothing is being reconciled.
    fn request(
        &self,
        module: &str,
        changes: Changes,
        is_for_connection: bool,
    ) -> Option<(u64, watch::Receiver<(u64, u64)>)> {
        let by_module = self.by_module.lock();
        let ModuleTask { requests, attempted, .. } = by_module.get(module)?;
        self.parts.shared.listens.created.changes.add(module, changes);
        requests.send_modify(|requests| {
            requests.all += 1;
            requests.for_connections += u64::from(is_for_connection);
        });
        let request = requests.borrow().all;
        Some((request, attempted.clone()))
    }

    /// Reconciles a module for the last time, which withdraws its subscriptions.
    pub async fn remove(&self, module: &Arc<Module>) {
        let was_followed = self.by_module.lock().remove(module.name()).is_some();
        if let Some(manifest) = &module.manifest().filter(|_| was_followed) {
            let (parts, scope, changes) = (&self.parts, Scope::Leaving, &Changes::default());
            let pass = Pass {
                parts,
                module,
                manifest,
                scope,
                changes,
                retries_now: false,
                backing_off: [].into(),
            };
            let _ = timeout(PROVIDER_TIMEOUT, pass.run()).await;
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
        let mut ends = self.parts.shared.queues.notifier.subscribe(ends_topic(module));
        while ends.changed().await.is_ok() {
            let manifest =
                self.parts.shared.supervisor.module(module).and_then(|own| own.manifest());
            let may_poll =
                manifest.is_some_and(|own| own.offers("poll") && own.offers("awaitKeys"));
            if may_poll || !self.parts.shared.listens.interests.needs(module).is_empty() {
                sleep(LINGER).await;
                self.request(module, Connections::All.into(), false);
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
        let (parts, listens) = (&self.parts, &self.parts.shared.listens);
        let (mut plan, mut changed) = (listens.subscribe(), listens.created.changes.subscribe());
        let (mut owed, mut retries) = (Changes::default(), Retries::default());
        let mut rounds = self.round.subscribe();
        // Every topic is notified when the clock has changed.
        let mut clock_changes = self.parts.shared.queues.notifier.subscribe("clock".into());
        let (mut reconciled, mut retried) = (None, None);
        let (mut served, mut failures) = (0, 0);
        let mut lazy = LazyModule::new(self.parts.shared.clone(), Arc::clone(&module));
        // The last round in which the manifest was known to be current, and the tries since.
        let (mut read_in, mut read_failures, mut read_at) = (None, 0, Instant::now());
        loop {
            let change = module.next_change();
            let round = *rounds.borrow_and_update();
            let requested = *requests.borrow_and_update();
            plan.mark_unchanged();
            changed.mark_unchanged();
            owed.add(listens.created.changes.take(module.name()));
            let (state, current) = {
                let view = module.view();
                (view.state, Some((round, view.restarts)))
            };
            let (renews, retry) =
                (current != reconciled, Some((current, requested.for_connections)));
            let is_up = matches!(state, State::Ready | State::Idle);
            if is_up {
                owed.add(parts.subscriptions.take_due_renewals(module.name()).into());
                for connection in retries.due(Instant::now(), &owed.connections) {
                    owed.add(listens.changes_of(module.name(), &connection));
                }
            }
            let is_stale = (renews || !owed.is_empty() || failures > 0 || served != requested.all)
                && module.manifest().is_some();
            let mut delay = Duration::MAX;
            if state == State::Ready {
                (read_in, read_failures, read_at) = (Some(round), 0, Instant::now());
            }
            self.parts.reader.resume(&module);
            let must_read = read_in != Some(round) && module.spec().kind != Some(Kind::Core);
            match state {
                State::Idle if must_read && Instant::now() < read_at => {
                    delay = read_at.duration_since(Instant::now());
                }
                State::Idle if must_read => {
                    let is_subscribed =
                        self.parts.subscriptions.has_any(module.name(), &Connections::All).await;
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
                    let (module, manifest) = (&module, &module.manifest().unwrap_or_default());
                    let scope = if renews { Scope::All } else { Scope::Changes };
                    let retries_now = retried != retry;
                    let (changes, backing_off) = (&owed, retries.waiting(&owed.connections));
                    let pass =
                        Pass { parts, module, manifest, scope, changes, retries_now, backing_off };
                    let Failures { connections, is_general } = Box::pin(pass.run()).await;
                    let tried = if renews { &Connections::All } else { &owed.connections };
                    retries.record(Instant::now(), tried, connections);
                    if lazy.note(manifest).await.is_ok() && !is_general {
                        (reconciled, retried, served, failures) =
                            (current, retry, requested.all, 0);
                        owed = Changes::default();
                    } else {
                        failures += 1;
                        delay = BACKOFF.delay(failures);
                    }
                }
                State::Stopped | State::Backoff | State::Failed => {
                    (reconciled, retried) = (None, None)
                }
                State::Ready
                | State::Idle
                | State::Starting
                | State::Stopping
                | State::Completed => {}
            }
            if let Some(at) = self.parts.subscriptions.next_renewal(module.name()).filter(|_| is_up)
            {
                delay = delay.min(clock::until(at, Timestamp::now()));
            }
            // While work is owed, something else decides when the next pass can be made.
            if let Some(at) = retries.next().filter(|_| is_up && owed.is_empty()) {
                delay = delay.min(at.duration_since(Instant::now()));
            }
            attempted.send_replace((round, requested.all));
            tokio::select! {
                () = change => {}
                _ = plan.changed() => {}
                _ = changed.changed() => {}
                _ = rounds.changed() => {}
                _ = clock_changes.changed() => {}
                Ok(()) = requests.changed() => {}
                () = sleep(delay) => {}
            }
        }
    }
}
