//! Tells whether a connection is idle, and since when.
//!
//! A connection is busy from the head of a request until the last byte of its answer has been
//! written. At any other time, closing it loses nothing that the host has accepted.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Instant;

#[derive(Clone, Copy)]
enum State {
    Idle(Instant),
    Answering,
    /// The whole answer is in the write buffer.
    Flushing,
}

pub struct Activity(Mutex<State>);

impl Activity {
    pub fn idle_from(now: Instant) -> Arc<Self> {
        Arc::new(Self(State::Idle(now).into()))
    }

    pub fn idle_since(&self) -> Option<Instant> {
        match *self.0.lock() {
            State::Idle(since) => Some(since),
            State::Answering | State::Flushing => None,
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

/// A stream that marks its connection as idle once an answer has been flushed.
pub struct Watched<'a, S>(pub S, pub &'a Activity);

impl<S: AsyncRead + Unpin> AsyncRead for Watched<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = ready!(Pin::new(&mut self.0).poll_flush(context));
        let mut state = self.1.0.lock();
        if matches!(*state, State::Flushing) {
            *state = State::Idle(Instant::now());
        }
        Poll::Ready(flushed)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
