//! Reading the bytes behind the `url` of a ref that the host sent.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use lf_protocol::methods::FileRef;
use rustls::{ClientConfig, RootCertStore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::{Ctx, Error, Result};

const SILENCE: Duration = Duration::from_secs(300);
/// No message repeats the URL, which is all that it takes to read the file.
const DOING: &str = "cannot read the file";

impl Ctx {
    /// The bytes of a file that the call was given. Its `url` is good only while the call lasts.
    pub async fn read_file(&self, file: &FileRef) -> Result<Vec<u8>> {
        let (mut body, mut bytes) = (get(file).await?, Vec::new());
        while let Some(chunk) = next(&mut body).await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    /// Writes such a file to `path` in flat memory, and gives its size. A failure may leave a part.
    pub async fn save_file(&self, file: &FileRef, path: impl AsRef<Path>) -> Result<u64> {
        let (mut body, path) = (get(file).await?, path.as_ref());
        let unwritable = |why| Error::from(why).context(format!("cannot write {path:?}"));
        let (out, mut size) = (Arc::new(File::create(path).map_err(unwritable)?), 0);
        while let Some(chunk) = next(&mut body).await? {
            size += chunk.len() as u64;
            let mut out = Arc::clone(&out);
            spawn_blocking(move || out.write_all(&chunk)).await?.map_err(unwritable)?;
        }
        Ok(size)
    }
}

async fn get(file: &FileRef) -> Result<Incoming> {
    let url = file.url.as_deref().and_then(|url| url.parse::<Uri>().ok());
    let Some(url) = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https"))) else {
        let problem = "its ref has no http or https `url`; a host adds one in a field or an \
                       argument that is declared `file`";
        return Err(Error::failed(problem).retryable(false).context(DOING));
    };
    let response = request(url).await.map_err(|error| error.context(DOING))?;
    let status = response.status();
    if !status.is_success() {
        let refused = Error::failed(format!("its URL answered status {}", status.as_u16()));
        return Err(refused.retryable(status.is_server_error()).context(DOING));
    }
    Ok(response.into_body())
}

async fn request(url: Uri) -> Result<http::Response<Incoming>> {
    let mut roots = RootCertStore::empty();
    if url.scheme_str() == Some("https") {
        let system = spawn_blocking(rustls_native_certs::load_native_certs).await?;
        roots.add_parsable_certificates(system.certs);
    }
    #[allow(deprecated, reason = "ring builds with nothing but a C compiler")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
    let client = Client::builder(TokioExecutor::new()).build::<_, Empty<Bytes>>(connector);
    Ok(timeout(SILENCE, client.get(url)).await??)
}

async fn next(body: &mut Incoming) -> Result<Option<Bytes>> {
    let frame = async { Ok::<_, Error>(timeout(SILENCE, body.frame()).await?.transpose()?) };
    let frame = frame.await.map_err(|error| error.context(DOING))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}
