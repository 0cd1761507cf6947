//! Opens a byte stream to an origin, or listens for one.

use std::future::{Ready, ready};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use http::uri::Authority;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::rt::TokioIo;
use lf_base::Backoff;
use lf_protocol::Origin;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tower_service::Service;

/// Bounds a remote host's DNS lookup, TCP connect and TLS handshake together.
const REMOTE_TIMEOUT: Duration = Duration::from_secs(10);
/// No event announces that a full backlog has room again, so connecting is retried.
const BACKLOG_BACKOFF: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(20));

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

pub(crate) enum Connector {
    Unix(Uri),
    Loopback(SocketAddr),
    Http(HttpConnector, Uri),
    Https(HttpsConnector<HttpConnector>, Uri),
}

impl Connector {
    pub fn new(origin: &Origin, ca: Option<&Path>) -> anyhow::Result<Self> {
        Ok(match origin {
            Origin::Unix(path) => Self::Unix(hyperlocal::Uri::new(path, "/").into()),
            Origin::Http(authority) => match loopback(authority) {
                Some(address) => Self::Loopback(address),
                None => Self::Http(tcp(), format!("http://{authority}").parse()?),
            },
            Origin::Https(authority) => {
                Self::Https(https(tcp(), ca)?, format!("https://{authority}").parse()?)
            }
        })
    }

    pub async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Unix(uri) => local(|| hyperlocal::UnixConnector.call(uri.clone())).await,
            Self::Loopback(address) => local(|| connect_loopback(*address)).await,
            Self::Http(http, uri) => remote(http.clone().call(uri.clone())).await,
            Self::Https(https, uri) => remote(https.clone().call(uri.clone())).await,
        }
    }
}

pub(crate) fn host_header(origin: &Origin) -> &str {
    match origin {
        Origin::Unix(_) => "localhost",
        Origin::Http(authority) | Origin::Https(authority) => authority.as_str(),
    }
}

/// Opens TLS to `host` at one of the addresses in `to`. The name is not resolved again, so it
/// cannot lead to an address that was not checked.
pub(crate) async fn pinned(host: &Authority, to: Vec<SocketAddr>) -> io::Result<Box<dyn Stream>> {
    let mut tcp = HttpConnector::new_with_resolver(Resolved(to));
    tcp.enforce_http(false);
    let uri = format!("https://{host}").parse().map_err(io::Error::other)?;
    remote(https(tcp, None).map_err(io::Error::other)?.call(uri)).await
}

/// A resolver whose answer is known already.
#[derive(Clone)]
struct Resolved(Vec<SocketAddr>);

impl Service<Name> for Resolved {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        ready(Ok(self.0.clone().into_iter()))
    }
}

fn https<T>(tcp: T, ca: Option<&Path>) -> anyhow::Result<HttpsConnector<T>> {
    let tls = HttpsConnectorBuilder::new().with_tls_config(crate::tls::client(ca)?);
    Ok(tls.https_only().enable_http1().wrap_connector(tcp))
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector
}

fn loopback(authority: &Authority) -> Option<SocketAddr> {
    let ip: IpAddr = authority.host().trim_matches(['[', ']']).parse().ok()?;
    ip.is_loopback().then(|| SocketAddr::new(ip, authority.port_u16().unwrap_or(80)))
}

/// A full TCP backlog drops the SYN, and the kernel would wait a second to send another. This
/// returns `WouldBlock` instead, as a Unix socket does.
async fn connect_loopback(address: SocketAddr) -> io::Result<TcpStream> {
    let attempt = timeout(BACKLOG_BACKOFF.max, TcpStream::connect(address)).await;
    let stream = attempt.map_err(|_| io::ErrorKind::WouldBlock)??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn local<S: Stream, F>(attempt: impl Fn() -> F) -> io::Result<Box<dyn Stream>>
where
    F: Future<Output = io::Result<S>>,
{
    let mut failures = 0;
    loop {
        match attempt().await {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => failures += 1,
            outcome => return Ok(Box::new(outcome?)),
        }
        sleep(BACKLOG_BACKOFF.delay(failures)).await;
    }
}

async fn remote<S, E>(attempt: impl Future<Output = Result<S, E>>) -> io::Result<Box<dyn Stream>>
where
    TokioIo<S>: Stream,
    E: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    // The cause that a person needs (refused, unknown issuer) is at the end of the chain.
    let explain = |error: E| format!("{:#}", anyhow::Error::from_boxed(error.into()));
    let stream = timeout(REMOTE_TIMEOUT, attempt).await?.map_err(explain);
    Ok(Box::new(TokioIo::new(stream.map_err(io::Error::other)?)))
}

/// A TCP listener with room for a burst. The kernel lowers the backlog to `somaxconn`.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// An address that a client on this machine can connect to.
pub fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}
