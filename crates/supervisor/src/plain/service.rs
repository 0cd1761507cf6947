//! Tells the supervisor how to run a plain process.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures_util::FutureExt;
use lf_base::display_duration;
use lf_config::{ProcessSpec, Ready, Supervision, Timeouts};
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout};

use super::launcher::{Launcher, Resources};
use super::ready;
use crate::logs;
use crate::process::Process;
use crate::reaper::describe_exit;
use crate::service::{Dependency, Service, StartDeadline};
use crate::traffic::Traffic;

/// A process with no `ready` must last this long, so that a mistyped command fails its start.
const MIN_RUN_TIME: Duration = Duration::from_millis(250);

pub struct ProcessService(pub(super) Arc<Resources>);

pub struct Launched {
    launcher: Arc<Launcher>,
    process: Process,
    /// Set once the line that `ready.log` names has been printed.
    logged: Arc<SetOnce<()>>,
}

pub struct Instance {
    pub ready_since: Instant,
    launcher: Arc<Launcher>,
    /// No call goes to a plain process, so it is always drained.
    traffic: Traffic,
}

impl Service for ProcessService {
    const NOUN: &str = "process";

    type Spec = ProcessSpec;
    type Launched = Launched;
    type Instance = Instance;
    type Description = ();

    fn timeouts(spec: &ProcessSpec) -> Timeouts {
        spec.timeouts
    }

    fn supervision(spec: &ProcessSpec) -> Option<&Supervision> {
        Some(&spec.process.supervision)
    }

    fn dependencies(&self, spec: &ProcessSpec) -> impl Iterator<Item = Arc<dyn Dependency>> + Send {
        let api = spec.api.is_some().then(|| Arc::clone(&self.0.api) as Arc<dyn Dependency>);
        spec.after.iter().filter_map(|name| self.0.registry.find(name)).chain(api)
    }

    async fn launch(&self, spec: &Arc<ProcessSpec>, _: StartDeadline) -> Result<Launched> {
        if let Some(port) = spec.ready.port() {
            ready::ensure_free(port).await?;
        }
        let logged = Arc::new(SetOnce::new());
        let (seen, awaited) = (Arc::clone(&logged), spec.ready.clone());
        let watch = Box::new(move |_, line: &str| {
            if let Ready::Log(text) = &awaited
                && !seen.initialized()
                && logs::plain(line).contains(text)
            {
                let _ = seen.set(());
            }
            false
        });
        let (launcher, process) = Launcher::launch(&self.0, spec, watch).await?;
        Ok(Launched { launcher: Arc::new(launcher), process, logged })
    }

    fn process(launched: &Launched) -> Option<&Process> {
        Some(&launched.process)
    }

    async fn ready(&self, launched: &Launched, deadline: StartDeadline) -> Result<Instance> {
        let Launched { launcher, process, logged } = launched;
        match &launcher.spec.ready {
            Ready::Running => {
                // An exit with status 0 is no failed start: `restart` says what follows it.
                if timeout(MIN_RUN_TIME, process.exited()).await.is_ok_and(|exit| !exit.success()) {
                    pending().await
                }
            }
            Ready::Exit => {
                let exit = deadline.run("finish", process.exited()).await?;
                ensure!(exit.success(), describe_exit(exit));
                process.finish();
                if launcher.spec.stop_command.is_none() {
                    launcher.revoke_token();
                }
            }
            Ready::Log(text) => _ = deadline.run(&format!("print `{text}`"), logged.wait()).await?,
            Ready::Port(_) | Ready::Http(_) | Ready::Command(_) => {
                ready::poll(launcher, deadline).await?
            }
        }
        let (launcher, traffic) = (Arc::clone(launcher), Traffic::default());
        Ok(Instance { ready_since: Instant::now(), launcher, traffic })
    }

    async fn probe(instance: &Instance, limit: Duration) -> Result<()> {
        let late = |_| anyhow!("did not pass its check within {}", display_duration(limit));
        timeout(limit, ready::check(&instance.launcher)).await.map_err(late)?
    }

    fn traffic(instance: &Instance) -> &Traffic {
        &instance.traffic
    }

    fn describe(_: &Instance) {}

    fn address(instance: &Instance) -> String {
        instance.launcher.spec.dir.display().to_string()
    }

    fn disconnect(_: &Instance) {}

    /// A process that was too slow to start has its `stopTimeout` too, since it may be a database.
    async fn stop(Launched { launcher, process, .. }: &Launched, _: Option<Duration>) {
        let ProcessSpec { name: module, stop_command, stop_signal, timeouts, .. } = &*launcher.spec;
        if let Some(script) = stop_command {
            let limit = display_duration(timeouts.stop).to_string();
            let late = |_| anyhow!("did not finish within {limit} (stopTimeout)");
            if let Err(error) =
                timeout(timeouts.stop, launcher.run(script)).await.map_err(late).flatten()
            {
                tracing::warn!(module, "its `stopCommand` {error:#}");
            }
        }
        match process.exited().now_or_never() {
            Some(_) => process.kill().await,
            None => process.stop(*stop_signal, timeouts.stop).await,
        }
    }
}
