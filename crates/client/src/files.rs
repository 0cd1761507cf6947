//! Streams a file to the host, and the bytes behind a file ref from it.

use std::io::{self, Read};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderValue, Method, header};
use http_body_util::StreamBody;
use hyper::body::Frame;
use lf_api::files::{OpenRequest, UploadQuery};
use lf_http::{Download, Reply};
use lf_protocol::methods::FileRef;
use tokio::sync::mpsc;

use crate::error::{Error, Result};
use crate::transport::{Transport, decode, encode, with_query};

const CHUNK_BYTES: usize = 256 << 10;

/// A file that is being read. Its bytes are fetched only as fast as they are asked for.
pub struct FileReader(Download);

pub async fn upload(
    transport: &Transport,
    name: &str,
    content_type: &str,
    length: Option<u64>,
    reader: Box<dyn Read + Send>,
) -> Result<FileRef> {
    let content_type = HeaderValue::try_from(content_type)
        .map_err(|_| Error::setup(format_args!("{content_type:?} is not a media type")))?;
    let route = with_query("/v1/files", &UploadQuery { name: name.into() })?;
    let mut request = transport.request(Method::POST, &route, Bytes::new())?;
    request.headers_mut().insert(header::CONTENT_TYPE, content_type);
    request.headers_mut().extend(length.map(|length| (header::CONTENT_LENGTH, length.into())));

    let (sender, mut chunks) = mpsc::channel(1);
    let (failure, mut failed) = tokio::sync::oneshot::channel();
    tokio::task::spawn_blocking(move || {
        if let Err(cause) = read_chunks(reader, length, &sender) {
            let kind = cause.kind();
            let _ = failure.send(cause);
            // This breaks the request off, so that the host does not take the bytes so far for all.
            let _ = sender.blocking_send(Some(Err(kind.into())));
        }
    });
    // Only an explicit `None` ends the body. A reader that panics closes the channel without one.
    let body = stream::poll_fn(move |context| {
        chunks
            .poll_recv(context)
            .map(|chunk| chunk.unwrap_or(Some(Err(io::ErrorKind::Other.into()))))
    });
    match transport.0.upload(request.map(|_| StreamBody::new(body))).await {
        Ok(reply) if reply.status.is_success() => decode(&reply.body),
        Ok(reply) => {
            Err(failed.try_recv().map_or_else(|_| Error::refused(&reply), Error::Unreadable))
        }
        Err(error) => {
            Err(failed.try_recv().map_or_else(|_| transport.failed(error), Error::Unreadable))
        }
    }
}

/// Sends `length` bytes of `reader`, or all of it, and then `None`. Stops if the request has ended.
fn read_chunks(
    reader: impl Read,
    length: Option<u64>,
    sender: &mpsc::Sender<Option<io::Result<Frame<Bytes>>>>,
) -> io::Result<()> {
    let (mut reader, mut buffer) = (reader.take(length.unwrap_or(u64::MAX)), vec![0; CHUNK_BYTES]);
    loop {
        let chunk = match reader.read(&mut buffer) {
            Ok(0) if length.is_some() && reader.limit() > 0 => {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Ok(0) => None,
            Ok(count) => Some(Ok(Frame::data(Bytes::copy_from_slice(&buffer[..count])))),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            Err(cause) => return Err(cause),
        };
        let is_last = chunk.is_none();
        if sender.blocking_send(chunk).is_err() || is_last {
            return Ok(());
        }
    }
}

pub async fn open(
    transport: &Transport,
    file: &FileRef,
    module: Option<&str>,
    using: Option<&str>,
) -> Result<FileReader> {
    let [module, using] = [module, using].map(|name| name.map(str::to_owned));
    let body = OpenRequest { r#ref: file.clone(), module, using };
    let request = transport.request(Method::POST, "/v1/files/open", encode(&body)?)?;
    let mut reader = FileReader(transport.download(request).await?);
    let status = reader.0.head.status;
    if status.is_success() {
        return Ok(reader);
    }
    let mut body = Vec::new();
    while let Some(chunk) = reader.chunk().await? {
        body.extend_from_slice(&chunk);
    }
    Err(Error::refused(&Reply { status, headers: reader.0.head.headers, body: body.into() }))
}

impl FileReader {
    /// The file's media type.
    pub fn content_type(&self) -> Option<&str> {
        self.0.head.headers.get(header::CONTENT_TYPE)?.to_str().ok()
    }

    /// The file's length in bytes, if its owner gave one.
    pub fn length(&self) -> Option<u64> {
        self.0.length
    }

    /// The next bytes, or `None` once all have come. A file that stops short is an [`Error::Cut`].
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        self.0.chunk().await.map_err(Error::Cut)
    }
}

impl std::fmt::Debug for FileReader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("FileReader").field("length", &self.length()).finish_non_exhaustive()
    }
}
