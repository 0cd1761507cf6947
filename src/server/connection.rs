//! Serves one connection, and bounds how long it may hold the host up.
//!
//! A connection starts on [the lean server](lf_http::lean), which takes only plain requests to the
//! gateway. The first other request moves it to hyper for good. Both end in the same handler.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::header::{AUTHORIZATION, CONNECTION};
use http::{HeaderValue, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use lf_api::control::NONCE_HEADER;
use lf_api::history::CALL_ID_HEADER;
use lf_base::json;
use lf_call::history::CallId;
use lf_http::lean::{Buffered, RequestHead, Responder};
use lf_http::{KEEP_ALIVE, Stream};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::access::Access;
use super::activity::{Activity, AnswerBody, Watched};
use super::admission::Admission;
use super::auth::is_bearer;
use super::handlers::gateway::Target;
use super::load::Load;
use super::response::ApiError;
use super::router::Routes;
use super::threads::Placement;
use crate::host::Host;

/// For a client that has stopped reading its answer.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Closing with a refused body unread would reset the connection, and lose the refusal with it.
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_HEAD: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub struct Connection<'a> {
    pub routes: &'a Routes,
    pub admission: &'a Admission,
    pub load: &'a Load,
    /// Set when no further request is to be read. Serving ends when it has no receiver left.
    pub finishing: &'a watch::Sender<bool>,
    pub activity: &'a Arc<Activity>,
    pub placement: &'a Placement,
}

#[derive(PartialEq)]
enum Ending {
    /// The client may still be sending.
    Ordinary,
    TimedOut,
}

impl Connection<'_> {
    pub async fn serve(self, mut stream: Box<dyn Stream>) {
        let ending = self.serve_http(Watched::new(&mut stream, self.activity)).await;
        let may_be_sending = ending == Ending::Ordinary && !self.activity.is_head_overdue();
        let close = async {
            // The client learns of the close at once, and so sends no request into the linger.
            let _ = stream.shutdown().await;
            if may_be_sending {
                let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
            }
        };
        let _ = timeout(LINGER_TIMEOUT, close).await;
    }

    async fn serve_http(self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Ending {
        let mut stream = pin!(TimeoutWriter::new(stream));
        stream.as_mut().set_timeout_pinned(Some(WRITE_TIMEOUT));
        let (mut stream, mut finishing) = (Buffered::new(stream), self.finishing.subscribe());
        if let Routes::All(host, _) = self.routes
            && let Some(ending) = self.serve_lean(host, &mut stream, &mut finishing).await
        {
            return ending;
        }
        // Only the call path is written to run beside the main thread all the time.
        self.placement.stop_spreading().await;
        Box::pin(self.serve_with_hyper(stream.hand_over(), finishing)).await
    }

    /// Returns `None` at a request that is for hyper.
    async fn serve_lean(
        self,
        host: &Host,
        stream: &mut Buffered<impl AsyncRead + AsyncWrite + Unpin>,
        finishing: &mut watch::Receiver<bool>,
    ) -> Option<Ending> {
        let mut finished = pin!(finishing.wait_for(|&finishing| finishing).map(drop));
        let (mut expired, mut responder) = (pin!(self.keep_alive_expired()), Responder::default());
        loop {
            tokio::select! {
                biased;
                arrived = poll_fn(|context| stream.poll_message(context)) => {
                    if !matches!(arrived, Ok(true)) {
                        return Some(Ending::Ordinary);
                    }
                }
                () = &mut finished => return Some(Ending::Ordinary),
                () = &mut expired => return Some(Ending::TimedOut),
            }
            let accept = |head: &RequestHead<'_>| {
                Some((lean_target(host, head)?, self.activity.begin_request()))
            };
            let ((mut target, answering), body) = stream.read_request(accept).await?;
            self.placement.spread(self.load.count_call());
            let call = target.assign_id();
            let answer = tokio::select! {
                biased;
                answer = target.answer(host, Full::new(body)) => answer,
                () = poll_fn(|context| stream.poll_closed(context)) => return Some(Ending::Ordinary),
            };
            let (status, body) = match answer {
                Ok(body) => (StatusCode::OK, body),
                Err(ApiError { status, body }) => (status, json::raw(&body).to_string().into()),
            };
            drop(answering);
            let is_last = self.admission.is_crowded() || *self.finishing.borrow();
            let id = call.filter(|_| status == StatusCode::OK).map(CallId::to_bytes);
            let header = id.as_ref().map(|id| (CALL_ID_HEADER, &id[..]));
            if responder.respond(stream, status, header, &body, is_last).await.is_err() || is_last {
                return Some(Ending::Ordinary);
            }
        }
    }

    /// One timer serves all of a connection's requests.
    async fn keep_alive_expired(self) {
        let due = || self.activity.idle_since().unwrap_or_else(Instant::now) + KEEP_ALIVE;
        while due() > Instant::now() {
            sleep_until(due()).await;
        }
    }

    async fn serve_with_hyper(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        mut finishing: watch::Receiver<bool>,
    ) -> Ending {
        let service = service_fn(|request| {
            let answering = self.activity.begin_request();
            self.routes.answer(request).map(move |mut answer| {
                // A client that keeps its connection busy takes turns with those that wait.
                if self.admission.is_crowded() {
                    answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(answer.map(|body| AnswerBody::new(body, answering)))
            })
        });
        let mut http = http1::Builder::new();
        // This timer also runs while the connection is idle. `Watched` bounds a head that has begun.
        http.timer(TokioTimer::new()).header_read_timeout(KEEP_ALIVE).max_header_size(MAX_HEAD);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        let served = tokio::select! {
            biased;
            served = &mut connection => served,
            () = finishing.wait_for(|&finishing| finishing).map(drop) => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if served.is_err_and(|error| error.is_timeout()) {
            Ending::TimedOut
        } else {
            Ending::Ordinary
        }
    }
}

/// Every refusal of a head is left to the router. So is a scoped token, which needs the store, and
/// a request with a nonce.
fn lean_target(host: &Host, head: &RequestHead<'_>) -> Option<Target> {
    let authorization = head.values(AUTHORIZATION.as_str()).next()?;
    let headers = |name: &'static str| head.values(name);
    (is_bearer(authorization, &host.api_token) && headers(NONCE_HEADER).next().is_none())
        .then(|| Target::of(host, &Access::default(), head.path, head.query, headers).ok())??
}
