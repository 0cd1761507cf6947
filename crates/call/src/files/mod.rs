//! The files that the host keeps, and the short-lived links by which modules fetch any file.
//!
//! Links are in the store, so any host that shares the store can serve them.

mod hold;
mod owners;
mod places;
mod refs;
mod upload;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use lf_base::{Secret, clock, json};
use lf_config::{Project, SlotBackend};
use lf_protocol::methods::FileRef;
use lf_protocol::slots::queue::{Commit, ItemState, ListItems, Push};
use lf_protocol::slots::{DeleteFile, FilePage, FileRange, ListFiles, OwnsFile, SweepDrafts};
use lf_protocol::{CallError, Slot, code};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

pub use self::hold::FolderHold;
pub use self::owners::{Owners, VERSION as OWNER_VERSION};
use self::places::{Places, Reader};
pub use self::refs::{is_stored, object_uri, owner_of};
use self::upload::Sizes;
pub use self::upload::{Upload, UploadError};
use crate::slots::Slots;

pub const ANY_TYPE: &str = "application/octet-stream";
/// A link's path is this and its token.
pub const BLOB_PREFIX: &str = "/api/files/blob/";
pub const LINK_VERSION: u32 = 1;
/// Links are pushed as items that are already done, so that a sweep deletes them in time.
const LINK_QUEUE: &str = "links";
/// A part of this size fits in a slot's answer, however small `maxBodySize` is.
const MIN_PART_BYTES: usize = 32 << 10;
const MAX_PART_BYTES: usize = 256 << 10;
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Deserialize, Serialize)]
struct Link {
    version: u32,
    expires: Timestamp,
    file: FileRef,
    /// The connection to ask the file's module as, if not its default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    using: Option<String>,
}

pub struct FileStore {
    pub owners: Owners,
    slots: Arc<Slots>,
    places: Arc<Places>,
    /// Whether the slot keeps documents in the store, so that those in the state folder belong there.
    is_in_store: bool,
    sizes: Sizes,
    /// Notified when an upload or a deletion begins, which may leave something to sweep.
    changing: Notify,
}

/// A document's length, and its bytes. The stream ends in an error if they stop short.
pub type Document = (u64, BoxStream<'static, io::Result<Bytes>>);

impl FileStore {
    pub fn new(slots: Arc<Slots>, project: &Project) -> Self {
        let sizes = Sizes {
            max_file: project.max_file_size,
            max_whole: project.max_body_size as u64,
            part: project.max_body_size.clamp(MIN_PART_BYTES, MAX_PART_BYTES),
        };
        let bundled = match project.core.get(&Slot::Files) {
            Some(SlotBackend::Bundled { module, .. }) => Some(module.name),
            _ => None,
        };
        let module = bundled.is_none().then(|| Arc::clone(&slots.files));
        let places = Places::new(&project.location.state_dir, Arc::clone(&slots.store), module);
        Self {
            places: Arc::new(places),
            is_in_store: bundled == Some(lf_store_files::NAME),
            owners: Owners::new(Arc::clone(&slots.store)),
            slots,
            sizes,
            changing: Notify::new(),
        }
    }

    pub async fn upload(&self) -> Result<Upload, CallError> {
        self.changing.notify_one();
        Ok(Upload::new(Arc::clone(&self.slots.files), self.slots.tenant().await?, self.sizes))
    }

    /// Opens a document, if it belongs to this project. Its parts are read as they are asked for.
    pub async fn open(&self, object_uri: &str) -> Result<Option<Document>, CallError> {
        let file = OwnsFile { object_uri: object_uri.into(), tenant: self.slots.tenant().await? };
        let Some(place) = self.places.find(&file).await? else { return Ok(None) };
        let mut reader = Reader { places: Arc::clone(&self.places), place, file, offset: 0 };
        let length = self.sizes.part as u32;
        let FileRange { bytes: first, size } = reader.next(length).await?;
        let rest = stream::try_unfold(reader, move |mut reader| async move {
            if reader.offset >= size {
                return Ok(None);
            }
            let bytes = reader.next(length).await.map_err(io::Error::other)?.bytes;
            match bytes.is_empty() {
                true => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
                false => Ok(Some((bytes, reader))),
            }
        });
        Ok(Some((size, stream::iter([Ok(first)]).chain(rest).boxed())))
    }

    pub async fn list(&self, after: Option<String>, limit: u32) -> Result<FilePage, CallError> {
        let tenant = self.slots.tenant().await?;
        self.places.list(ListFiles { tenant, limit, after }).await
    }

    /// Deletes a document of this project, and returns whether there was one.
    pub async fn delete(&self, object_uri: &str) -> Result<bool, CallError> {
        let tenant = self.slots.tenant().await?;
        let request = DeleteFile { object_uri: object_uri.into(), tenant };
        self.changing.notify_one();
        let was_stored = self.places.delete(request).await?;
        // The record is harmless without its file, and a full store must not stop a deletion.
        let _ = self.owners.forget(object_uri).await;
        Ok(was_stored)
    }

    /// Has the slot delete abandoned drafts, and returns whether any draft may be left.
    pub async fn sweep(&self) -> bool {
        match self.slots.files.sweep_drafts(SweepDrafts {}).await {
            Ok(left) => left > 0,
            Err(error) if error.code == code::METHOD_NOT_IMPLEMENTED => false,
            Err(error) => {
                tracing::warn!("cannot sweep unfinished uploads: {}", error.message);
                true
            }
        }
    }

    /// Moves the documents in the state folder into the store, where other hosts find them. Returns
    /// whether any may be left.
    async fn move_into_store(&self) -> bool {
        let moving =
            async { self.places.move_into(&self.slots.store, &self.slots.tenant().await?).await };
        moving.await.unwrap_or_else(|error| {
            tracing::warn!("cannot yet move the stored files into the store: {}", error.message);
            true
        })
    }

    /// Moves and sweeps at once, and then again for as long as there are documents to move, drafts
    /// or uploads. Never returns.
    pub async fn keep_sweeping(self: Arc<Self>) {
        let mut must_move = self.is_in_store;
        loop {
            must_move = must_move && self.move_into_store().await;
            if !self.sweep().await && !must_move {
                self.changing.notified().await;
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    /// Returns the path of a new link to `file`.
    pub(crate) async fn link(
        &self,
        file: FileRef,
        using: Option<String>,
        life: Duration,
    ) -> Result<String, CallError> {
        let expires = clock::after(clock::now(), life);
        let token = Secret::random();
        let link = Push {
            id: item_id(token.expose()),
            queue: LINK_QUEUE.into(),
            body: json::raw(&Link { version: LINK_VERSION, expires, file, using }).get().into(),
            state: ItemState::Done,
            key: None,
        };
        self.slots.store.commit(Commit { pushes: vec![link], ..Commit::default() }).await?;
        Ok(format!("{BLOB_PREFIX}{}", token.expose()))
    }

    /// The file that a link's token stands for and the connection to open it as, unless the link is
    /// unknown or has expired.
    pub async fn redeem(
        &self,
        token: &str,
    ) -> Result<Option<(FileRef, Option<String>)>, CallError> {
        let list = ListItems { id: Some(item_id(token)), max: 1, ..ListItems::default() };
        let Some(item) = self.slots.store.list(list).await?.pop() else { return Ok(None) };
        if let Ok(Link { version: LINK_VERSION, expires, file, using }) =
            serde_json::from_str(&item.body)
        {
            return Ok((clock::now() < expires).then_some((file, using)));
        }
        let message = format!("a file link is not of format version {LINK_VERSION}; upgrade lf");
        Err(CallError::new(code::MODULE_ERROR, message))
    }
}

/// A digest, so that neither the store nor the time of a lookup gives a token away.
fn item_id(token: &str) -> String {
    format!("lnk_{}", hex::encode(Sha256::digest(token)))
}
