//! Tells whether a connection is idle, and since when.
//!
//! A connection is busy from the head of a request until the last byte of its answer has been
//! written. At any other time, closing it loses nothing that the host has accepted.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep_until};

/// Bounds a TLS handshake, the wait for a connection's first request, and each later request's head
/// from its first byte.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum State {
    Idle {
        since: Instant,
        /// When the head that is on its way must be complete.
        head_due: Option<Instant>,
    },
    Answering,
    /// The whole answer is in the write buffer.
    Flushing,
}

pub struct Activity(Mutex<State>);

impl Activity {
    pub fn idle_from(now: Instant) -> Arc<Self> {
        Arc::new(Self(State::Idle { since: now, head_due: None }.into()))
    }

    pub fn idle_since(&self) -> Option<Instant> {
        match *self.0.lock() {
            State::Idle { since, .. } => Some(since),
            State::Answering | State::Flushing => None,
        }
    }

    /// Whether the last answer has been written, and no byte has been read since.
    pub fn is_between_requests(&self) -> bool {
        matches!(*self.0.lock(), State::Idle { head_due: None, .. })
    }

    pub fn is_head_overdue(&self) -> bool {
        self.head_due().is_some_and(|due| due <= Instant::now())
    }

    fn head_due(&self) -> Option<Instant> {
        if let State::Idle { head_due, .. } = *self.0.lock() { head_due } else { None }
    }

    /// Starts the time in which a head must be complete.
    pub fn expect_head(&self) {
        if let State::Idle { head_due, .. } = &mut *self.0.lock() {
            head_due.get_or_insert_with(|| Instant::now() + HEAD_TIMEOUT);
        }
    }

    /// Marks the connection as busy. The result belongs in the [`AnswerBody`].
    pub fn begin_request(self: &Arc<Self>) -> Answering {
        *self.0.lock() = State::Answering;
        Answering(Arc::clone(self))
    }
}

pub struct Answering(Arc<Activity>);

impl Drop for Answering {
    fn drop(&mut self) {
        *self.0.0.lock() = State::Flushing;
    }
}

/// A body that keeps its connection busy for as long as it is being produced.
pub struct AnswerBody<B> {
    body: B,
    _answering: Answering,
}

impl<B> AnswerBody<B> {
    pub fn new(body: B, answering: Answering) -> Self {
        Self { body, _answering: answering }
    }
}

impl<B: Body + Unpin> Body for AnswerBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A stream that marks its connection as idle once an answer has been flushed, and fails if a
/// request's head takes too long.
pub struct Watched<'a, S> {
    stream: S,
    activity: &'a Activity,
    /// Most heads arrive in one piece, and need no timer.
    head_timer: Option<Pin<Box<Sleep>>>,
}

impl<'a, S> Watched<'a, S> {
    pub fn new(stream: S, activity: &'a Activity) -> Self {
        Self { stream, activity, head_timer: None }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Poll::Ready(read) = Pin::new(&mut self.stream).poll_read(context, buffer) {
            self.activity.expect_head();
            self.head_timer = None;
            return Poll::Ready(read);
        }
        let Some(due) = self.activity.head_due() else { return Poll::Pending };
        let timer = self.head_timer.get_or_insert_with(|| Box::pin(sleep_until(due)));
        timer.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = ready!(Pin::new(&mut self.stream).poll_flush(context));
        let mut state = self.activity.0.lock();
        if matches!(*state, State::Flushing) {
            *state = State::Idle { since: Instant::now(), head_due: None };
        }
        Poll::Ready(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
