//! A project brought to life: its state folder held, its modules supervised, its calls answered.

pub mod entries;
mod installs;
mod open;
mod preflight;
mod reload;
mod shutdown;
mod sockets;
mod status;
pub mod systemd;
mod tickets;
mod watch;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use lf_api::status::ModuleStatus;
use lf_base::{Mask, Secret};
use lf_call::credentials::{Credentials, Refresher};
use lf_call::files::FileStore;
use lf_call::limits::Limits;
use lf_call::metrics::Metrics;
use lf_call::modules::{HostInfo, Module, ModuleError, Supervisor};
use lf_call::path::{CallPath, PublicUrl};
use lf_call::recording::Recorder;
use lf_call::runs::Runs;
use lf_call::slots::Slots;
use lf_config::{ModuleSpec, Project, SlotBackend};
use lf_discovery::{Lock, Record};
use lf_features::connectors::Connectors;
use lf_features::events::Events;
use lf_features::records::Records;
use lf_http::tls::Identity;
use lf_protocol::Kind;
use lf_protocol::slots::Store;
use lf_supervisor::logs::LogBuffer;
use lf_yaml::Problems;
use tokio::net::TcpListener;
use tokio::sync::SetOnce;
use tokio::time::Instant;

pub use self::preflight::{preflight, unfit_connections};
use self::sockets::SocketDir;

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
    pub log_buffer: Arc<LogBuffer>,
    pub calls: Arc<CallPath>,
    pub credentials: Arc<Credentials>,
    refresher: Arc<Refresher>,
    pub files: Arc<FileStore>,
    pub limits: Arc<Limits>,
    metrics: Arc<Metrics>,
    pub runs: Arc<Runs>,
    public_url: Arc<OnceLock<PublicUrl>>,
    pub recorder: Arc<OnceLock<Recorder>>,
    pub host_info: HostInfo,
    pub connectors: Arc<Connectors>,
    pub events: Arc<Events>,
    pub records: Arc<Records>,
    pub store: Arc<dyn Store>,
    pub slots: Arc<Slots>,
    pub supervisor: Arc<Supervisor>,
    /// Where the modules' doors are to be served.
    pub door_listener: Arc<TcpListener>,
    desk: entries::EntryEditor,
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
    pub fn control_socket(&self) -> PathBuf {
        self.sockets.path().join("lf.sock")
    }

    /// Lets other commands find this host. `doors` is where it listens for the outside.
    pub fn publish(&self, url: String, doors: String) -> anyhow::Result<()> {
        let named = self.project.public_url.clone();
        self.public_url
            .get_or_init(|| PublicUrl { is_guess: named.is_none(), url: named.unwrap_or(doors) });
        let url = self.url.get_or_init(|| url).clone();
        self.lock.publish(&Record::new(self.control_socket(), url))
    }

    /// Records the applications' calls from now on.
    pub fn record_to(&self, file: &Path) -> anyhow::Result<()> {
        let recorder = Recorder::open(file, Mask::new([&self.api_token]))?;
        self.recorder.get_or_init(|| recorder);
        Ok(())
    }

    /// Writes the runs that nobody has ended.
    pub async fn finish_recording(&self) -> anyhow::Result<()> {
        let Some(recorder) = self.recorder.get() else { return Ok(()) };
        Ok(recorder.finish().await?)
    }

    pub fn module(&self, name: &str) -> Result<Arc<Module>, CommandError> {
        self.supervisor.module(name).ok_or_else(|| {
            let modules = self.supervisor.modules();
            let names: Vec<_> = modules.iter().map(|module| module.name()).collect();
            let name = &name[..name.floor_char_boundary(100)];
            CommandError::Unknown {
                name: name.to_owned(),
                hint: lf_base::suggest::hint(name, &names),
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
        self.project.core.values().filter_map(SlotBackend::installed).any(|backend| backend == name)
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
