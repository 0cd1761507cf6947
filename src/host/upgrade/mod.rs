//! Replaces the binary of a running host. The process stays the same, and so keeps its id, its lock
//! on the state folder, its listeners and its idle connections.
//!
//! 1. While the old binary serves, the new one checks the project ([`preflight`]).
//! 2. The old binary leaves new requests unread, finishes the rest, and stops the modules.
//! 3. It runs the new binary in its own place, with a [`Handover`].
//! 4. The new binary starts the modules, and only then serves. If it fails first, or takes too long,
//!    it runs the old binary in its own place, with the same handover ([`Takeover`]).
//!
//! No two hosts ever run at once, so the store, the limiter's counts and the modules' ports each
//! have one user, as they do in a restart.

mod handover;
mod launch;
mod preflight;
mod takeover;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use lf_api::status::State;
use lf_api::upgrade::{Upgrade, UpgradeState};
use lf_base::FileIdentity;
use lf_call::modules::{Module, Supervisor};
use lf_config::Source;
use lf_supervisor::{Reaper, sys};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, mpsc};
use tokio_util::sync::CancellationToken;

pub use self::handover::{Descriptors, Handover, Role, Successor, VERSION as HANDOVER_VERSION};
use self::handover::{Notes, monotonic_now};
pub use self::launch::Launch;
pub use self::preflight::{Format, HANDOVER_FORMAT, Release};
pub use self::takeover::Takeover;
use super::addresses::Addresses;
use super::commands::CommandError;
use super::reload::Reloader;
use super::services::Services;

/// Begins upgrades, and knows how the last one went.
pub struct Upgrades {
    /// Set once the host has started.
    runner: SetOnce<Runner>,
    last: Mutex<Option<Upgrade>>,
    one_at_a_time: tokio::sync::Mutex<()>,
    shutdown: CancellationToken,
    reaper: Arc<Reaper>,
    supervisor: Arc<Supervisor>,
    reloader: Arc<Reloader>,
    addresses: Arc<Addresses>,
}

/// What `lf up` tells of itself.
pub struct Runner {
    pub launch: Arc<Launch>,
    pub release: Release,
    /// Takes each upgrade that has passed its checks, and carries it out.
    pub plans: mpsc::Sender<Plan>,
}

/// An upgrade that has passed its checks.
pub struct Plan {
    pub upgrade: Upgrade,
    checked: FileIdentity,
    /// The running binary, whose path may lead to the new one by now.
    previous: File,
    timeout: Duration,
    /// The local modules that were ready.
    ready: Vec<String>,
    paused_at: Duration,
}

impl Plan {
    /// Notes that new requests wait from now on.
    pub fn begin_pause(&mut self) {
        self.paused_at = monotonic_now();
    }
}

impl Upgrades {
    pub fn new(
        services: &Services,
        reloader: &Arc<Reloader>,
        addresses: &Arc<Addresses>,
    ) -> Arc<Self> {
        Arc::new(Self {
            runner: SetOnce::new(),
            last: Mutex::default(),
            one_at_a_time: tokio::sync::Mutex::default(),
            shutdown: services.closing.clone(),
            reaper: Arc::clone(&services.processes.resources().reaper),
            supervisor: Arc::clone(&services.supervisor),
            reloader: Arc::clone(reloader),
            addresses: Arc::clone(addresses),
        })
    }

    /// Lets upgrades begin.
    pub fn open(&self, runner: Runner) {
        let _ = self.runner.set(runner);
    }

    pub fn last(&self) -> Option<Upgrade> {
        self.last.lock().clone()
    }

    pub fn record(&self, upgrade: Upgrade) {
        *self.last.lock() = Some(upgrade);
    }

    /// Checks the binary on disk, and has the host hand over to it. An error has changed nothing.
    pub async fn begin(&self, timeout: Duration) -> anyhow::Result<Upgrade> {
        ensure!(cfg!(target_os = "linux"), "an upgrade needs Linux; restart lf instead");
        let busy = "another upgrade is under way";
        let _guard = self.one_at_a_time.try_lock().ok().context(busy)?;
        ensure!(self.last().is_none_or(|last| last.state != UpgradeState::Running), busy);
        let checked = async {
            let runner = self.runner.wait().await;
            let plan = self.plan(runner, timeout).await;
            plan.inspect_err(|error| tracing::error!("upgrade: nothing was changed: {error:#}"))
                .map(|plan| (runner, plan))
        };
        let checked = self.shutdown.run_until_cancelled(checked).await;
        let (runner, plan) = checked.ok_or(CommandError::Closing)??;
        let upgrade = plan.upgrade.clone();
        runner.plans.try_send(plan).map_err(|_| CommandError::Closing)?;
        self.record(upgrade.clone());
        Ok(upgrade)
    }

    async fn plan(
        &self,
        Runner { launch, release, .. }: &Runner,
        timeout: Duration,
    ) -> anyhow::Result<Plan> {
        let needs_restart = self.reloader.find_keys_needing_restart().await?;
        preflight::check_addresses(&needs_restart)?;
        let (binary, shown) = (&launch.binary, launch.binary.display());
        let checked = FileIdentity::at(binary).with_context(|| format!("cannot find {shown}"))?;
        let next =
            preflight::run(&self.reaper, launch, &self.reloader.named_file(), timeout).await?;
        let upgrade = Upgrade {
            state: UpgradeState::Running,
            binary: binary.clone(),
            migrates: release.formats_migrated_by(&next)?,
            from: release.version.clone(),
            to: next.version,
            paused_ms: None,
            error: None,
        };
        let previous = File::open(sys::own_binary()?).context("cannot open the running binary")?;
        let is_ready = |module: &Arc<Module>| {
            matches!(module.spec().source, Source::Local(_)) && module.view().state == State::Ready
        };
        let ready = self.supervisor.modules().into_iter().filter(is_ready);
        let ready = ready.map(|module| module.name().to_owned()).collect();
        Ok(Plan { upgrade, checked, previous, timeout, ready, paused_at: monotonic_now() })
    }

    /// Gathers what the next binary needs, once this one has stopped serving.
    pub fn hand_over(
        &self,
        plan: Plan,
        launch: &Launch,
        listeners: Descriptors,
        connections: Descriptors,
    ) -> Successor {
        let Plan { upgrade, checked, previous, timeout, ready, paused_at } = plan;
        let notes = Notes {
            upgrade,
            timeout,
            ready,
            paused_at,
            project_file: self.reloader.named_file(),
            state_dir: self.reloader.location().state_dir,
            control_path: self.addresses.control_socket(),
            has_terminal: launch.has_terminal,
        };
        let (lock, previous) = (self.addresses.lock_file(), Some(previous.into()));
        let handover = Handover { notes, lock, previous, listeners, connections };
        Successor { handover, checked }
    }
}
