//! Binds the addresses that a host serves on, or takes them over, and hands them on.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use futures_util::future::join_all;
use lf_config::ListenAddress;
use lf_http::{Listeners, reachable, tls};
use socket2::SockRef;
use tokio::net::{TcpListener, UnixListener};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::accept::{FINISH_TIMEOUT, Serving};
use super::phase::Phase;
use super::router::Routes;
use super::socket::Listener;
use super::table;
use crate::host::Host;
use crate::host::systemd::Inherited;
use crate::host::upgrade::{Descriptors, Role};

/// A control socket that has lost its name is kept for its connections, up to this many.
const MAX_CONTROL_LISTENERS: usize = 4;
/// One role for each set of listeners that is handed over. The control socket goes with `listen`.
const HANDED_OVER: [Role; 3] = [Role::Api, Role::Passed, Role::Public];

/// The listeners of one host. Dropping it closes them and their connections.
pub struct Server {
    host: Arc<Host>,
    /// The control socket and `listen`.
    own: Serving,
    /// The service manager's sockets, which outlive the host.
    passed: Serving,
    /// `publicListen`.
    public: Serving,
    /// The doors of the local modules, which get a new address with each host.
    local_doors: Serving,
    _local_door_task: AbortOnDropHandle<()>,
    /// Newest first.
    control: VecDeque<Served>,
    listeners: Vec<Served>,
}

struct Served {
    role: Role,
    listener: Arc<Listener>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    /// Serves on the control socket, and the doors on the modules' own listener.
    pub fn new(host: Arc<Host>) -> anyhow::Result<Self> {
        let mut server = Self::in_phase(host, Phase::Open);
        server.bind_control()?;
        Ok(server)
    }

    /// Takes over the previous binary's listeners, and returns the port of the first TCP listener.
    /// Only the local modules are served until [`resume`](Self::resume).
    pub fn take_over(host: Arc<Host>, listeners: Descriptors) -> anyhow::Result<(Self, u16)> {
        let (mut server, mut found) = (Self::in_phase(host, Phase::Held), Vec::new());
        let tls = server.tls()?;
        for (role, descriptor) in listeners {
            let listener = match SockRef::from(&descriptor).local_addr()?.is_unix() {
                true => Listener::Unix(UnixListener::from_std(descriptor.into())?),
                false => secured(TcpListener::from_std(descriptor.into())?, tls.as_ref()),
            };
            found.push((role, listener));
        }
        let port = server.serve_all(found)?;
        Ok((server, port))
    }

    /// Serves the connections that the previous binary parked, and those that have waited since.
    pub fn resume(&mut self, mut parked: Descriptors) {
        for role in HANDED_OVER {
            let connections = parked.extract_if(.., |(owner, _)| *owner == role);
            let connections = Vec::from_iter(connections.map(|(_, connection)| connection));
            self.serve(role, Listener::Parked(connections.into()));
            self.serving(role).enter(Phase::Open);
        }
    }

    fn in_phase(host: Arc<Host>, phase: Phase) -> Self {
        let all = Arc::new(Routes::All(Arc::clone(&host), table::routers(Arc::clone(&host))));
        let doors = || Routes::Doors(Arc::clone(&host));
        let local_doors = Serving::new(doors());
        Self {
            own: local_doors.beside(&all, phase),
            passed: local_doors.beside(&all, phase),
            public: local_doors.beside(&Arc::new(doors()), phase),
            _local_door_task: local_doors
                .spawn(Listener::Tcp(Arc::clone(&host.door_listener), None)),
            local_doors,
            control: VecDeque::new(),
            listeners: Vec::new(),
            host,
        }
    }

    /// Serves on a new control socket.
    pub fn bind_control(&mut self) -> anyhow::Result<()> {
        let socket = self.host.addresses.sockets.bind_control()?;
        self.serve(Role::Control, Listener::Unix(socket));
        Ok(())
    }

    /// Serves on `listen`, `publicListen` and `inherited` too, and makes the host known to other
    /// commands. Returns the port of the first TCP listener.
    pub fn listen(&mut self, Inherited { tcp, unix }: Inherited) -> anyhow::Result<u16> {
        let (tls, project, mut found) = (self.tls()?, &self.host.project, Vec::new());
        if tcp.is_empty() {
            found.push((Role::Api, secured(self.bind("listen", project.listen)?, tls.as_ref())));
        }
        if let Some(address) = project.public_listen {
            found.push((Role::Public, secured(self.bind("publicListen", address)?, tls.as_ref())));
        }
        found.extend(tcp.into_iter().map(|tcp| (Role::Passed, secured(tcp, tls.as_ref()))));
        found.extend(unix.into_iter().map(|unix| (Role::Passed, Listener::Unix(unix))));
        self.serve_all(found)
    }

    fn serve_all(&mut self, listeners: Vec<(Role, Listener)>) -> anyhow::Result<u16> {
        let Host { project, addresses, identity, .. } = &*self.host;
        let (mut api, mut public): (Option<SocketAddr>, _) = (None, None);
        for (role, listener) in &listeners {
            let Listener::Tcp(listener, _) = listener else { continue };
            let address = listener.local_addr()?;
            if *role == Role::Passed {
                let checked = project.check_listener(address);
                checked.context("cannot serve on a socket that was passed in LISTEN_FDS")?;
            }
            let first = if *role == Role::Public { &mut public } else { &mut api };
            first.get_or_insert(reachable(address));
        }
        let api = api.context("there is no TCP listener")?;
        let (doors, scheme) =
            (public.unwrap_or(api), if identity.is_some() { "https" } else { "http" });
        addresses.publish(format!("{scheme}://{api}"), format!("{scheme}://{doors}"))?;
        listeners.into_iter().for_each(|(role, listener)| self.serve(role, listener));
        Ok(api.port())
    }

    fn serve(&mut self, role: Role, listener: Listener) {
        let listener = Arc::new(listener);
        let served =
            Served { role, _task: self.serving(role).spawn(Arc::clone(&listener)), listener };
        if role == Role::Control {
            self.control.push_front(served);
            self.control.truncate(MAX_CONTROL_LISTENERS);
        } else {
            self.listeners.push(served);
        }
    }

    fn serving(&self, role: Role) -> &Serving {
        match role {
            Role::Control | Role::Api => &self.own,
            Role::Passed => &self.passed,
            Role::Public => &self.public,
        }
    }

    fn tls(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        let config = self.host.identity.clone().map(tls::server).transpose()?;
        Ok(config.map(|config| TlsAcceptor::from(Arc::new(config))))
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

    /// Whether requests are being served on a socket of the manager's.
    pub fn serves_passed(&self) -> bool {
        let is_passed = |served: &Served| {
            served.role == Role::Passed && !matches!(*served.listener, Listener::Parked(_))
        };
        self.passed.is_open() && self.listeners.iter().any(is_passed)
    }

    /// Leaves new connections to the manager's sockets for the next host, and returns when those
    /// that this host has accepted there have been served.
    pub async fn drain_passed(&self) {
        self.passed.enter(Phase::Draining);
        self.passed.restricted().await;
    }

    /// Lets each connection write the answer that it is working on, then closes everything.
    pub async fn finish(self) {
        let all = [&self.own, &self.passed, &self.public, &self.local_doors];
        all.iter().for_each(|serving| serving.enter(Phase::Finishing));
        // This ends the long polls of the log.
        self.host.log_buffer.close();
        let _ = timeout(FINISH_TIMEOUT, join_all(all.map(Serving::idle))).await;
    }

    fn copy_listeners(&self) -> io::Result<Descriptors> {
        let mut copies = Descriptors::new();
        for Served { role, listener, .. } in self.control.front().into_iter().chain(&self.listeners)
        {
            for descriptor in listener.descriptors() {
                copies.push((*role, descriptor.try_clone_to_owned()?));
            }
        }
        Ok(copies)
    }

    /// Leaves new requests for the next binary, apart from those to the doors. Returns when the
    /// others that have begun have been answered.
    pub async fn pause(&self) {
        let paused = [&self.own, &self.passed];
        paused.iter().for_each(|serving| serving.enter(Phase::DoorsOnly));
        join_all(paused.map(Serving::restricted)).await;
    }

    /// Leaves requests to the doors for the next binary too, apart from those of local modules.
    pub async fn pause_doors(&self) {
        let paused = HANDED_OVER.map(|role| self.serving(role));
        paused.iter().for_each(|serving| serving.enter(Phase::Parking));
        join_all(paused.map(Serving::idle)).await;
    }

    /// As [`finish`](Self::finish), but returns the listeners for [`take_over`](Self::take_over), and
    /// the connections that can be kept for [`resume`](Self::resume).
    pub async fn park(self) -> io::Result<(Descriptors, Descriptors)> {
        let _ = timeout(FINISH_TIMEOUT, self.pause_doors()).await;
        let parked = |role| self.serving(role).take_parked().into_iter().map(move |fd| (role, fd));
        Ok((self.copy_listeners()?, HANDED_OVER.into_iter().flat_map(parked).collect()))
    }
}

fn secured(listener: impl Into<Listeners>, tls: Option<&TlsAcceptor>) -> Listener {
    Listener::Tcp(Arc::new(listener.into()), tls.cloned())
}
