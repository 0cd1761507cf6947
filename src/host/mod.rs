//! A running project. [`Host`] builds the parts, and orders their start.

mod addresses;
mod api_gate;
mod check;
mod commands;
mod descriptors;
mod features;
mod folder_watch;
mod installs;
mod processes;
mod readings;
mod reload;
mod services;
mod shutdown;
mod sockets;
mod state_files;
mod status;
pub mod stop_note;
pub mod systemd;
mod tickets;
mod units;
pub mod upgrade;
pub mod watch;

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use lf_base::{Mask, Secret};
use lf_call::modules::HostInfo;
use lf_call::recording::Recorder;
use lf_call::slots::BundledStore;
use lf_config::Project;
use lf_discovery::{Lock, state};
use lf_features::backup::refuse_unfinished_restore;
use lf_features::tokens::Tokens;
use lf_http::tls::Identity;
use lf_protocol::Slot;
use lf_supervisor::Protected;
use lf_supervisor::logs::LogBuffer;
use lf_supervisor::signals::Signals;
use tokio_util::task::AbortOnDropHandle;

use self::addresses::Addresses;
use self::api_gate::ServedApi;
pub use self::check::check;
pub use self::commands::{CommandError, ModuleCommands};
use self::features::Features;
pub use self::folder_watch::FolderWatch;
pub use self::processes::Processes;
pub use self::reload::Reloader;
use self::services::Services;
pub use self::shutdown::Shutdown;
use self::sockets::Sockets;
pub use self::state_files::StateFiles;
pub use self::status::StatusReporter;
pub use self::tickets::{Nonces, Tickets};
use self::upgrade::{Takeover, Upgrades};

/// The parts of one host. No part refers back to this struct.
pub struct Host {
    /// The project as it was when the host started. The supervisor has the modules' current specs.
    pub project: Arc<Project>,
    pub identity: Option<Arc<Identity>>,
    pub api_token: Secret,
    pub log_buffer: Arc<LogBuffer>,
    /// Where the modules' doors are to be served.
    pub door_listener: Arc<lf_http::Listeners>,
    pub addresses: Arc<Addresses>,
    pub state_files: StateFiles,
    pub services: Services,
    pub features: Features,
    pub modules: Arc<ModuleCommands>,
    pub reloader: Arc<Reloader>,
    pub status: Arc<StatusReporter>,
    pub shutdown: Arc<Shutdown>,
    pub upgrades: Arc<Upgrades>,
    pub tickets: Arc<Tickets>,
    pub nonces: Arc<Nonces>,
}

impl Host {
    /// Locks the state folder and opens the store, but starts no module, and only the processes
    /// that the slots need.
    /// Fails with [`lf_discovery::AlreadyRunning`] if another host has the folder.
    ///
    /// Open one host per process, on the main thread: a child dies with the thread that spawned it.
    pub async fn open(project: Project, log_buffer: Arc<LogBuffer>) -> anyhow::Result<Arc<Self>> {
        Self::build(Arc::new(project), log_buffer, Duration::ZERO, None).await
    }

    /// Like [`open`](Self::open), for a long-running host. A database that is still starting gets
    /// as long as a module does. The first host on a shared store sets the key that all must have.
    pub async fn open_to_serve(
        project: Project,
        log: Arc<LogBuffer>,
        takeover: Option<&Takeover>,
    ) -> anyhow::Result<Arc<Self>> {
        let store_timeout = project.start_timeout;
        let host = Self::build(Arc::new(project), log, store_timeout, takeover).await?;
        if host.services.store.is_shared()
            && let Err(error) = host.join_shared_store().await
        {
            host.services.processes.stop_all().await;
            return Err(error);
        }
        Ok(host)
    }

    async fn join_shared_store(&self) -> anyhow::Result<()> {
        self.services.credentials.vault().key().await?;
        Ok(self.features.events.adopt_store_clock().await?)
    }

    async fn build(
        project: Arc<Project>,
        log_buffer: Arc<LogBuffer>,
        store_timeout: Duration,
        takeover: Option<&Takeover>,
    ) -> anyhow::Result<Arc<Self>> {
        let state_dir = &project.location.state_dir;
        refuse_unfinished_restore(&project.location)?;
        state::prepare(&project.location)?;
        let lock = match takeover {
            Some(takeover) => Lock::adopt(takeover.lock(), state_dir)?,
            None => Lock::acquire(state_dir).await?,
        };
        let api_token = api_token(&project)?;
        let sockets = match takeover {
            Some(takeover) => Sockets::adopt(state_dir, &lock, takeover.control_path()),
            None => Sockets::create(state_dir, &lock)?,
        };
        let protected = Protected::of(&project, &[&sockets.dir.usual, &sockets.dir.spare]);
        let processes = Processes::new(&project, protected, log_buffer)?;
        let built = async {
            processes.start_core().await?;
            Self::assemble(project, (lock, api_token, sockets), &processes, store_timeout).await
        };
        let built = built.await;
        if built.is_err() {
            processes.stop_all().await;
        }
        built
    }

    async fn assemble(
        project: Arc<Project>,
        (lock, api_token, sockets): (Lock, Secret, Sockets),
        processes: &Arc<Processes>,
        store_timeout: Duration,
    ) -> anyhow::Result<Arc<Self>> {
        let state_dir = &project.location.state_dir;
        let bundled_store = BundledStore::of(&project, store_timeout).await?;
        // Hosts that share a store are one team. A store that is a module cannot supply the team,
        // since it needs one to start.
        let tenant = bundled_store.as_ref().map(|store| store.tenant.clone());
        let team = project.team.clone().or(tenant).map_or_else(|| state::team(state_dir), Ok)?;
        let state_files = StateFiles::of_store(bundled_store.as_ref())?.with_host(
            &project.location,
            &lock,
            &api_token,
        );
        stop_note::remove(state_dir);
        let door_listener = lf_http::listen((Ipv4Addr::LOCALHOST, 0).into());
        let door_listener = door_listener.context("cannot listen on loopback")?;
        let host_info = HostInfo {
            team: team.parse().context("the team's id is not a UUID; set `team`")?,
            socket_dir: sockets.dir.clone(),
            host_url: format!("http://{}", door_listener.local_addr()?),
            has_browser: project.core.contains_key(&Slot::Browser),
            protected: processes.resources().protected.clone(),
        };
        let services = Services::open(&project, host_info, team, bundled_store, processes).await?;
        services.history.mask.learn(std::slice::from_ref(&api_token));
        let identity = project.tls.as_ref().map(Identity::load).transpose()?.map(Arc::new);

        let features = Features::new(&services);
        let addresses = Addresses::new(&services, sockets, lock);
        let modules = ModuleCommands::new(&services);
        let events = &features.events;
        let reloader = Reloader::new(&services, &features, &modules, identity.clone());
        Ok(Arc::new(Self {
            status: StatusReporter::new(&services, events, &modules, &addresses, &reloader),
            shutdown: Shutdown::new(&services, events, &modules, &addresses),
            upgrades: Upgrades::new(&services, &reloader, &addresses),
            tickets: Arc::default(),
            nonces: Arc::default(),
            project,
            identity,
            api_token,
            log_buffer: Arc::clone(&services.log_buffer),
            door_listener: Arc::new(door_listener.into()),
            addresses,
            state_files,
            reloader,
            services,
            features,
            modules,
        }))
    }

    /// Starts the modules, then the listens, and then the processes that use the API, with the other
    /// processes alongside, and calls `on_started`. From then on it sweeps old runs and unfinished
    /// uploads, and reloads on each SIGHUP. Never returns.
    pub async fn run(&self, hangups: &mut Signals, on_started: impl FnOnce()) {
        let after_modules = async {
            self.services.runs.resume();
            self.features.events.start().await;
            self.services.processes.api_gate.open(ServedApi {
                url: self.addresses.local_url(),
                api_token: self.api_token.clone(),
                tokens: Arc::clone(&self.features.tokens),
            });
        };
        self.modules.boot_all(after_modules).await;
        lf_supervisor::memory::release_unused();
        on_started();
        let credentials = Arc::clone(&self.services.credentials);
        let has_secrets_slot = self.services.slots.secrets.is_some();
        let _mover = AbortOnDropHandle::new(tokio::spawn(async move {
            match has_secrets_slot {
                true => credentials.move_to_slot().await,
                false => credentials.report_left_in_slot().await,
            }
        }));
        let runs = Arc::clone(&self.services.runs);
        let _sweeper = AbortOnDropHandle::new(tokio::spawn(async move { runs.sweep().await }));
        let files = Arc::clone(&self.services.files);
        let _draft_sweeper = AbortOnDropHandle::new(tokio::spawn(files.keep_sweeping()));
        loop {
            // SIGHUPs that came during the start or the last reload cause one more reload.
            hangups.next().await;
            // The outcome is in the log.
            let _ = self.reloader.reload().await;
        }
    }

    /// Records the applications' calls from now on.
    pub fn record_to(&self, file: &Path) -> anyhow::Result<()> {
        let recorder = Recorder::open(file, Mask::new([&self.api_token]))?;
        self.services.recorder.get_or_init(|| recorder);
        Ok(())
    }

    /// Writes the recordings of runs that were never ended.
    pub async fn finish_recording(&self) -> anyhow::Result<()> {
        let Some(recorder) = self.services.recorder.get() else { return Ok(()) };
        Ok(recorder.finish().await?)
    }
}

/// A scoped token that was meant for an application would otherwise become the API token.
fn api_token(project: &Project) -> anyhow::Result<Secret> {
    let token = state::api_token(&project.location)?;
    anyhow::ensure!(
        !Tokens::is_scoped(token.expose().as_bytes()),
        "LF_API_TOKEN holds a scoped token, which can only be sent to a running host; run `lf up` \
         without it, and keep it out of the project's .env"
    );
    Ok(token)
}
