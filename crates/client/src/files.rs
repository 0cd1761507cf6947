//! Streams the bytes behind a file ref.

use bytes::Bytes;
use http::{Method, header};
use lf_api::files::OpenRequest;
use lf_http::{Download, Reply};
use lf_protocol::methods::FileRef;

use crate::error::{Error, Result};
use crate::transport::{Transport, encode};

/// A file that is being read. Its bytes are fetched only as fast as they are asked for.
pub struct FileReader(Download);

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
