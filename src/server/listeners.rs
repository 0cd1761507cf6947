//! Binds the addresses that a host serves on.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use lf_config::ListenAddress;
use lf_http::{Listeners, reachable, tls};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::accept::{Listener, Serving};
use super::router::Routes;
use super::table;
use crate::host::Host;
use crate::host::systemd::Inherited;

/// A control socket that has lost its name is kept for its connections, up to this many.
const MAX_CONTROL_LISTENERS: usize = 4;

/// The listeners of one host. Dropping it closes them and their connections.
pub struct Server {
    host: Arc<Host>,
    serving: Serving,
    doors: Serving,
    /// Newest first.
    control: VecDeque<AbortOnDropHandle<()>>,
    listeners: Vec<AbortOnDropHandle<()>>,
}

impl Server {
    /// Serves on the control socket, and the doors on the modules' own listener.
    pub fn new(host: Arc<Host>) -> anyhow::Result<Self> {
        let serving =
            Serving::new(Routes::All(Arc::clone(&host), table::routers(Arc::clone(&host))));
        let doors = serving.with_routes(Routes::Doors(Arc::clone(&host)));
        let for_modules = doors.spawn(Listener::Tcp(Arc::clone(&host.door_listener), None));
        let (control, listeners) = (VecDeque::new(), vec![for_modules]);
        let mut server = Self { host, serving, doors, control, listeners };
        server.bind_control()?;
        Ok(server)
    }

    /// Serves on a new control socket.
    pub fn bind_control(&mut self) -> anyhow::Result<()> {
        let socket = self.host.addresses.sockets.bind_control()?;
        self.control.push_front(self.serving.spawn(Listener::Unix(socket)));
        self.control.truncate(MAX_CONTROL_LISTENERS);
        Ok(())
    }

    /// Serves on `listen`, `publicListen` and `inherited` too, and makes the host known to other
    /// commands. Returns the port of the first TCP listener.
    pub fn listen(&mut self, Inherited { tcp, unix }: Inherited) -> anyhow::Result<u16> {
        let tls = self.host.identity.clone().map(tls::server).transpose()?;
        let Host { project, addresses, .. } = &*self.host;
        for listener in &tcp {
            let checked = project.check_listener(listener.local_addr()?);
            checked.context("cannot serve on a socket that was passed in LISTEN_FDS")?;
        }
        let mut tcp = tcp.into_iter().map(Listeners::from);
        let first = tcp.next().map_or_else(|| self.bind("listen", project.listen), Ok)?;
        let public =
            project.public_listen.map(|address| self.bind("publicListen", address)).transpose()?;
        let address = reachable(first.local_addr()?);
        let doors = reachable(public.as_ref().unwrap_or(&first).local_addr()?);
        let scheme = if tls.is_some() { "https" } else { "http" };
        addresses.publish(format!("{scheme}://{address}"), format!("{scheme}://{doors}"))?;
        let tls = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
        let secured = |listener: Listeners| Listener::Tcp(listener.into(), tls.clone());
        self.listeners.extend(public.map(|public| self.doors.spawn(secured(public))));
        let listeners = tcp.chain([first]).map(secured).chain(unix.into_iter().map(Listener::Unix));
        self.listeners.extend(listeners.map(|listener| self.serving.spawn(listener)));
        Ok(address.port())
    }

    fn bind(&self, key: &str, address: ListenAddress) -> anyhow::Result<Listeners> {
        let bound = match address {
            ListenAddress::Localhost(port) => Listeners::localhost(port),
            ListenAddress::Exact(address) => lf_http::listen(address).map(Listeners::from),
        };
        bound.map_err(|error| {
            let file = self.host.project.location.file.display();
            anyhow!("cannot listen on {address}: {error}; set `{key}` in {file} to a free address")
        })
    }

    /// Lets each connection write the answer that it is working on, then closes everything.
    pub async fn finish(self) {
        let finished = self.serving.finish();
        // This ends the long polls of the log.
        self.host.log_buffer.close();
        finished.await;
    }
}
