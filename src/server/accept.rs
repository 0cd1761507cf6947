//! Accepts connections, and bounds what each may hold and for how long.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use lf_supervisor::sys;
use nix::sys::resource::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::router::Routes;

/// Bounds a TLS handshake, and the wait for the next request's head, which is the keep-alive time.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// For a client that has stopped reading its answer.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Closing with a refused body unread would reset the connection, and lose the refusal with it.
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_HEAD: usize = 64 * 1024;
const MAX_CONNECTIONS: usize = 16 * 1024;
/// A listener that is out of descriptors stays readable, and would spin.
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// How long the last answers may take to be written, once serving is to end.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

pub enum Listener {
    Unix(UnixListener),
    Tcp(Arc<TcpListener>, Option<TlsAcceptor>),
}

/// Serves one set of routes, on any number of listeners.
#[derive(Clone)]
pub struct Serving {
    routes: Arc<Routes>,
    /// Set by [`finish`](Self::finish). Each connection that may still answer holds a receiver.
    finishing: watch::Sender<bool>,
}

impl Serving {
    pub fn new(routes: Routes) -> Self {
        Self { routes: Arc::new(routes), finishing: watch::Sender::new(false) }
    }

    /// Serves other routes, and finishes together with `self`.
    pub fn with_routes(&self, routes: Routes) -> Self {
        Self { routes: Arc::new(routes), finishing: self.finishing.clone() }
    }

    /// Lets each connection write the answer that it is working on, and read no further request.
    /// The returned future waits for those answers.
    pub fn finish(&self) -> impl Future<Output = ()> {
        self.finishing.send_replace(true);
        timeout(FINISH_TIMEOUT, self.finishing.closed()).map(drop)
    }

    pub fn spawn(&self, listener: Listener) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(self.clone().run(listener)))
    }

    async fn run(self, listener: Listener) {
        let (mut connections, limit) = (JoinSet::new(), connection_limit());
        let mut failing = false;
        loop {
            let has_room = connections.len() < limit;
            let accepted = tokio::select! {
                accepted = self.accept(&listener), if has_room => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let was_failing = std::mem::replace(&mut failing, accepted.is_err());
            match accepted {
                Ok(connection) => drop(connections.spawn(connection)),
                Err(_) if was_failing => sleep(ACCEPT_RETRY_INTERVAL).await,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}{}", sys::advice(&error));
                    sleep(ACCEPT_RETRY_INTERVAL).await;
                }
            }
        }
    }

    async fn accept(&self, listener: &Listener) -> io::Result<BoxFuture<'static, ()>> {
        let (stream, tls) = match listener {
            Listener::Unix(listener) => {
                return Ok(self.clone().serve(listener.accept().await?.0).boxed());
            }
            Listener::Tcp(listener, tls) => (listener.accept().await?.0, tls),
        };
        let _ = stream.set_nodelay(true);
        let serving = self.clone();
        let Some(tls) = tls else { return Ok(serving.serve(stream).boxed()) };
        let handshake = timeout(HEAD_TIMEOUT, tls.accept(stream));
        Ok(Box::pin(async move {
            if let Ok(Ok(stream)) = handshake.await {
                serving.serve(stream).await;
            }
        }))
    }

    async fn serve(self, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
        self.serve_http(&mut stream).await;
        let _ = timeout(LINGER_TIMEOUT, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let mut stream = pin!(TimeoutWriter::new(stream));
        stream.as_mut().set_timeout_pinned(Some(WRITE_TIMEOUT));
        let service = service_fn(|request| self.routes.answer(request).map(Ok::<_, Infallible>));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_header_size(MAX_HEAD);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        let mut finishing = self.finishing.subscribe();
        tokio::select! {
            biased;
            _ = &mut connection => return,
            _ = finishing.wait_for(|&finishing| finishing) => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// The most connections on one listener. Each may need a second descriptor to reach its module,
/// and some descriptors must be left for starting modules. Further clients wait in the backlog.
fn connection_limit() -> usize {
    let open_files = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
    usize::try_from(open_files / 3).unwrap_or(usize::MAX).clamp(1, MAX_CONNECTIONS)
}
