//! The life of one copy of a module, in the one task that owns it: start, serve, drain, stop.
//!
//! A remote module's copy is the same, without the process.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::HeaderName;
use lf_base::{Mask, Secret};
use lf_config::{ModuleSpec, Source};
use lf_http::{Auth, AuthHeader, Endpoint};
use lf_protocol::{Address, TEAM_HEADER, display_duration};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::lifecycle::{CopyId, Loss};
use super::owner::Message;
use super::process::Process;
use super::reaper::describe_exit;
use super::{Instance, Supervisor, health};

/// A dying process refuses connections a moment before its exit is known, and the exit is the
/// better explanation.
const EXIT_GRACE: Duration = Duration::from_millis(200);

/// What a copy tells its owner. `Gone` is always sent, and last.
pub enum Report {
    /// It cannot start before something else is mended, and is waiting for that.
    Blocked(String),
    Unblocked,
    Spawned {
        pid: u32,
    },
    Ready(Arc<Instance>),
    Lost(Lost),
    Gone,
}

pub struct Lost {
    pub loss: Loss,
    pub why: String,
    /// Its last output, to follow `why`.
    pub last_output: String,
}

/// The owner's one order: stop, once your calls have ended or this instant has come.
pub type Dismissal = Option<Instant>;

pub struct Copy {
    id: CopyId,
    spec: Arc<ModuleSpec>,
    supervisor: Arc<Supervisor>,
    owner: mpsc::Sender<Message>,
    process: Option<Process>,
    instance: Option<Arc<Instance>>,
    /// It has stopped answering, so there is no use in waiting for its calls.
    is_silent: bool,
}

impl Copy {
    pub fn new(
        id: CopyId,
        spec: Arc<ModuleSpec>,
        supervisor: Arc<Supervisor>,
        owner: mpsc::Sender<Message>,
    ) -> Self {
        Self { id, spec, supervisor, owner, process: None, instance: None, is_silent: false }
    }

    pub async fn run(mut self, mut dismissal: watch::Receiver<Dismissal>) {
        let lost = tokio::select! {
            biased;
            _ = dismissal.wait_for(Option::is_some) => None,
            lost = self.live() => Some(lost),
        };
        let loss = lost.as_ref().map(|lost| lost.loss);
        if let Some(lost) = lost {
            self.report(Report::Lost(lost)).await;
        }
        let is_dead = matches!(loss, Some(Loss::Finished | Loss::Died));
        if !is_dead && !self.is_silent {
            self.drain(&mut dismissal).await;
        }
        match self.process.take() {
            Some(process) if is_dead => process.kill(&self.spec.name).await,
            Some(process) => process.stop(&self.spec.name, self.spec.timeouts.stop).await,
            None => {}
        }
        self.report(Report::Gone).await;
    }

    /// Starts and serves, and returns only with bad news.
    async fn live(&mut self) -> Lost {
        self.await_dependencies().await;
        // Boxed, so that a running module does not carry the state of its start.
        let instance = match Box::pin(self.start()).await {
            Ok(instance) => self.instance.insert(Arc::new(instance)).clone(),
            Err(error) => {
                return Lost {
                    loss: Loss::Died,
                    why: format!("{error:#}"),
                    last_output: self.last_output(),
                };
            }
        };
        self.report(Report::Ready(Arc::clone(&instance))).await;

        let unreachable = async {
            let why = instance.unreachable().await;
            sleep(EXIT_GRACE).await;
            why.to_owned()
        };
        let (supervision, pid) = (self.spec.supervision(), self.process.as_ref().map(Process::pid));
        let silent = health::until_silent(
            &instance,
            supervision.and_then(|it| it.health),
            &*self.supervisor.handshake,
        );
        let (why, is_silent) = tokio::select! {
            biased;
            exit = self.exited() => {
                let loss = if exit.success() { Loss::Finished } else { Loss::Died };
                return Lost { loss, why: describe_exit(exit), last_output: self.last_output() };
            }
            why = unreachable => (why, false),
            why = silent => (why, true),
            why = health::until_too_large(pid, supervision.and_then(|it| it.memory)) => (why, false),
        };
        self.is_silent = is_silent;
        Lost { loss: Loss::Unfit, why, last_output: String::new() }
    }

    async fn await_dependencies(&self) {
        for dependency in self.spec.after.iter().filter_map(|name| self.supervisor.module(name)) {
            if dependency.ready().await.is_err() {
                let why = format!("is waiting for `{}`, which is not ready", dependency.name());
                self.report(Report::Blocked(why)).await;
                dependency.recovered().await;
                self.report(Report::Unblocked).await;
            }
        }
    }

    async fn start(&mut self) -> anyhow::Result<Instance> {
        let deadline = Instant::now() + self.spec.timeouts.start;
        let complete = timeout_at(deadline, self.supervisor.installs.complete(&self.spec)).await;
        let spec = Arc::new(complete.map_err(|_| self.late("get its install from the store"))??);
        // Nearly always there is nothing to add, and the module's own spec can be shared.
        if spec != self.spec {
            self.spec = spec;
        }
        let spec = Arc::clone(&self.spec);
        let config = match &spec.source {
            Source::Local(config) => config,
            Source::Remote { address, ca } => {
                let endpoint = Endpoint::new(address.clone(), ca.as_deref())?
                    .with_outgoing(spec.outgoing()?)?;
                return self.greet(endpoint, spec.auth.as_ref(), &[], deadline).await;
            }
        };
        let host_info = &self.supervisor.host_info;
        self.process = Some(Process::spawn(&self.supervisor, host_info, &spec, config).await?);
        let process = self.process.as_ref().context("the process was just spawned")?;
        self.report(Report::Spawned { pid: process.pid() }).await;

        let becomes_ready = async {
            let address = self.await_address(process, deadline).await?;
            // `MODULE_TOKEN` is a bearer, whichever other header `auth` sends it in as well.
            let bearer = Auth { header: AuthHeader::Bearer, secret: process.auth.secret.clone() };
            let endpoint = Endpoint::new(address, None)?.with_auth(&bearer)?;
            let greeted = self.greet(endpoint, Some(&process.auth), &process.keys, deadline).await;
            if greeted.is_err() {
                sleep(EXIT_GRACE).await;
            }
            greeted.inspect(|instance| process.output.set_mask(instance.mask.clone()))
        };
        tokio::select! {
            biased;
            exit = self.exited() => Err(anyhow!("{} before it was ready", describe_exit(exit))),
            instance = becomes_ready => instance,
        }
    }

    async fn await_address(&self, process: &Process, deadline: Instant) -> anyhow::Result<Address> {
        timeout_at(deadline, process.address())
            .await
            .map_err(|_| self.late("print `listening unix:<path>` or `listening <port>` on stdout"))
    }

    async fn greet(
        &self,
        endpoint: Endpoint,
        auth: Option<&Auth>,
        tokens: &[Secret],
        deadline: Instant,
    ) -> anyhow::Result<Instance> {
        let team = self.supervisor.host_info.team.clone();
        let mut endpoint = endpoint.with_header(HeaderName::from_static(TEAM_HEADER), team);
        if let Some(auth) = auth {
            endpoint = endpoint.with_auth(auth)?;
        }
        let (spec, handshake) = (&self.spec, &self.supervisor.handshake);
        let mask = Mask::new(spec.install.values().chain(tokens));
        endpoint.hide_tokens_in(&mask);
        let masked = |error| anyhow!("{}", mask.text(&format!("{error:#}")));

        let manifest = timeout_at(deadline, handshake.greet(spec, &endpoint, &mask)).await;
        let manifest = manifest.map_err(|_| self.late("answer `manifest`"))?.map_err(masked)?;
        let instance = Instance::new(Arc::clone(spec), endpoint, tokens, manifest);
        let opened = timeout_at(deadline, handshake.open(&instance)).await;
        opened.map_err(|_| self.late("answer its slot's `open`"))?.map_err(masked)?;
        Ok(instance)
    }

    fn late(&self, awaited: &str) -> anyhow::Error {
        anyhow!(
            "did not {awaited} within {} (startTimeout)",
            display_duration(self.spec.timeouts.start)
        )
    }

    /// Waits for the order to stop, and then for the calls in flight. A later order may bring the
    /// deadline forward.
    async fn drain(&self, dismissal: &mut watch::Receiver<Dismissal>) {
        let Some(instance) = &self.instance else { return };
        while let Ok(Some(deadline)) = dismissal.wait_for(Option::is_some).await.map(|it| *it) {
            tokio::select! {
                biased;
                () = instance.traffic.drained() => break,
                _ = self.exited() => break,
                () = sleep_until(deadline) => {
                    let (module, calls) = (&self.spec.name, instance.traffic.in_flight());
                    tracing::warn!(module, "stopping with calls still in flight: {calls}");
                    break;
                }
                Ok(()) = dismissal.changed() => {}
            }
        }
        instance.endpoint.disconnect();
    }

    /// How the process ended. Without a process it never returns.
    async fn exited(&self) -> ExitStatus {
        match &self.process {
            Some(process) => process.exited().await,
            None => std::future::pending().await,
        }
    }

    fn last_output(&self) -> String {
        self.process.as_ref().map(|process| process.output.last_output()).unwrap_or_default()
    }

    async fn report(&self, report: Report) {
        // The owner outlives its copies: dropping it is what cancels them.
        let _ = self.owner.send(Message::Report(self.id, report)).await;
    }
}
