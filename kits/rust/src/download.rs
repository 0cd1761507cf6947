//! Reads the bytes behind the `url` of a file ref that the host sent.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Uri};
use http_body_util::Full;
use lf_base::AtomicFile;
use lf_http::{Client, Download};
use lf_protocol::methods::FileRef;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::{Error, Result};

/// Bounds the wait for the head, and then for each chunk.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// No message repeats the URL, because anyone who has the URL can read the file.
const CANNOT_READ: &str = "cannot read the file";

pub(crate) async fn read(file: &FileRef) -> Result<Vec<u8>> {
    let mut download = start(file).await.map_err(|error| error.context(CANNOT_READ))?;
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(&mut download).await? {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub(crate) async fn save(file: &FileRef, path: &Path) -> Result<u64> {
    let mut download = start(file).await.map_err(|error| error.context(CANNOT_READ))?;
    let unwritable = |why| Error::from(why).context(format!("cannot write {path:?}"));
    let mut out = AtomicFile::replacing(path).map_err(unwritable)?;
    let mut size = 0;
    while let Some(chunk) = next_chunk(&mut download).await? {
        size += chunk.len() as u64;
        let write = move || out.file.write_all(&chunk).map(|()| out);
        out = spawn_blocking(write).await?.map_err(unwritable)?;
    }
    spawn_blocking(move || out.finish()).await?.map_err(unwritable)?;
    Ok(size)
}

async fn start(file: &FileRef) -> Result<Download> {
    let url = file.url.as_deref().and_then(|url| url.parse::<Uri>().ok());
    let Some(url) = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https"))) else {
        let problem = "its ref has no http or https `url`; a host adds one in a field or an \
                       argument that is declared `file`";
        return Err(Error::failed(problem).retryable(false));
    };
    let request = Request::get(url).body(Full::default())?;
    let download = timeout(IDLE_TIMEOUT, Client::download(request)).await??;
    let status = download.head.status;
    if !status.is_success() {
        let refused = Error::failed(format!("its URL answered status {}", status.as_u16()));
        return Err(refused.retryable(status.is_server_error()));
    }
    Ok(download)
}

async fn next_chunk(download: &mut Download) -> Result<Option<Bytes>> {
    let chunk =
        timeout(IDLE_TIMEOUT, download.chunk()).await.unwrap_or_else(|late| Err(late.into()));
    chunk.map_err(|error| Error::from(error).context(CANNOT_READ))
}
