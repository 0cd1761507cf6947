//! A host for one command: the running one, or else a temporary one.

use std::sync::Arc;

use futures_util::future::join_all;
use lf_client::{Client, Error};
use lf_config::{Project, SlotBackend};
use lf_discovery::AlreadyRunning;
use lf_protocol::{Address, Kind, Slot};
use lf_supervisor::logs::{Console, LogBuffer};

use super::project::ProjectArg;
use crate::host::Host;
use crate::server::Server;

/// What must be running for a command's work.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    Module(&'a str),
    /// The module that publishes this connector.
    Connector(&'a str),
    /// Every adapter and plugin module.
    Callable,
    Store,
    /// The `files` slot, and the module whose file is wanted.
    Files(Option<&'a str>),
}

impl<'a> Need<'a> {
    fn modules(self, project: &'a Project) -> Vec<&'a str> {
        let backend = |slot| project.core.get(&slot).and_then(SlotBackend::installed);
        let mut specs = project.modules.iter();
        let names = match self {
            Self::Module(name) => vec![Some(name)],
            Self::Connector(name) => {
                let owner = specs.find(|spec| spec.connector.iter().any(|own| own.name == name));
                vec![owner.map(|spec| spec.name.as_str())]
            }
            Self::Callable => {
                let callable = specs.filter(|spec| spec.kind != Some(Kind::Core));
                callable.map(|spec| Some(spec.name.as_str())).collect()
            }
            Self::Store => vec![backend(Slot::Store)],
            Self::Files(owner) => vec![backend(Slot::Store), backend(Slot::Files), owner],
        };
        names.into_iter().flatten().collect()
    }
}

/// Runs `work` with a client of a host. This is compiled once for each caller, so keep it small.
pub async fn with<T, E: Into<anyhow::Error>>(
    project: &ProjectArg,
    need: Need<'_>,
    work: impl AsyncFnOnce(&Client) -> Result<T, E>,
) -> anyhow::Result<T> {
    let (client, temporary) = Box::pin(connect(project, need)).await?;
    let outcome = work(&client).await;
    if let Some((_server, host)) = temporary {
        Box::pin(host.shutdown.run()).await;
    }
    outcome.map_err(Into::into)
}

/// Connects to the running host, or else opens a temporary one and returns that too.
///
/// A temporary host waits its turn for the state folder, starts only what is needed, and listens
/// only on its control socket.
async fn connect(
    project: &ProjectArg,
    need: Need<'_>,
) -> anyhow::Result<(Client, Option<(Server, Arc<Host>)>)> {
    let location = project.locate()?;
    match Client::at(&location) {
        Err(Error::NoHost(_)) => {}
        running => return Ok((running?, None)),
    }
    let host = match Host::open(project.load()?, LogBuffer::new(Console::silent())).await {
        Err(error) if error.is::<AlreadyRunning>() => return Ok((Client::at(&location)?, None)),
        host => host?,
    };
    let server = Server::new(Arc::clone(&host))?;
    let client = Client::build(
        Address::unix(host.addresses.control_socket()),
        None,
        host.api_token.clone(),
    )?;
    // If a start fails, so does the command, with the same message as on a running host.
    join_all(need.modules(&host.project).into_iter().map(|module| host.modules.start(module)))
        .await;
    Ok((client, Some((server, host))))
}
