//! Serves one connection, and bounds how long it may hold the host up.
//!
//! A connection starts on [the lean server](lf_http::lean), which takes only plain requests to the
//! gateway and to the store's doors. The first other request moves it to hyper for good. Both end in
//! the same handlers.

use std::convert::Infallible;
use std::future::poll_fn;
use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use lf_api::history::CALL_ID_HEADER;
use lf_call::history::CallId;
use lf_http::lean::{Buffered, RequestHead, Responder};
use lf_http::{KEEP_ALIVE, Stream};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::activity::{Activity, AnswerBody, Watched};
use super::admission::Admission;
use super::lean::{LeanAnswer, LeanRequest};
use super::load::Load;
use super::phase::Phase;
use super::router::Routes;
use super::threads::Placement;

/// For a client that has stopped reading its answer.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// Closing with a refused body unread would reset the connection, and lose the refusal with it.
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);
/// A request that crosses the close of its connection is lost. So a drain leaves a connection open
/// until it has been idle for this long, and a busy client learns of the close from an answer.
const DRAIN_GRACE: Duration = Duration::from_secs(1);
const MAX_HEAD: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub struct Connection<'a> {
    pub routes: &'a Routes,
    pub admission: &'a Admission,
    pub load: &'a Load,
    pub phase: &'a watch::Sender<Phase>,
    pub activity: &'a Arc<Activity>,
    pub placement: &'a Placement,
    pub can_be_parked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// The client may still be sending.
    Ordinary,
    TimedOut,
    /// The connection is open, and no byte of its next request has been read.
    Parked,
}

impl Connection<'_> {
    pub async fn close(self, mut stream: &mut dyn Stream, ending: Ending) {
        let may_be_sending = ending == Ending::Ordinary && !self.activity.is_head_overdue();
        let close = async {
            // The client learns of the close at once, and so sends no request into the linger.
            let _ = AsyncWriteExt::shutdown(&mut stream).await;
            if may_be_sending {
                let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
            }
        };
        let _ = timeout(LINGER_TIMEOUT, close).await;
    }

    pub async fn serve(self, stream: &mut dyn Stream) -> Ending {
        let mut stream = pin!(TimeoutWriter::new(Watched::new(stream, self.activity)));
        stream.as_mut().set_timeout_pinned(Some(WRITE_TIMEOUT));
        let mut stream = Buffered::new(stream);
        if let Some(ending) = self.serve_lean(&mut stream).await {
            return ending;
        }
        // Only the call path is written to run beside the main thread all the time.
        self.placement.stop_spreading().await;
        Box::pin(self.serve_with_hyper(stream.hand_over())).await
    }

    /// Returns `None` at a request that is for hyper.
    async fn serve_lean(
        self,
        stream: &mut Buffered<impl AsyncRead + AsyncWrite + Unpin>,
    ) -> Option<Ending> {
        let (mut released, mut expired) = (pin!(self.released()), pin!(self.idle_for(KEEP_ALIVE)));
        let (mut responder, mut may_be_spread) = (Responder::default(), false);
        loop {
            tokio::select! {
                biased;
                arrived = poll_fn(|context| stream.poll_message(context)) => {
                    if !matches!(arrived, Ok(true)) {
                        return Some(Ending::Ordinary);
                    }
                }
                ending = &mut released => return Some(ending),
                () = &mut expired => return Some(Ending::TimedOut),
            }
            let accept = |head: &RequestHead<'_>| {
                Some((LeanRequest::of(self.routes, head)?, self.activity.begin_request()))
            };
            let ((request, answering), body) = stream.read_request(accept).await?;
            if request.may_be_spread() {
                may_be_spread = true;
                self.placement.spread(self.load.count_call());
            } else if take(&mut may_be_spread) {
                self.placement.stop_spreading().await;
            }
            let LeanAnswer { status, call, json } = tokio::select! {
                biased;
                answer = request.answer(body) => answer,
                () = poll_fn(|context| stream.poll_closed(context)) => return Some(Ending::Ordinary),
            };
            drop(answering);
            let (is_last, id) = (self.is_last_answer(), call.map(CallId::to_bytes));
            let header = id.as_ref().map(|id| (CALL_ID_HEADER, &id[..]));
            if responder.respond(stream, status, header, &json, is_last).await.is_err() || is_last {
                return Some(Ending::Ordinary);
            }
        }
    }

    /// Whether an answer should close its connection. A client that keeps its connection busy takes
    /// turns with those that wait.
    fn is_last_answer(self) -> bool {
        self.admission.is_crowded() || self.phase.borrow().is_ending()
    }

    /// One timer serves all of a connection's requests.
    async fn idle_for(self, span: Duration) {
        let due = || self.activity.idle_since().unwrap_or_else(Instant::now) + span;
        while due() > Instant::now() {
            sleep_until(due()).await;
        }
    }

    /// Returns when the connection is to be given up as soon as it is between requests, and how.
    async fn released(self) -> Ending {
        let mut phases = self.phase.subscribe();
        let parks =
            phases.wait_for(|phase| phase.is_ending()).await.is_ok_and(|phase| phase.parks());
        if parks && self.can_be_parked {
            return Ending::Parked;
        }
        // Boxed, so that no connection has the size of a timer that few will use.
        let quiet = Box::pin(self.idle_for(DRAIN_GRACE));
        tokio::select! {
            () = quiet => {}
            () = phases.wait_for(|&phase| phase == Phase::Finishing).map(drop) => {}
        }
        Ending::Ordinary
    }

    async fn serve_with_hyper(self, stream: impl AsyncRead + AsyncWrite + Unpin) -> Ending {
        let service = service_fn(|request| {
            let answering = self.activity.begin_request();
            self.routes.answer(request).map(move |mut answer| {
                if self.is_last_answer() {
                    answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(answer.map(|body| AnswerBody::new(body, answering)))
            })
        });
        let mut http = http1::Builder::new();
        // This timer also runs while the connection is idle. `Watched` bounds a head that has begun.
        http.timer(TokioTimer::new()).header_read_timeout(KEEP_ALIVE).max_header_size(MAX_HEAD);
        let mut connection = http.serve_connection(TokioIo::new(stream), service);
        // hyper's own graceful shutdown would close the connection, with or without notice.
        let released = async {
            let ending = self.released().await;
            // This changes only when the connection is polled, so it needs no waker of its own.
            let is_between = || self.activity.is_between_requests();
            poll_fn(|_| if is_between() { Poll::Ready(ending) } else { Poll::Pending }).await
        };
        let ending = tokio::select! {
            biased;
            served = &mut connection => {
                let timed_out = served.is_err_and(|error| error.is_timeout());
                return if timed_out { Ending::TimedOut } else { Ending::Ordinary };
            }
            ending = released => ending,
        };
        // A client that pipelines may have sent a part of its next request with the last one.
        if connection.into_parts().read_buf.is_empty() { ending } else { Ending::Ordinary }
    }
}
