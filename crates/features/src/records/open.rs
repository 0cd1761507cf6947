//! Opens any file ref as a stream: one that the `files` slot keeps, or one that a module serves.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt};
use lf_call::files::{FileStore, is_stored, object_uri, owner_of};
use lf_call::modules::Supervisor;
use lf_call::path::{CallPath, Caller};
use lf_http::{FetchError, fetch};
use lf_protocol::methods::{FileRef, FileUrl, ResolveFileRef};
use lf_protocol::{CallError, code};

/// Applies to a URL that no module owns. Otherwise, the owner's `callTimeout` applies.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the ref names no file: it needs a `source` or a `url`")]
    Empty,
    #[error("there is no such file in this project's store")]
    NotStored,
    #[error("there is no module `{0:.100}` to open the file; `lf status` lists the modules")]
    NoOwner(String),
    #[error("cannot open the file: {0}")]
    Fetch(#[from] FetchError),
    #[error("cannot open the file: {}", .0.message)]
    Call(#[from] CallError),
}

/// A file whose bytes are still to come.
pub struct Opened {
    pub name: Option<String>,
    pub content_type: Option<String>,
    pub length: Option<u64>,
    /// Ends in an error if the file is cut short.
    pub bytes: BoxStream<'static, io::Result<Bytes>>,
}

/// `module` is the owner of a ref that names none, and `using` the connection to ask it as.
pub async fn open(
    calls: &Arc<CallPath>,
    files: &FileStore,
    supervisor: &Supervisor,
    file: FileRef,
    module: Option<&str>,
    using: Option<&str>,
) -> Result<Opened, OpenError> {
    if is_stored(&file) {
        let uri = object_uri(&file).ok_or(OpenError::NotStored)?;
        let (size, bytes) = files.open(uri).await?.ok_or(OpenError::NotStored)?;
        let length = Some(size);
        return Ok(Opened { name: file.name, content_type: file.content_type, length, bytes });
    }
    let owner = match owner_of(&file).or(module).map(|name| (name, supervisor.module(name))) {
        Some((_, Some(module))) => Some(calls.caller(&module, using)),
        // A ref from another system may name an owner there, and bring a URL that needs none.
        Some((name, None)) if file.url.is_none() || owner_of(&file).is_none() => {
            return Err(OpenError::NoOwner(name.into()));
        }
        _ => None,
    };
    served(owner, file).await
}

async fn served(owner: Option<Caller>, file: FileRef) -> Result<Opened, OpenError> {
    // A URL names the socket of the instance that returned it, so every instance is leased before
    // the module is asked. Instances that start during the call are leased after it.
    let instances = || owner.iter().flat_map(|owner| owner.module.lease_all());
    let mut leases: Vec<_> = instances().collect();
    let resolved = match &owner {
        Some(owner) => resolve(owner, &file).await?,
        None => None,
    };
    leases.extend(instances());
    let (url, content_type) = match resolved {
        Some(FileUrl { url, content_type }) => (url, content_type.or(file.content_type)),
        None => (file.url.ok_or(OpenError::Empty)?, file.content_type),
    };
    let timeout = owner.map_or(DOWNLOAD_TIMEOUT, |owner| owner.module.spec().timeouts.call);
    let endpoints: Vec<_> = leases.iter().map(|instance| &instance.endpoint).collect();
    let fetched = fetch(&endpoints, &url, timeout).await?;
    let lease = fetched.served_by.map(|index| leases.swap_remove(index));
    Ok(Opened {
        name: file.name,
        content_type: content_type.or_else(|| fetched.content_type().map(Into::into)),
        length: fetched.length(),
        bytes: fetched.into_stream(file.size.and_then(|size| size.as_u64()), lease).boxed(),
    })
}

/// Where the owner says that the file is. `None` leaves it to the ref's own `url`.
async fn resolve(owner: &Caller, file: &FileRef) -> Result<Option<FileUrl>, CallError> {
    if owner_of(file).is_none() {
        // Only a running instance has an origin. A public URL needs none, so a failure is ignored.
        let _ = owner.module.ready().await;
        return Ok(None);
    }
    match owner.typed(&ResolveFileRef { r#ref: file.clone() }).await {
        Err(error) if error.code == code::METHOD_NOT_IMPLEMENTED && file.url.is_some() => Ok(None),
        resolved => resolved.map(Some),
    }
}
