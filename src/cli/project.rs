//! The `--config` flag, which says which project a command is for, and the way to its host.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use lf_client::{Client, Error};
use lf_config::{Project, SlotBackend};
use lf_discovery::{AlreadyRunning, Location};
use lf_protocol::{Address, Kind, Slot};
use lf_supervisor::logs::{Console, LogBuffer};
use lf_yaml::Problems;

use super::ui;
use crate::bundled::BUNDLE;
use crate::host::{Host, stop_note};
use crate::server::Server;

#[derive(clap::Args)]
pub struct ProjectArg {
    /// The project's lf.yaml [default: the nearest, from the working folder upwards]
    #[arg(long, short, global = true, env = "LF_CONFIG", value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,
}

impl ProjectArg {
    pub fn locate(&self) -> Result<Location, Problems> {
        Location::find(self.config.as_deref())
    }

    pub fn load(&self) -> Result<Project, Problems> {
        Project::load(&self.locate()?, BUNDLE)
    }

    /// The project's file as the user reached it, with its links unresolved. A shell keeps those of
    /// the working folder in `PWD`.
    pub fn named_file(&self, location: &Location) -> PathBuf {
        let cwd = std::env::current_dir().unwrap_or_default();
        let is_cwd = |folder: &PathBuf| folder.canonicalize().is_ok_and(|found| found == cwd);
        let folder = std::env::var_os("PWD").map(PathBuf::from).filter(is_cwd);
        let named = folder.unwrap_or(cwd).join(self.config.clone().unwrap_or_default());
        let name = location.file.file_name().unwrap_or_default();
        let is_root = |folder: &&Path| {
            folder.is_absolute() && folder.canonicalize().is_ok_and(|found| found == location.root)
        };
        named.ancestors().find(is_root).unwrap_or(&location.root).join(name)
    }

    /// A client of the project's running host.
    pub fn client(&self) -> anyhow::Result<Client> {
        let location = self.locate()?;
        let client = Client::at(&location);
        if matches!(client, Err(Error::NoHost(_))) {
            stop_note::read(&location.state_dir).inspect(|note| ui::note(note));
        }
        Ok(client?)
    }

    /// Runs `work` with a client of a host. It is compiled for each caller, so keep it small.
    pub async fn with_host<T, E: Into<anyhow::Error>>(
        &self,
        need: Need<'_>,
        work: impl AsyncFnOnce(&Client) -> Result<T, E>,
    ) -> anyhow::Result<T> {
        let (client, temporary) = Box::pin(self.connect(need)).await?;
        let outcome = work(&client).await;
        if let Some((_server, host)) = temporary {
            Box::pin(host.shutdown.run()).await;
        }
        outcome.map_err(Into::into)
    }

    /// Connects to the running host, or else opens a temporary one and returns that too.
    async fn connect(&self, need: Need<'_>) -> anyhow::Result<(Client, Option<TemporaryHost>)> {
        let location = self.locate()?;
        match Client::at(&location) {
            Err(Error::NoHost(_)) => {}
            running => return Ok((running?, None)),
        }
        let host = match Host::open(self.load()?, LogBuffer::new(Console::silent())).await {
            Err(error) if error.is::<AlreadyRunning>() => return Ok((self.client()?, None)),
            host => host?,
        };
        let server = Server::new(Arc::clone(&host))?;
        let address = Address::unix(host.addresses.control_socket());
        let client = Client::build(address, None, host.api_token.clone())?;
        // If a start fails, so does the command, with the same message as on a running host.
        let modules = need.modules(&host.project);
        join_all(modules.into_iter().map(|module| host.modules.start(module))).await;
        // That message only names the process that a module waits for, and there is no log to read.
        for process in host.services.processes.all() {
            let error = process.view().error.clone();
            error.inspect(|error| ui::note(format_args!("process `{}` {error}", process.name())));
        }
        if matches!(need, Need::Files(_)) {
            host.services.files.sweep().await;
        }
        Ok((client, Some((server, host))))
    }

    /// The start of a command line that selects this project again.
    pub fn invocation(&self) -> String {
        match &self.config {
            Some(file) if std::env::var_os("LF_CONFIG").as_deref() != Some(file.as_os_str()) => {
                format!("lf --config {}", shell_words::quote(&file.to_string_lossy()))
            }
            _ => "lf".into(),
        }
    }
}

/// A host for one command. It waits its turn for the state folder, starts only what is needed, and
/// listens only on its control socket.
type TemporaryHost = (Server, Arc<Host>);

/// What must be running for a command's work.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    Module(&'a str),
    Modules(&'a [String]),
    /// The module that publishes this connector.
    Connector(&'a str),
    /// Every adapter and plugin module.
    Callable,
    Store,
    /// Whatever keeps the connections.
    Connections,
    /// The `files` slot, and the module whose file is wanted.
    Files(Option<&'a str>),
}

impl<'a> Need<'a> {
    fn modules(self, project: &'a Project) -> Vec<&'a str> {
        let backend = |slot| project.core.get(&slot).and_then(SlotBackend::installed);
        let mut specs = project.modules.iter();
        let names = match self {
            Self::Module(name) => vec![Some(name)],
            Self::Modules(names) => names.iter().map(|name| Some(name.as_str())).collect(),
            Self::Connector(name) => {
                let owner = specs.find(|spec| spec.connector.iter().any(|own| own.name == name));
                vec![owner.map(|spec| spec.name.as_str())]
            }
            Self::Callable => {
                let callable = specs.filter(|spec| spec.kind != Some(Kind::Core));
                callable.map(|spec| Some(spec.name.as_str())).collect()
            }
            Self::Store => vec![backend(Slot::Store)],
            Self::Connections => vec![backend(Slot::Store), backend(Slot::Secrets)],
            Self::Files(owner) => vec![backend(Slot::Store), backend(Slot::Files), owner],
        };
        names.into_iter().flatten().collect()
    }
}
