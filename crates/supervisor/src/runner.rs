//! The task that runs one instance: it starts, watches, drains and stops it.
//!
//! An instance of a remote service goes through the same steps without a process.

use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::anyhow;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use crate::health;
use crate::lifecycle::{InstanceId, Loss};
use crate::message::{Failure, Message, Report};
use crate::process::{EXIT_GRACE, Process};
use crate::reaper::describe_exit;
use crate::service::{Service, StartDeadline};

/// Once the owner sets this, the instance stops when its calls have ended or the time has come.
pub type DrainDeadline = Option<Instant>;

pub struct Runner<S: Service> {
    id: InstanceId,
    name: String,
    service: Arc<S>,
    spec: Arc<S::Spec>,
    owner: mpsc::Sender<Message<S>>,
    launched: Option<S::Launched>,
    instance: Option<Arc<S::Instance>>,
    /// The instance has stopped answering, so waiting for its calls is of no use.
    is_unresponsive: bool,
}

impl<S: Service> Runner<S> {
    pub fn new(
        id: InstanceId,
        name: &str,
        service: Arc<S>,
        spec: Arc<S::Spec>,
        owner: mpsc::Sender<Message<S>>,
    ) -> Self {
        let name = name.to_owned();
        Self {
            id,
            name,
            service,
            spec,
            owner,
            launched: None,
            instance: None,
            is_unresponsive: false,
        }
    }

    pub async fn run(mut self, mut drain_deadline: watch::Receiver<DrainDeadline>) {
        let failure = tokio::select! {
            biased;
            _ = drain_deadline.wait_for(Option::is_some) => None,
            failure = self.serve() => Some(failure),
        };
        let is_dead = failure.as_ref().is_some_and(|failure| failure.loss != Loss::Unhealthy);
        if let Some(failure) = failure {
            self.report(Report::Lost(failure)).await;
        }
        if !is_dead && !self.is_unresponsive {
            self.drain(&mut drain_deadline).await;
        }
        match self.process() {
            Some(process) if is_dead => process.kill().await,
            Some(process) => process.stop(S::timeouts(&self.spec).stop).await,
            None => {}
        }
        // Whatever the launch holds, such as a socket, is released before the owner is told.
        self.launched = None;
        self.report(Report::Gone).await;
    }

    /// Starts the instance and watches it. Returns only when it fails.
    async fn serve(&mut self) -> Failure {
        self.await_dependencies().await;
        // Boxed, so that a running instance does not carry the state of its start.
        let instance = match Box::pin(self.start()).await {
            Ok(instance) => self.instance.insert(Arc::new(instance)).clone(),
            Err(error) => return self.failure(Loss::Died, format!("{error:#}")),
        };
        self.report(Report::Ready(Arc::clone(&instance))).await;

        let unreachable = async {
            let why = S::traffic(&instance).unreachable().await;
            sleep(EXIT_GRACE).await;
            why.to_owned()
        };
        let (supervision, pid) = (S::supervision(&self.spec), self.process().map(Process::pid));
        let probes = supervision.and_then(|supervision| supervision.health);
        let memory_cap = supervision.and_then(|supervision| supervision.memory);
        let (why, is_unresponsive) = tokio::select! {
            biased;
            exit = exit_of(self.process()) => {
                let loss = if exit.success() { Loss::Finished } else { Loss::Died };
                return self.failure(loss, describe_exit(exit));
            }
            why = unreachable => (why, false),
            why = health::until_unresponsive::<S>(&self.name, &instance, probes) => (why, true),
            why = health::until_too_large(pid, memory_cap) => (why, false),
        };
        self.is_unresponsive = is_unresponsive;
        Failure { loss: Loss::Unhealthy, why, last_output: String::new() }
    }

    async fn await_dependencies(&self) {
        for dependency in self.service.dependencies(&self.spec) {
            if !dependency.becomes_ready().await {
                let why = format!("is waiting for `{}`, which is not ready", dependency.name());
                self.report(Report::Blocked(why)).await;
                dependency.recovered().await;
                self.report(Report::Unblocked).await;
            }
        }
    }

    async fn start(&mut self) -> anyhow::Result<S::Instance> {
        let deadline = StartDeadline::after(S::timeouts(&self.spec).start);
        let launched = &*self.launched.insert(self.service.launch(&self.spec, deadline).await?);
        let process = S::process(launched);
        if let Some(process) = process {
            let _ = self.owner.send(Message::Report(self.id, Report::Spawned(process.pid()))).await;
        }
        tokio::select! {
            biased;
            exit = exit_of(process) => Err(anyhow!("{} before it was ready", describe_exit(exit))),
            instance = self.service.ready(launched, deadline) => instance,
        }
    }

    /// Waits for the owner to set the deadline, and then for the calls in flight.
    async fn drain(&self, drain_deadline: &mut watch::Receiver<DrainDeadline>) {
        let Some(instance) = &self.instance else { return };
        let traffic = S::traffic(instance);
        while let Ok(Some(deadline)) = drain_deadline.wait_for(Option::is_some).await.map(|at| *at)
        {
            tokio::select! {
                biased;
                () = traffic.drained() => break,
                _ = exit_of(self.process()) => break,
                () = sleep_until(deadline) => {
                    let (module, calls) = (&self.name, traffic.in_flight());
                    tracing::warn!(module, "stopping with calls still in flight: {calls}");
                    break;
                }
                Ok(()) = drain_deadline.changed() => {}
            }
        }
        S::disconnect(instance);
    }

    fn process(&self) -> Option<&Process> {
        S::process(self.launched.as_ref()?)
    }

    fn failure(&self, loss: Loss, why: String) -> Failure {
        let last_output = self.process().map(|process| process.output.last_output());
        Failure { loss, why, last_output: last_output.unwrap_or_default() }
    }

    async fn report(&self, report: Report<S>) {
        // The owner outlives its runners, since dropping the owner cancels them.
        let _ = self.owner.send(Message::Report(self.id, report)).await;
    }
}

/// Waits for the process to end. Without a process it never returns.
async fn exit_of(process: Option<&Process>) -> ExitStatus {
    match process {
        Some(process) => process.exited().await,
        None => std::future::pending().await,
    }
}
