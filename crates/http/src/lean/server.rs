//! Reads a request if it is plain, and writes its response as hyper would.

use std::future::poll_fn;
use std::io::{self, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Buf, Bytes};
use http::StatusCode;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::buffered::{Buffered, slices_of};
use super::burst;
use super::head::{self, RequestHead};
use crate::budget::MAX_UNCOUNTED;

/// A body that is slower than this is left to hyper, where the rules for slow senders apply.
const BODY_TIMEOUT: Duration = Duration::from_millis(250);

impl<S: AsyncRead + AsyncWrite + Unpin> Buffered<S> {
    /// Reads the request that has begun to arrive, and returns what `accept` makes of its head, and
    /// its body. After `None` the request is still unread, and the stream must be handed over.
    pub async fn read_request<T>(
        &mut self,
        accept: impl FnOnce(&RequestHead<'_>) -> Option<T>,
    ) -> Option<(T, Bytes)> {
        let (accepted, body) = head::request(&self.buffer, MAX_UNCOUNTED, accept)?;
        if self.buffer.len() < body.end {
            let rest = poll_fn(|context| self.poll_fill(context, body.end));
            timeout(BODY_TIMEOUT, rest).await.ok()?.ok()?;
        }
        self.buffer.advance(body.start);
        Some((accepted, self.buffer.split_to(body.len()).freeze()))
    }
}

/// Writes one connection's responses, all of which are JSON.
#[derive(Default)]
pub struct Responder {
    head: Vec<u8>,
    /// The last `date`, and its second.
    date: (u64, String),
}

impl Responder {
    /// `header` is one more, whose name and value must be valid. `is_last` tells the client that the
    /// connection will close.
    pub async fn respond(
        &mut self,
        to: &mut Buffered<impl AsyncRead + AsyncWrite + Unpin>,
        status: StatusCode,
        header: Option<(&str, &[u8])>,
        body: &[u8],
        is_last: bool,
    ) -> io::Result<()> {
        burst::join().await;
        let now = SystemTime::now();
        let second = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        if self.date.0 != second || self.date.1.is_empty() {
            self.date = (second, httpdate::fmt_http_date(now.max(UNIX_EPOCH)));
        }
        self.head.clear();
        for part in [
            "HTTP/1.1 ",
            status.as_str(),
            " ",
            status.canonical_reason().unwrap_or_default(),
            "\r\ncontent-type: application/json\r\n",
            if is_last { "connection: close\r\n" } else { "" },
        ] {
            self.head.extend_from_slice(part.as_bytes());
        }
        if let Some((name, value)) = header {
            [name.as_bytes(), b": ", value, b"\r\n"]
                .iter()
                .for_each(|part| self.head.extend_from_slice(part));
        }
        write!(self.head, "content-length: {}\r\ndate: {}\r\n\r\n", body.len(), self.date.1)?;
        let mut slices = slices_of(&mut self.head, [&[], &[], body]);
        let mut unsent = slices.as_mut_slice();
        poll_fn(|context| to.poll_write(context, &mut unsent)).await
    }
}
