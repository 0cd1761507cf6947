//! Listens on TCP, in both address families wherever an address stands for both.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::task::Poll;
use std::time::Duration;

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// How long a server keeps an idle connection. A proxy in front must be the one to close it, or a
/// request may cross the close. nginx waits 60 s, Caddy 120 s and Google's load balancers 600 s.
pub const KEEP_ALIVE: Duration = Duration::from_secs(620);

/// A TCP listener with room for a burst. The kernel lowers the backlog to `somaxconn`.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    if address.ip() == Ipv6Addr::UNSPECIFIED {
        // Whether `[::]` takes IPv4 too would otherwise depend on a setting of the machine.
        SockRef::from(&socket).set_only_v6(false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// One or more listeners that share a port.
pub struct Listeners {
    first: TcpListener,
    second: Option<TcpListener>,
}

impl Listeners {
    /// Listens on `127.0.0.1` and, if the machine has it, on `::1`.
    ///
    /// A client may take `localhost` for either, so a chosen port must be free on both.
    pub fn localhost(port: u16) -> io::Result<Self> {
        let first = listen((Ipv4Addr::LOCALHOST, port).into())?;
        match listen((Ipv6Addr::LOCALHOST, first.local_addr()?.port()).into()) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && port != 0 => Err(error),
            second => Ok(Self { first, second: second.ok() }),
        }
    }

    /// The address of the first listener.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.first.local_addr()
    }

    pub fn iter(&self) -> impl Iterator<Item = &TcpListener> {
        [&self.first].into_iter().chain(&self.second)
    }

    pub async fn accept(&self) -> io::Result<TcpStream> {
        let accepted = poll_fn(|context| {
            let all = self.second.iter().chain([&self.first]);
            let mut polls = all.map(|listener| listener.poll_accept(context));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        let (stream, _) = accepted.await?;
        // Fails only on a connection that is already broken, which its first read reports.
        let _ = stream.set_nodelay(true);
        Ok(stream)
    }
}

impl From<TcpListener> for Listeners {
    fn from(first: TcpListener) -> Self {
        Self { first, second: None }
    }
}

/// An address that a client on this machine can connect to.
pub fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}
