//! A project brought to life: its state folder held, its modules supervised, its calls answered.

pub mod entries;
mod installs;
mod preflight;
mod record;
mod reload;
mod sockets;
pub mod state;
mod status;
mod tickets;
mod watch;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use lf_protocol::slots::Store;
use lf_protocol::{Kind, Slot};
use tokio::net::TcpListener;
use tokio::sync::SetOnce;
use tokio::time::Instant;

pub use preflight::{preflight, unfit_connections};
pub use record::{AlreadyRunning, Record};
pub use reload::Reloaded;
pub use status::{ModuleStatus, Status};

pub use self::record::VERSION as RECORD_VERSION;
use crate::call::{CallPath, PublicUrl};
use crate::config::{Filler, ModuleSpec, Problems, Project, Secret};
use crate::connectors::Connectors;
use crate::credentials::Credentials;
use crate::dispatch::ReadManifest;
use crate::events::Events;
use crate::files::Documents;
use crate::limits::Limits;
use crate::logs::{Logbook, Mask};
use crate::recording::Recorder;
use crate::records::Records;
use crate::runs::Runs;
use crate::slots::{OwnStore, Slots};
use crate::supervisor::{Module, ModuleError, Protected, Supervisor, Surroundings};
use crate::transport::listen;
use crate::transport::tls::Identity;
use installs::StoredInstalls;
pub use record::Lock;
use sockets::SocketDir;

/// How long a shutdown waits for permits to be given back, which would otherwise have to lapse.
const LAST_RELEASES: Duration = Duration::from_secs(2);

/// Why a command about a module was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("there is no module `{name}`; {hint}")]
    Unknown { name: String, hint: String },
    #[error("lf is shutting down")]
    Closing,
    #[error(transparent)]
    Config(Problems),
    #[error(transparent)]
    Module(#[from] ModuleError),
}

pub struct Host {
    /// As it was when the host started. The modules' present specs are the supervisor's.
    pub project: Project,
    pub identity: Option<Arc<Identity>>,
    pub api_token: Secret,
    pub tickets: tickets::Tickets,
    pub logbook: Arc<Logbook>,
    pub calls: Arc<CallPath>,
    pub connectors: Arc<Connectors>,
    pub events: Arc<Events>,
    pub records: Arc<Records>,
    pub store: Arc<dyn Store>,
    pub slots: Arc<Slots>,
    pub supervisor: Arc<Supervisor>,
    /// Where the modules' doors are to be served.
    pub door_listener: Arc<TcpListener>,
    desk: entries::Desk,
    url: OnceLock<String>,

    opened: Instant,
    reloading: tokio::sync::Mutex<()>,
    reloads: tokio::sync::watch::Sender<reload::Reloads>,
    /// When the host was first asked to shut down.
    closing: SetOnce<Instant>,
    sockets: SocketDir,
    lock: Lock,
}

impl Host {
    /// Takes the state folder and opens the store, but starts no module.
    /// Fails with [`AlreadyRunning`] if a host has it.
    ///
    /// A process opens one host, on its main thread: children die with the thread that spawned them.
    pub async fn open(project: Project, logbook: Arc<Logbook>) -> anyhow::Result<Arc<Self>> {
        Self::open_within(project, logbook, Duration::ZERO).await
    }

    /// As [`open`](Self::open), for a host that stays. A database that is starting too has as long
    /// to come up as a module has. The first host on a shared store sets the key that all must have.
    pub async fn open_to_serve(
        project: Project,
        logbook: Arc<Logbook>,
    ) -> anyhow::Result<Arc<Self>> {
        let patience = project.start_timeout;
        let host = Self::open_within(project, logbook, patience).await?;
        if host.store.is_shared() {
            host.calls.credentials.vault().key().await?;
        }
        Ok(host)
    }

    async fn open_within(
        project: Project,
        logbook: Arc<Logbook>,
        patience: Duration,
    ) -> anyhow::Result<Arc<Self>> {
        let state_dir = &project.location.state_dir;
        state::prepare(&project.location)?;
        let lock = Lock::acquire(state_dir).await?;
        let api_token = state::api_token(state_dir)?;
        let own_store = OwnStore::of(&project, patience).await?;
        // Hosts that share a store are one team. A store that is a module must be told a team to start.
        let team = project.team.clone().or(own_store.as_ref().map(|it| it.tenant.clone()));
        let team = team.map_or_else(|| state::team(state_dir), Ok)?;
        let sockets = SocketDir::create(state_dir)?;
        let door_listener = listen((Ipv4Addr::LOCALHOST, 0).into())
            .map(Arc::new)
            .context("cannot listen on loopback")?;
        let surroundings = Surroundings {
            team: team.parse().context("the team's id is not a UUID; set `team`")?,
            socket_dir: sockets.path().into(),
            host_url: format!("http://{}", door_listener.local_addr()?),
            has_browser: project.core.contains_key(&Slot::Browser),
            protected: Protected::of(&project).and(sockets.path()),
        };
        let installs = StoredInstalls::default();
        let supervisor = Supervisor::new(
            Arc::clone(&logbook),
            ReadManifest,
            installs.clone(),
            surroundings.clone(),
        )
        .context("cannot start the guardian process")?;
        project.modules.iter().for_each(|spec| drop(supervisor.add(Arc::clone(spec))));
        let slots = Arc::new(Slots::open(&project, own_store, &supervisor).await?);
        let store = Arc::clone(&slots.store);
        let (key, written) = (project.key.clone(), project.connections.clone());
        let credentials =
            Arc::new(Credentials::new(Arc::clone(&store), key, written, project.max_body_size));
        installs.0.get_or_init(|| Arc::downgrade(&credentials));
        let limits = Limits::new(Arc::clone(&slots.limiter), team);
        let calls = Arc::new(CallPath {
            max_body_size: project.max_body_size,
            credentials,
            files: Documents::new(Arc::clone(&slots)),
            public_url: OnceLock::new(),
            recorder: OnceLock::new(),
            limits,
            metrics: Default::default(),
            runs: Runs::new(Arc::clone(&store), project.max_run_cost),
            surroundings,
        });
        let records = Records::new(Arc::clone(&slots));
        let connectors = Connectors::new(&project, Arc::clone(&calls), Arc::clone(&supervisor));
        let events = Events::new(
            &project,
            Arc::clone(&store),
            Arc::clone(&calls),
            Arc::clone(&connectors),
            Arc::clone(&records),
            Arc::clone(&supervisor),
        );
        let identity = project.tls.as_ref().map(Identity::load).transpose()?.map(Arc::new);
        let (opened, (url, reloading, closing)) = (Instant::now(), Default::default());
        Ok(Arc::new(Self {
            project,
            identity,
            api_token,
            tickets: Default::default(),
            logbook,
            calls,
            connectors,
            events,
            records,
            store,
            slots,
            supervisor,
            door_listener,
            desk: Default::default(),
            url,
            opened,
            reloading,
            reloads: Default::default(),
            closing,
            sockets,
            lock,
        }))
    }

    pub fn control_socket(&self) -> PathBuf {
        self.sockets.path().join("lf.sock")
    }

    /// Lets other commands find this host. `doors` is where it listens for the outside.
    pub fn publish(&self, url: String, doors: String) -> anyhow::Result<()> {
        let named = self.project.public_url.clone();
        self.calls
            .public_url
            .get_or_init(|| PublicUrl { is_guess: named.is_none(), url: named.unwrap_or(doors) });
        let url = self.url.get_or_init(|| url).clone();
        self.lock.publish(&Record::new(self.control_socket(), url))
    }

    /// Records the applications' calls from now on.
    pub fn record_to(&self, file: &Path) -> anyhow::Result<()> {
        let recorder = Recorder::open(file, Mask::new([&self.api_token]))?;
        self.calls.recorder.get_or_init(|| recorder);
        Ok(())
    }

    /// Writes the runs that nobody has ended.
    pub async fn finish_recording(&self) -> anyhow::Result<()> {
        let Some(recorder) = self.calls.recorder.get() else { return Ok(()) };
        Ok(recorder.finish().await?)
    }

    pub fn module(&self, name: &str) -> Result<Arc<Module>, CommandError> {
        self.supervisor.module(name).ok_or_else(|| {
            let modules = self.supervisor.modules();
            let names: Vec<_> = modules.iter().map(|module| module.name()).collect();
            let name = &name[..name.floor_char_boundary(100)];
            CommandError::Unknown {
                name: name.to_owned(),
                hint: crate::suggest::hint(name, &names),
            }
        })
    }

    /// Starts every module that runs from the start, and then the listens. Returns when each is ready
    /// or has failed once.
    pub async fn start_all(&self) {
        // Dependencies are asked first, so that no dependant finds one still stopped.
        let modules =
            self.project.modules.iter().filter_map(|spec| self.supervisor.module(&spec.name));
        let modules: Vec<_> = modules.collect();
        join_all(modules.iter().map(|module| self.boot(module))).await;
        self.events.start().await;
    }

    /// Starts a module, and those that it comes after.
    pub async fn start(&self, name: &str) -> Result<ModuleStatus, CommandError> {
        let module = self.startable(name)?;
        let dependencies = self.dependencies(&module);
        let starts = dependencies.iter().chain([&module]).map(|module| module.start());
        join_all(starts).await.into_iter().collect::<Result<(), _>>()?;
        Ok(self.status_of(&module))
    }

    pub async fn stop(&self, name: &str) -> Result<ModuleStatus, CommandError> {
        let module = self.module(name)?;
        module.stop(Instant::now()).await?;
        Ok(self.status_of(&module))
    }

    pub async fn restart(&self, name: &str) -> Result<ModuleStatus, CommandError> {
        let module = self.startable(name)?;
        module.restart().await?;
        Ok(self.status_of(&module))
    }

    /// Refuses new calls and starts from now on, and asks whoever runs the host to shut it down.
    pub fn close(&self) -> Instant {
        let _ = self.closing.set(Instant::now());
        self.events.stop();
        self.closing.get().copied().unwrap_or_else(Instant::now)
    }

    pub fn is_closing(&self) -> bool {
        self.closing.initialized()
    }

    pub async fn closing(&self) {
        self.closing.wait().await;
    }

    /// Drains every module at once, and stops each when all that come after it have stopped.
    pub async fn shut_down(&self) {
        let since = self.close();
        // A refresh may need its module, and a token that it has rotated exists nowhere else.
        self.calls.credentials.settled().await;
        let modules = self.supervisor.modules();
        let stopped: Vec<_> =
            modules.iter().map(|module| (module.spec(), SetOnce::new())).collect();
        let stop = async |(module, (_, done)): (&Arc<Module>, &(_, SetOnce<()>))| {
            let dependants =
                stopped.iter().filter(|(spec, _)| spec.after.iter().any(|it| it == module.name()));
            join_all(dependants.map(|(_, done)| done.wait())).await;
            if self.fills_a_slot(module.name()) {
                self.events.settled().await;
                self.calls.credentials.settled().await;
                let _ = tokio::time::timeout(LAST_RELEASES, self.calls.limits.settled()).await;
            }
            let _ = module.stop(since).await;
            let _ = done.set(());
        };
        join_all(modules.iter().zip(&stopped).map(stop)).await;
        self.events.settled().await;
        self.calls.credentials.settled().await;
        self.sockets.remove();
    }

    /// Ends every module now.
    pub async fn kill(&self) {
        self.close();
        self.supervisor.kill_all().await;
        self.sockets.remove();
    }

    async fn boot(&self, module: &Module) -> Result<(), CommandError> {
        if self.is_in_use(&module.spec()) {
            module.boot().await?;
        }
        Ok(())
    }

    /// False only for a core module that no slot names.
    fn is_in_use(&self, spec: &ModuleSpec) -> bool {
        spec.kind != Some(Kind::Core) || self.fills_a_slot(&spec.name)
    }

    fn fills_a_slot(&self, name: &str) -> bool {
        self.project.core.values().filter_map(Filler::installed).any(|filler| filler == name)
    }

    fn startable(&self, name: &str) -> Result<Arc<Module>, CommandError> {
        if self.is_closing() { Err(CommandError::Closing) } else { self.module(name) }
    }

    /// Everything that `module` comes after, directly or not.
    fn dependencies(&self, module: &Module) -> Vec<Arc<Module>> {
        let (mut found, mut seen, mut pending) =
            (Vec::new(), BTreeSet::new(), module.spec().after.clone());
        while let Some(name) = pending.pop() {
            if let Some(dependency) = self.supervisor.module(&name).filter(|_| seen.insert(name)) {
                pending.extend_from_slice(&dependency.spec().after);
                found.push(dependency);
            }
        }
        found
    }
}
