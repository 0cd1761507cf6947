//! One HTTP/1.1 connection, driven by whichever task is using it.
//!
//! With no background task in between, a call costs no hand-off and cancelling it closes the
//! socket at once.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;

use crate::body::{Collector, TooLarge};
use crate::connect::Stream;

/// A whole HTTP response.
#[derive(Debug)]
pub struct Reply {
    pub status: http::StatusCode,
    pub headers: http::HeaderMap,
    pub body: Bytes,
}

/// Why an exchange gave no response.
#[derive(Debug, thiserror::Error)]
pub enum ExchangeError {
    /// Not one byte was written, so the request can be sent again.
    #[error("the connection closed before the request was written")]
    Unsent { reused: bool },
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("the answer is larger than {0} bytes (maxBodySize)")]
    TooLarge(usize),
}

type Driver = http1::Connection<WriteTracker, Full<Bytes>>;

pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once the connection has closed.
    driver: Option<Box<Driver>>,
    wrote: Arc<AtomicBool>,
    reused: bool,
}

impl Connection {
    pub(crate) async fn new(stream: Box<dyn Stream>) -> io::Result<Self> {
        let wrote = Arc::default();
        let tracker = WriteTracker { stream, wrote: Arc::clone(&wrote) };
        let (sender, driver) = http1::handshake(tracker).await.map_err(io::Error::other)?;
        Ok(Self { sender, driver: Some(Box::new(driver)), wrote, reused: false })
    }

    /// Whether another request can be sent. Notices a close that came while the connection idled.
    pub(crate) fn is_usable(&mut self) -> bool {
        drive(&mut self.driver, &mut Context::from_waker(Waker::noop()));
        self.is_open() && self.sender.is_ready()
    }

    /// Whether nothing has been sent on this connection yet.
    pub fn is_fresh(&self) -> bool {
        !self.reused
    }

    pub(crate) fn is_open(&self) -> bool {
        self.driver.is_some()
    }

    pub(crate) async fn exchange(
        &mut self,
        request: http::Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Reply, ExchangeError> {
        let reused = std::mem::replace(&mut self.reused, true);
        self.wrote.store(false, Relaxed);
        let mut reply = pin!(read(self.sender.send_request(request), limit));
        let outcome = self.drive_until(&mut reply).await;
        if self.wrote.load(Relaxed) { outcome } else { Err(ExchangeError::Unsent { reused }) }
    }

    /// Sends the connection's last request, and waits only for the head of the response.
    pub async fn download(mut self, request: http::Request<Full<Bytes>>) -> io::Result<Download> {
        let mut response = pin!(self.sender.send_request(request));
        let (head, body) = self.drive_until(&mut response).await.map_err(broken)?.into_parts();
        Ok(Download { head, length: body.size_hint().exact(), body, connection: self })
    }

    fn drive_until<F: Future + Unpin>(&mut self, work: &mut F) -> impl Future<Output = F::Output> {
        std::future::poll_fn(|context| {
            drive(&mut self.driver, context);
            work.poll_unpin(context)
        })
    }
}

/// A response whose body is read from the socket only as it is asked for.
pub struct Download {
    pub head: http::response::Parts,
    /// The body's length, if the head announces it.
    pub length: Option<u64>,
    body: Incoming,
    connection: Connection,
}

impl Download {
    /// The next bytes, or `None` at the end. A body that stops short of its end is an error.
    pub async fn chunk(&mut self) -> io::Result<Option<Bytes>> {
        while let Some(frame) = self.connection.drive_until(&mut self.body.frame()).await {
            if let Ok(data) = frame.map_err(broken)?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}

fn broken(error: hyper::Error) -> io::Error {
    io::Error::other(format!("{:#}", anyhow::Error::new(error)))
}

/// The driver's error also reaches the response or its body, so it is not needed here.
fn drive(driver: &mut Option<Box<Driver>>, context: &mut Context<'_>) {
    driver.take_if(|driver| driver.poll_unpin(context).is_ready());
}

async fn read(
    response: impl Future<Output = hyper::Result<http::Response<Incoming>>>,
    limit: usize,
) -> Result<Reply, ExchangeError> {
    let broken = |error| ExchangeError::Broken(broken(error).to_string());
    let too_large = |TooLarge| ExchangeError::TooLarge(limit);
    let (head, mut body) = response.await.map_err(broken)?.into_parts();
    let mut collector = Collector::new(&body, limit).map_err(too_large)?;
    while let Some(frame) = body.frame().await {
        collector.push(frame.map_err(broken)?).map_err(too_large)?;
    }
    Ok(Reply { status: head.status, headers: head.headers, body: collector.finish() })
}

/// A stream that notes whether anything was written to it.
struct WriteTracker {
    stream: Box<dyn Stream>,
    wrote: Arc<AtomicBool>,
}

impl hyper::rt::Read for WriteTracker {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl hyper::rt::Write for WriteTracker {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buffer)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, buffers);
        if matches!(written, Poll::Ready(Ok(1..))) {
            self.wrote.store(true, Relaxed);
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
