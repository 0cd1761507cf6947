//! Keeps each module's subscriptions and schedules in step with the listens and its manifest.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lf_api::status::State;
use lf_call::modules::Module;
use lf_config::Fire;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::duty::Duty;
use super::{Events, Plan, clock};

/// How long a start or a reload waits for providers to answer. They are waited for after that too.
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Tender {
    /// The last round that it has had one try at.
    tried: watch::Receiver<u64>,
    _task: AbortOnDropHandle<()>,
}

impl Events {
    /// Begins a round, in which every subscription is asked for again.
    pub async fn reconcile_all(self: &Arc<Self>) {
        if !self.is_running() {
            return;
        }
        let plan = Plan { round: self.plan().round + 1, ..(*self.plan()).clone() };
        let round = plan.round;
        self.plan.send_replace(plan.into());
        let begin = |module: &Arc<Module>| {
            let (tries, tried) = watch::channel(0);
            Tender {
                tried,
                _task: AbortOnDropHandle::new(tokio::spawn(
                    Arc::clone(self).tend(Arc::clone(module), tries),
                )),
            }
        };
        let tried = |module: &Arc<Module>| {
            self.tenders
                .lock()
                .entry(module.name().into())
                .or_insert_with(|| begin(module))
                .tried
                .clone()
        };
        let mut tried: Vec<_> = self.supervisor.modules().iter().map(tried).collect();
        self.plan().listens.keys().for_each(|name| self.rouse(&Duty::Deliver(name.clone())));
        let tries =
            tried.iter_mut().map(async |it| drop(it.wait_for(|&tried| tried >= round).await));
        let _ = timeout(PATIENCE, join_all(tries)).await;
    }

    /// Withdraws the subscriptions of a module that is leaving the project, while it still answers.
    pub async fn dismiss(self: &Arc<Self>, module: &Arc<Module>) {
        if self.tenders.lock().remove(module.name()).is_some() {
            let _ = timeout(PATIENCE, self.tend_once(module)).await;
        }
    }

    async fn tend(self: Arc<Self>, module: Arc<Module>, tries: watch::Sender<u64>) {
        let (mut plan, mut tended, mut failures) = (self.plan.subscribe(), None, 0);
        loop {
            let (change, round) = (module.next_change(), plan.borrow_and_update().round);
            let (state, restarts) = {
                let view = module.view();
                (view.state, view.restarts)
            };
            // A module that starts again may have lost its subscriptions. A lazy one is expected to.
            let (basis, mut pause) = (Some((round, restarts)), Duration::MAX);
            match state {
                State::Ready | State::Idle if basis != tended && module.manifest().is_some() => {
                    if Box::pin(self.tend_once(&module)).await {
                        (tended, failures) = (basis, 0);
                    } else {
                        failures += 1;
                        pause = clock::pause(failures, LONGEST_PAUSE);
                    }
                }
                State::Stopped | State::Backoff | State::Failed => tended = None,
                State::Ready | State::Idle | State::Starting | State::Stopping => {}
            }
            tries.send_replace(round);
            tokio::select! {
                () = change => {}
                _ = plan.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// Says whether all is in order.
    async fn tend_once(self: &Arc<Self>, module: &Arc<Module>) -> bool {
        let Some(manifest) = module.manifest() else { return true };
        // Its manifest may have gained a plugin that receipts are waiting for.
        for listen in self.plan().listens.values() {
            if matches!(&listen.fire, Some(Fire::Plugin { module: it, .. }) if it == module.name())
            {
                self.rouse(&Duty::Deliver(listen.name.clone()));
            }
        }
        let are_active = self.activate_all(module, &manifest).await;
        let armed = self.arm(module, &manifest).await;
        armed
            .as_ref()
            .err()
            .inspect(|error| tracing::error!("module `{}`: {error}", module.name()));
        // Asked now, since a module that serves one request at a time cannot answer while it pushes.
        for listen in self.listens_on(module, &manifest) {
            self.types_of(module, &manifest, &listen).await;
        }
        if !manifest.offers("ensureEventSubscription") {
            return are_active && armed.is_ok();
        }
        // An errand, since the secret that a provider issues must be kept even if the host is stopping.
        let subscribing =
            self.tasks.spawn(Arc::clone(self).subscribe(Arc::clone(module), manifest));
        subscribing.await.unwrap_or(false) && are_active && armed.is_ok()
    }
}
