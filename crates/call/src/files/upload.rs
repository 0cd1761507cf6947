//! Writes files to the files slot a part at a time, and deletes them unless their refs are
//! delivered.
//!
//! A slot without drafts takes each file whole, so its files are collected in memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lf_base::size;
use lf_protocol::methods::FileRef;
use lf_protocol::slots::{
    BeginDraft, DeleteFile, Files, FinishDrafts, PutFile, WriteDraft, base_name,
};
use lf_protocol::{CallError, code};

/// Bytes that trickle in are written this often, so that the draft is not taken for abandoned.
const WRITE_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum UploadError {
    #[error("the file is larger than {}; raise `maxFileSize` in lf.yaml", size::display(*.0))]
    TooLarge(u64),
    #[error(
        "the file is larger than {}, and the files slot has no `files.begin` to take it in parts; \
         raise `maxBodySize` in lf.yaml",
        size::display(*.0)
    )]
    TooLargeForSlot(u64),
    #[error("{}", .0.message)]
    Slot(#[from] CallError),
}

/// Sizes in bytes.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub max_file: u64,
    /// The largest file for a slot without drafts.
    pub max_whole: u64,
    /// How much is read or written at a time.
    pub part: usize,
}

/// Files that are stored together. Dropping this deletes them, unless they have been
/// [delivered](Self::delivered).
pub struct Upload {
    slot: Arc<dyn Files>,
    tenant: String,
    sizes: Sizes,
    /// The drafts and documents that the slot has of this upload.
    uris: Vec<String>,
    /// The files for a slot without drafts. The last one's bytes are still in `buffer`.
    whole: Vec<PutFile>,
    /// The bytes of the current file that the slot does not have yet.
    buffer: Vec<u8>,
    /// How many bytes of the current file the slot has.
    offset: u64,
    written_at: Instant,
}

impl Upload {
    pub(super) fn new(slot: Arc<dyn Files>, tenant: String, sizes: Sizes) -> Self {
        let (uris, whole, buffer) = (Vec::new(), Vec::new(), Vec::new());
        Self { slot, tenant, sizes, uris, whole, buffer, offset: 0, written_at: Instant::now() }
    }

    /// Begins the next file, which is known to have at least `min_size` bytes.
    pub async fn begin(
        &mut self,
        name: &str,
        content_type: &str,
        min_size: u64,
    ) -> Result<(), UploadError> {
        self.check_size(min_size)?;
        self.flush().await?;
        let (name, content_type) = (base_name(name).into(), content_type.into());
        let draft = BeginDraft { tenant: self.tenant.clone(), name, content_type };
        match self.slot.begin_draft(draft.clone()).await {
            Err(error) if error.code == code::METHOD_NOT_IMPLEMENTED => {
                let BeginDraft { tenant, name, content_type } = draft;
                self.whole.push(PutFile { tenant, name, content_type, ..PutFile::default() });
            }
            uri => self.uris.push(uri?),
        }
        self.offset = 0;
        self.check_size(min_size)
    }

    /// Adds bytes to the current file.
    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), UploadError> {
        self.check_size(self.offset + (self.buffer.len() + bytes.len()) as u64)?;
        if !self.whole.is_empty() {
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        }
        // Each write ends at a multiple of the part's size, which suits a slot that stores blocks.
        let (mut rest, part) = (bytes, self.sizes.part);
        while !rest.is_empty() {
            let room = part - (self.offset % part as u64) as usize - self.buffer.len();
            let (now, later) = rest.split_at(room.min(rest.len()));
            self.buffer.extend_from_slice(now);
            if now.len() == room || self.written_at.elapsed() > WRITE_INTERVAL {
                self.flush().await?;
            }
            rest = later;
        }
        Ok(())
    }

    /// Makes every file durable, and returns their refs in order.
    pub async fn finish(&mut self) -> Result<Vec<FileRef>, UploadError> {
        self.flush().await?;
        let mut refs = Vec::new();
        if !self.uris.is_empty() {
            refs = self.slot.finish_drafts(FinishDrafts { object_uris: self.uris.clone() }).await?;
        }
        for file in std::mem::take(&mut self.whole) {
            let stored = self.slot.put(file).await?;
            self.uris.extend(
                stored.source.get("objectUri").and_then(|uri| uri.as_str()).map(Into::into),
            );
            refs.push(stored);
        }
        if refs.len() != self.uris.len() {
            let message = "the files slot did not answer `files.finish` with a ref for each draft";
            return Err(CallError::new(code::INVALID_RESULT, message).into());
        }
        Ok(refs)
    }

    /// Keeps the files for good. Call it just before their refs are handed out.
    pub fn delivered(mut self) {
        self.uris.clear();
    }

    /// Deletes the files, as a drop does in the background.
    pub fn discard(&mut self) -> impl Future<Output = ()> + use<> {
        let (slot, tenant) = (Arc::clone(&self.slot), self.tenant.clone());
        let uris = std::mem::take(&mut self.uris);
        async move {
            for object_uri in uris {
                let file = DeleteFile { object_uri: object_uri.clone(), tenant: tenant.clone() };
                if let Err(error) = slot.delete_file(file).await {
                    tracing::warn!(
                        "cannot delete the undelivered file {object_uri}: {}",
                        error.message
                    );
                }
            }
        }
    }

    async fn flush(&mut self) -> Result<(), CallError> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let (offset, length) = (self.offset, self.buffer.len() as u64);
        let bytes = std::mem::take(&mut self.buffer).into();
        if let Some(file) = self.whole.last_mut() {
            file.bytes = bytes;
        } else if let Some(object_uri) = self.uris.last().cloned() {
            self.slot.write_draft(WriteDraft { object_uri, offset, bytes }).await?;
        }
        (self.offset, self.written_at) = (offset + length, Instant::now());
        Ok(())
    }

    fn check_size(&self, size: u64) -> Result<(), UploadError> {
        let Sizes { max_file, max_whole, .. } = self.sizes;
        if size > max_file {
            Err(UploadError::TooLarge(max_file))
        } else if size > max_whole && !self.whole.is_empty() {
            Err(UploadError::TooLargeForSlot(max_whole))
        } else {
            Ok(())
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.uris.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(self.discard());
        }
    }
}
