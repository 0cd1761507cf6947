//! Files: an upload, and the bytes behind any ref.

use bytes::Bytes;
use http::{HeaderValue, Method, header};
use lf_http::{Download, Reply};
use lf_protocol::methods::FileRef;
use serde_json::json;

use super::{Client, Error, Module, decode, segment};

/// A file that is being read. Its bytes are fetched only as fast as they are asked for.
pub struct FileReader(Download);

impl Client {
    /// Keeps up to `maxBodySize` bytes in the `files` slot. Of `name` only the last component is kept.
    pub async fn upload(
        &self,
        name: &str,
        content_type: &str,
        bytes: impl Into<Bytes>,
    ) -> Result<FileRef, Error> {
        let content_type = HeaderValue::try_from(content_type)
            .map_err(|_| Error::setup(format_args!("{content_type:?} is not a media type")))?;
        let route = format!("/v1/files?name={}", segment(name));
        let mut request = self.request(Method::POST, &route, bytes.into())?;
        request.headers_mut().insert(header::CONTENT_TYPE, content_type);
        decode(&self.fetch(request).await?)
    }

    /// Opens a ref, whether the file is stored, a module's, or at a public HTTPS URL.
    ///
    /// ```no_run
    /// # async fn example(lf: lf_client::Client) -> Result<(), lf_client::Error> {
    /// let file = lf.upload("note.txt", "text/plain", "Hello").await?;
    /// let mut reader = lf.open(&file).await?;
    /// while let Some(chunk) = reader.chunk().await? {
    ///     println!("{} bytes", chunk.len());
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn open(&self, file: &FileRef) -> Result<FileReader, Error> {
        self.open_as(file, None, None).await
    }

    #[doc(hidden)]
    pub async fn open_as(
        &self,
        file: &FileRef,
        module: Option<&str>,
        using: Option<&str>,
    ) -> Result<FileReader, Error> {
        let body = json!({ "ref": file, "module": module, "using": using }).to_string();
        let request = self.request(Method::POST, "/v1/files/open", body.into())?;
        let connection = self.endpoint.connect().await.map_err(|it| self.unreachable(it))?;
        let mut reader = FileReader(connection.download(request).await.map_err(Error::Cut)?);
        let status = reader.0.head.status;
        if status.is_success() {
            return Ok(reader);
        }
        let mut body = Vec::new();
        while let Some(chunk) = reader.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Err(Error::refused(&Reply { status, body: body.into() }))
    }
}

impl Module {
    /// As [`Client::open`], for a ref that this module gave: it is asked as this connection, and a
    /// ref with only a `url` may point at the module itself.
    pub async fn open(&self, file: &FileRef) -> Result<FileReader, Error> {
        self.client.open_as(file, Some(&self.name), self.query.using.as_deref()).await
    }
}

impl FileReader {
    /// The file's media type.
    pub fn content_type(&self) -> Option<&str> {
        self.0.head.headers.get(header::CONTENT_TYPE)?.to_str().ok()
    }

    /// Its length in bytes, if its owner has said.
    pub fn length(&self) -> Option<u64> {
        self.0.length
    }

    /// The next bytes, or `None` once all have come. A file that stops short is an [`Error::Cut`].
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        self.0.chunk().await.map_err(Error::Cut)
    }
}

impl std::fmt::Debug for FileReader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("FileReader").field("length", &self.length()).finish_non_exhaustive()
    }
}
