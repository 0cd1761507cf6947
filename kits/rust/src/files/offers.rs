//! Files on offer to the host, below the module's own address. The host sends no bearer for a file,
//! so the path is the secret.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Cursor, Read, Take};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::try_unfold;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use lf_protocol::{Address, Origin};
use tokio::task::spawn_blocking;

use crate::{Ctx, Error, Result};

pub(crate) const OFFERS_PATH: &str = "/files/";
const LIFETIME: Duration = Duration::from_secs(60);
const CHUNK: usize = 256 << 10;

pub(crate) type FileBody = UnsyncBoxBody<Bytes, io::Error>;
type Content = Take<Box<dyn Read + Send>>;

#[derive(Default)]
pub(crate) struct Offers {
    /// Unset until the module listens.
    pub origin: OnceLock<Origin>,
    by_path: Mutex<HashMap<String, Content>>,
}

impl Ctx {
    /// A URL for `resolveFileRef` to answer, at which the host can get these bytes: once, within a
    /// minute.
    pub fn offer_bytes(&self, bytes: impl Into<Bytes>) -> Result<String> {
        let bytes = bytes.into();
        self.0.common.offers.add(bytes.len() as u64, Box::new(Cursor::new(bytes)))
    }

    /// The same for the file at `path`, which is sent in flat memory. It is opened now, so it may
    /// be deleted at once.
    pub fn offer_file(&self, path: impl AsRef<Path>) -> Result<String> {
        let path = path.as_ref();
        let (size, file) =
            open(path).map_err(|why| Error::from(why).context(format!("cannot offer {path:?}")))?;
        self.0.common.offers.add(size, Box::new(file))
    }
}

fn open(path: &Path) -> io::Result<(u64, File)> {
    // Before it is opened, which for a pipe would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = File::open(path)?;
    Ok((file.metadata()?.len(), file))
}

impl Offers {
    fn add(self: &Arc<Self>, size: u64, content: Box<dyn Read + Send>) -> Result<String> {
        let Some(origin) = self.origin.get().cloned() else {
            let problem = "cannot offer a file: the module is not being served";
            return Err(Error::failed(problem).retryable(false));
        };
        let path = format!("{OFFERS_PATH}{:032x}", rand::random::<u128>());
        let url = Address { origin, path: path.parse()? }.to_string();
        self.lock().insert(path.clone(), content.take(size));
        let offers = Arc::clone(self);
        tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            offers.lock().remove(&path);
        });
        Ok(url)
    }

    /// Ends the offer at `path`, and gives its size and bytes.
    pub fn take(&self, path: &str) -> Option<(u64, FileBody)> {
        let content = self.lock().remove(path)?;
        Some((content.limit(), StreamBody::new(try_unfold(content, next_chunk)).boxed_unsync()))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Content>> {
        self.by_path.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn next_chunk(mut content: Content) -> io::Result<Option<(Frame<Bytes>, Content)>> {
    spawn_blocking(move || {
        let mut chunk = Vec::with_capacity(CHUNK);
        let size = content.by_ref().take(CHUNK as u64).read_to_end(&mut chunk)?;
        Ok((size > 0).then(|| (Frame::data(chunk.into()), content)))
    })
    .await?
}
