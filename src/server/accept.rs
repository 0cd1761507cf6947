//! Accepts connections, and bounds what each may hold and for how long.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::resource::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::Routes;

/// For a TLS handshake, and for the next request's head: so also the keep-alive time.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// For a client that has stopped reading its answer.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Closing with a refused body unread would reset the connection, and lose the refusal with it.
const LINGER: Duration = Duration::from_secs(2);
const MAX_HEAD: usize = 64 * 1024;
const MAX_CONNECTIONS: usize = 16 * 1024;
/// A listener that is out of descriptors stays readable, and would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub enum Listener {
    Unix(UnixListener),
    Tcp(Arc<TcpListener>, Option<TlsAcceptor>),
}

/// What every connection needs.
#[derive(Clone)]
pub struct Serving {
    pub routes: Arc<Routes>,
    /// Set at the end. Each connection that may still answer holds a receiver.
    pub finishing: watch::Sender<bool>,
}

impl Serving {
    pub fn spawn(&self, listener: Listener) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(self.clone().run(listener)))
    }

    async fn run(self, listener: Listener) {
        let (mut connections, most) = (JoinSet::new(), connection_limit());
        let mut failing = false;
        loop {
            let has_room = connections.len() < most;
            let accepted = tokio::select! {
                accepted = self.accept(&listener), if has_room => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let was_failing = std::mem::replace(&mut failing, accepted.is_err());
            match accepted {
                Ok(connection) => drop(connections.spawn(connection)),
                Err(error) => {
                    if !was_failing {
                        tracing::warn!(
                            "cannot accept a connection: {error}{}",
                            lf_supervisor::sys::advice(&error)
                        );
                    }
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn accept(
        &self,
        listener: &Listener,
    ) -> io::Result<futures_util::future::BoxFuture<'static, ()>> {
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
        let serve = async move {
            if let Ok(Ok(stream)) = handshake.await {
                serving.serve(stream).await;
            }
        };
        Ok(serve.boxed())
    }

    async fn serve(self, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
        self.converse(&mut stream).await;
        let _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let mut stream = pin!(TimeoutWriter::new(stream));
        stream.as_mut().set_timeout_pinned(Some(WRITE_TIMEOUT));
        let service = service_fn(|request| self.routes.answer(request).map(Ok::<_, Infallible>));
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIMEOUT)
                .max_header_size(MAX_HEAD)
                .serve_connection(TokioIo::new(stream), service)
        );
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

/// Per listener. Each client may need a second descriptor to reach its module, and some must be
/// left for starting modules; further clients wait in the backlog.
fn connection_limit() -> usize {
    let open_files = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
    usize::try_from(open_files / 3).unwrap_or(usize::MAX).clamp(1, MAX_CONNECTIONS)
}
