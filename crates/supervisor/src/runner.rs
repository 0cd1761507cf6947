//! The task that runs one instance: it starts, watches, drains and stops it.
//!
//! An instance of a remote service goes through the same steps without a process.

use std::sync::Arc;

use anyhow::anyhow;
use futures_util::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::health;
use crate::lifecycle::{InstanceId, Loss};
use crate::process::{EXIT_GRACE, Process};
use crate::reaper::describe_exit;
use crate::service::{Service, StartDeadline};
use crate::shared::{Message, Report, Shared};

/// Once the owner sets this, the instance stops when its calls have ended or the time has come.
pub type DrainDeadline = Option<Instant>;

pub struct Runner<S: Service> {
    id: InstanceId,
    shared: Arc<Shared<S>>,
    spec: Arc<S::Spec>,
    launched: Option<S::Launched>,
    instance: Option<Arc<S::Instance>>,
    /// The instance has stopped answering, so waiting for its calls is of no use.
    is_unresponsive: bool,
}

impl<S: Service> Runner<S> {
    pub fn new(id: InstanceId, shared: Arc<Shared<S>>, spec: Arc<S::Spec>) -> Self {
        Self { id, shared, spec, launched: None, instance: None, is_unresponsive: false }
    }

    pub async fn run(mut self, mut drain_deadline: watch::Receiver<DrainDeadline>) {
        let failure = tokio::select! {
            biased;
            _ = drain_deadline.wait_for(Option::is_some) => None,
            failure = self.serve() => Some(failure),
        };
        let is_dead = matches!(failure, Some((Loss::Finished | Loss::Died, _)));
        if let Some((loss, why)) = failure {
            let dead = self.process().filter(|_| is_dead);
            let last_output = dead.map(|process| process.output.last_output()).unwrap_or_default();
            self.report(Report::Lost { loss, why, last_output }).await;
        }
        if self.is_unresponsive {
            // Until the owner has answered, calls are still routed here, and it may read our ports.
            let _ = drain_deadline.wait_for(Option::is_some).await;
        } else if !is_dead {
            self.drain(&mut drain_deadline).await;
        }
        if let Some(launched) = &self.launched {
            S::stop(launched, (!is_dead).then_some(S::timeouts(&self.spec).stop)).await;
        }
        // Whatever the launch holds, such as a socket, is released before the owner is told.
        self.launched = None;
        self.report(Report::Gone).await;
    }

    /// Starts the instance and watches it. Returns only when it fails, with how and why.
    async fn serve(&mut self) -> (Loss, String) {
        self.await_dependencies().await;
        // Boxed, so that a running instance does not carry the state of its start.
        let instance = match Box::pin(self.start()).await {
            Ok(instance) => self.instance.insert(Arc::new(instance)).clone(),
            Err(error) => return (Loss::Died, format!("{error:#}")),
        };
        self.report(Report::Ready(Arc::clone(&instance))).await;

        let unreachable = async {
            let why = S::traffic(&instance).unreachable.wait().await;
            sleep(EXIT_GRACE).await;
            why.to_owned()
        };
        let supervision = S::supervision(&self.spec);
        let probes = supervision.and_then(|supervision| supervision.health);
        let memory_cap = supervision.and_then(|supervision| supervision.memory);
        tokio::select! {
            biased;
            Some(exit) = OptionFuture::from(self.process().map(Process::exited)) => {
                let loss = if exit.success() { Loss::Finished } else { Loss::Died };
                (loss, describe_exit(exit))
            }
            why = unreachable => (Loss::Unhealthy, why),
            why = health::until_unresponsive::<S>(&self.shared.name, &instance, probes) => {
                self.is_unresponsive = true;
                (Loss::Unhealthy, why)
            }
            why = health::until_too_large(self.process(), memory_cap) => (Loss::Unhealthy, why),
        }
    }

    async fn await_dependencies(&self) {
        for dependency in self.shared.service.dependencies(&self.spec) {
            if !dependency.becomes_ready().await {
                let why = format!("is waiting for `{}`, which is not ready", dependency.name());
                self.report(Report::BlockedByDependency(why)).await;
                dependency.recovered().await;
                self.report(Report::Unblocked).await;
            }
        }
    }

    async fn start(&mut self) -> anyhow::Result<S::Instance> {
        let deadline = StartDeadline::after(S::timeouts(&self.spec).start);
        let Shared { service, inbox, .. } = &*self.shared;
        let launched = &*self.launched.insert(service.launch(&self.spec, deadline).await?);
        let process = S::process(launched);
        if let Some(process) = process {
            let spawned = Report::Spawned(process.pid(), process.tree());
            let _ = inbox.send(Message::Report(self.id, spawned)).await;
        }
        let exited = OptionFuture::from(process.map(Process::exited));
        tokio::select! {
            biased;
            instance = service.ready(launched, deadline) => instance,
            Some(exit) = exited => Err(anyhow!("{} before it was ready", describe_exit(exit))),
        }
    }

    /// Waits for the owner to set the deadline, and then for the calls in flight.
    async fn drain(&self, updates: &mut watch::Receiver<DrainDeadline>) {
        let Some(instance) = &self.instance else { return };
        let traffic = S::traffic(instance);
        while let Ok(Some(deadline)) = updates.wait_for(Option::is_some).await.map(|at| *at) {
            tokio::select! {
                biased;
                () = traffic.drained() => break,
                Some(_) = OptionFuture::from(self.process().map(Process::exited)) => break,
                () = sleep_until(deadline) => {
                    let (module, calls) = (&self.shared.name, traffic.in_flight());
                    tracing::warn!(module, "stopping with calls still in flight: {calls}");
                    break;
                }
                Ok(()) = updates.changed() => {}
            }
        }
        S::disconnect(instance);
    }

    /// A one-off that has succeeded stays ready, with no process to watch.
    fn process(&self) -> Option<&Process> {
        let is_one_off = S::supervision(&self.spec).is_some_and(|own| own.is_one_off);
        S::process(self.launched.as_ref()?).filter(|_| !is_one_off || self.instance.is_none())
    }

    async fn report(&self, report: Report<S>) {
        // The owner outlives its runners, since dropping the owner cancels them.
        let _ = self.shared.inbox.send(Message::Report(self.id, report)).await;
    }
}
