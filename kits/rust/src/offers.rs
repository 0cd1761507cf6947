//! Files that the module offers to the host, below its own address. The host sends no bearer for a
//! file, so the path is the secret.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Cursor, Read, Take};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::try_unfold;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use lf_base::Secret;
use lf_protocol::{Address, Origin};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::{Error, Result};

pub(crate) const OFFERS_PATH: &str = "/files/";
const LIFETIME: Duration = Duration::from_secs(60);
const CHUNK_SIZE: usize = 256 << 10;

pub(crate) type FileBody = UnsyncBoxBody<Bytes, io::Error>;
type Content = Take<Box<dyn Read + Send>>;

#[derive(Default)]
pub(crate) struct Offers {
    /// Unset until the module listens.
    origin: OnceLock<Origin>,
    by_path: Mutex<HashMap<String, Content>>,
}

fn open(path: &Path) -> io::Result<(u64, File)> {
    // Checked before opening, because opening a pipe would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = File::open(path)?;
    Ok((file.metadata()?.len(), file))
}

impl Offers {
    pub fn set_origin(&self, origin: Origin) {
        self.origin.get_or_init(|| origin);
    }

    pub fn add_bytes(self: &Arc<Self>, bytes: Bytes) -> Result<String> {
        self.add(bytes.len() as u64, Box::new(Cursor::new(bytes)))
    }

    pub fn add_file(self: &Arc<Self>, path: &Path) -> Result<String> {
        let (size, file) =
            open(path).map_err(|why| Error::from(why).context(format!("cannot offer {path:?}")))?;
        self.add(size, Box::new(file))
    }

    fn add(self: &Arc<Self>, size: u64, content: Box<dyn Read + Send>) -> Result<String> {
        let Some(origin) = self.origin.get().cloned() else {
            let problem = "cannot offer a file: the module is not being served";
            return Err(Error::failed(problem).retryable(false));
        };
        let path = format!("{OFFERS_PATH}{}", Secret::random().expose());
        let url = Address { origin, path: path.parse()? }.to_string();
        self.by_path.lock().insert(path.clone(), content.take(size));
        let offers = Arc::clone(self);
        tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            offers.by_path.lock().remove(&path);
        });
        Ok(url)
    }

    /// Ends the offer at `path`, and gives its size and bytes.
    pub fn take(&self, path: &str) -> Option<(u64, FileBody)> {
        let content = self.by_path.lock().remove(path)?;
        Some((content.limit(), StreamBody::new(try_unfold(content, next_chunk)).boxed_unsync()))
    }
}

async fn next_chunk(mut content: Content) -> io::Result<Option<(Frame<Bytes>, Content)>> {
    spawn_blocking(move || {
        let mut chunk = Vec::with_capacity(CHUNK_SIZE);
        let size = content.by_ref().take(CHUNK_SIZE as u64).read_to_end(&mut chunk)?;
        Ok((size > 0).then(|| (Frame::data(chunk.into()), content)))
    })
    .await?
}
