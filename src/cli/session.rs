//! A host for one command: the running one, or else one that lasts as long as the command.

use std::sync::Arc;

use futures_util::future::join_all;
use lf_client::{Client, Error};
use lf_config::{Project, SlotBackend};
use lf_discovery::AlreadyRunning;
use lf_protocol::{Address, Kind, Slot};
use lf_supervisor::logs::{Console, LogBuffer};

use super::ProjectArg;
use crate::bundled::BUNDLE;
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

/// Runs `work` with a client of a host.
///
/// A host of our own takes the state folder in its turn, starts only what is needed, listens
/// only on its control socket, and is gone on return.
pub async fn with<T>(
    project: &ProjectArg,
    need: Need<'_>,
    work: impl AsyncFnOnce(&Client) -> T,
) -> anyhow::Result<T> {
    let location = project.locate()?;
    match Client::at(&location) {
        Err(Error::NoHost(_)) => {}
        running => return Ok(work(&running?).await),
    }
    let host = match Host::open(
        Project::load(&location, BUNDLE)?,
        LogBuffer::new(Console::silent()),
    )
    .await
    {
        Err(error) if error.is::<AlreadyRunning>() => {
            return Ok(work(&Client::at(&location)?).await);
        }
        host => host?,
    };
    let _server = Server::new(Arc::clone(&host))?;
    let client = Client::build(Address::unix(host.control_socket()), None, host.api_token.clone())?;
    let Project { core, modules, .. } = &host.project;
    let backend = |slot| core.get(&slot).and_then(SlotBackend::installed);
    let needed = match need {
        Need::Module(name) => vec![Some(name)],
        Need::Connector(name) => {
            let owner =
                modules.iter().find(|it| it.connector.as_ref().is_some_and(|it| it.name == name));
            vec![owner.map(|spec| spec.name.as_str())]
        }
        Need::Callable => {
            let callable = modules.iter().filter(|spec| spec.kind != Some(Kind::Core));
            callable.map(|spec| Some(spec.name.as_str())).collect()
        }
        Need::Store => vec![backend(Slot::Store)],
        Need::Files(owner) => vec![backend(Slot::Store), backend(Slot::Files), owner],
    };
    // If this fails, so does the work, with the same words as on a running host.
    join_all(needed.into_iter().flatten().map(|module| host.start(module))).await;
    let outcome = work(&client).await;
    host.shut_down().await;
    Ok(outcome)
}
