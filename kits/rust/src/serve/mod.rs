//! Serving a module as a process, from its `listening` line to its exit.

mod listener;
mod responder;

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;
use std::time::Duration;
use std::{env, process, thread};

use futures_util::future::{BoxFuture, Either};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use lf_http::KEEP_ALIVE;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::listener::{Listener, SocketFile};
use self::responder::Responder;
use crate::{Service, StartError};

/// `accept` fails when descriptors run out, and would fail again at once.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub(crate) fn run(service: Service) -> Result<(), StartError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(StartError::io("start the runtime"))?;
    let outcome = runtime.block_on(serve(service, Box::pin(pending())));
    // Dropping the runtime would wait for any blocking task that a handler left behind.
    runtime.shutdown_background();
    outcome
}

pub(crate) async fn serve(service: Service, until: BoxFuture<'_, ()>) -> Result<(), StartError> {
    let token = env::var_os("MODULE_TOKEN").map(OsStringExt::into_vec);
    // Usually `MODULE_TOKEN=$MISSPELLED`, whose author did not mean to let everyone in.
    if token.as_ref().is_some_and(Vec::is_empty) {
        return Err(StartError::EmptyToken);
    }
    let (responder, address) = (Arc::new(Responder { service, token }), listener::address()?);
    // Catch signals before the socket exists, so that no signal can leave its file behind.
    let mut stop = StopSignals::new().map_err(StartError::io("handle signals"))?;
    let listener = Listener::bind(&address).await?;
    responder.service.shared.offers.set_origin(listener.origin());
    if env::var_os("LF_EXIT_WITH_PARENT").is_some_and(|flag| flag == "1") {
        exit_with_parent(listener.file()).map_err(StartError::io("watch stdin"))?;
    }
    writeln!(io::stdout(), "listening {listener}").map_err(StartError::io("write to stdout"))?;

    let connections = GracefulShutdown::new();
    tokio::select! {
        () = accept_forever(&listener, &responder, &connections) => {}
        () = until => {}
        () = stop.next() => {}
    }
    drop(listener);
    tokio::select! {
        () = connections.shutdown() => {}
        () = stop.next() => {}
    }
    Ok(())
}

async fn accept_forever(listener: &Listener, responder: &Arc<Responder>, open: &GracefulShutdown) {
    loop {
        match listener.accept().await {
            Ok(Either::Left(unix)) => spawn_connection(unix, Arc::clone(responder), open),
            Ok(Either::Right(tcp)) => spawn_connection(tcp, Arc::clone(responder), open),
            Err(error) => {
                let _ = writeln!(io::stderr(), "cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

fn spawn_connection<S>(stream: S, responder: Arc<Responder>, open: &GracefulShutdown)
where
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let respond = service_fn(move |request| {
        let responder = Arc::clone(&responder);
        async move { Ok::<_, Infallible>(responder.respond(request).await) }
    });
    let mut http = http1::Builder::new();
    // This timer also runs while the connection is idle.
    http.timer(TokioTimer::new()).header_read_timeout(KEEP_ALIVE).auto_date_header(false);
    // With this, hyper does not read while a handler runs. A caller that hangs up therefore cannot
    // cancel a write halfway, and draining the connections drains the handlers.
    http.half_close(true);
    tokio::spawn(open.watch(http.serve_connection(TokioIo::new(stream), respond)));
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn new() -> io::Result<Self> {
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self { terminate, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// Watches on a thread of its own, which a handler that blocks the runtime cannot hold up. It does
/// not drain: the parent was the only caller.
fn exit_with_parent(socket: Option<Arc<SocketFile>>) -> io::Result<()> {
    let watch = move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        if let Some(socket) = socket {
            socket.remove();
        }
        process::exit(0)
    };
    thread::Builder::new().name("parent".into()).spawn(watch).map(drop)
}
