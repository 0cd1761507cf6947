//! Everywhere that a project's documents may be. New ones go to the `files` slot, but those from
//! before a change of the slot or of the store are still in the state folder or in the store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lf_protocol::slots::{
    DeleteFile, FilePage, FileRange, Files, ListFiles, OpenFile, OwnsFile, ReadRange, Store,
};
use lf_protocol::{CallError, code};

use super::hold::FolderHold;
use super::refs::object_uri;
use crate::slots::FILES_FOLDER;

/// How many documents are listed at a time, to be moved.
const MOVE_PAGE: u32 = 1000;

pub(super) struct Places {
    /// The folder, the store, and then the slot if it is neither. A move copies a document to a
    /// later place before it deletes it, so a search in this order cannot miss it.
    all: Vec<Arc<dyn Files>>,
    folder: PathBuf,
}

impl Places {
    pub fn new(state_dir: &Path, store: Arc<dyn Store>, module: Option<Arc<dyn Files>>) -> Self {
        let folder = state_dir.join(FILES_FOLDER);
        let bundled = [lf_local_files::files(folder.clone()), lf_store_files::files(store)];
        Self { all: bundled.into_iter().chain(module).collect(), folder }
    }

    /// The place that has this document of this tenant.
    pub async fn find(&self, file: &OwnsFile) -> Result<Option<Arc<dyn Files>>, CallError> {
        for place in &self.all {
            if place.owns(file.clone()).await? {
                return Ok(Some(Arc::clone(place)));
            }
        }
        Ok(None)
    }

    /// A cursor is a place's number, a dot, and that place's own cursor if it has one.
    pub async fn list(&self, request: ListFiles) -> Result<FilePage, CallError> {
        let cursor = request.after.as_deref().filter(|after| !after.is_empty()).unwrap_or("0.");
        let (first, mut after) = (cursor.split_once('.'))
            .and_then(|(number, after)| Some((number.parse::<usize>().ok()?, after)))
            .ok_or_else(|| CallError::new(code::BAD_REQUEST, "after: expected a page's `next`"))?;
        let mut files = Vec::new();
        for (number, place) in self.all.iter().enumerate().skip(first) {
            let room = request.limit.saturating_sub(files.len() as u32);
            let after = Some(std::mem::take(&mut after).to_owned()).filter(|own| !own.is_empty());
            let asked = ListFiles { tenant: request.tenant.clone(), limit: room.max(1), after };
            let page = place.list_files(asked).await?;
            // With no room left, the place was asked only whether another page follows.
            if room == 0 && (!page.files.is_empty() || page.next.is_some()) {
                return Ok(FilePage { files, next: Some(format!("{number}.")) });
            }
            files.extend(page.files);
            if let Some(next) = page.next {
                return Ok(FilePage { files, next: Some(format!("{number}.{next}")) });
            }
        }
        Ok(FilePage { files, next: None })
    }

    /// Deletes the document from every place, and returns whether any had it.
    pub async fn delete(&self, file: DeleteFile) -> Result<bool, CallError> {
        let mut was_stored = false;
        for place in &self.all {
            was_stored |= match place.delete_file(file.clone()).await {
                Err(error) if was_stored && error.code == code::METHOD_NOT_IMPLEMENTED => false,
                deleted => deleted?,
            };
        }
        Ok(was_stored)
    }

    /// Moves the tenant's documents from the folder into the store. Returns whether any is left.
    pub async fn move_into(&self, store: &Arc<dyn Store>, tenant: &str) -> Result<bool, CallError> {
        let folder = &*self.all[0];
        let mut request = ListFiles { tenant: tenant.into(), limit: MOVE_PAGE, after: None };
        let (mut moved, mut failed, mut last_error) = (0, 0, None);
        loop {
            let FilePage { files, next } = folder.list_files(request.clone()).await?;
            for file in &files {
                let object_uri = object_uri(&file.r#ref).unwrap_or_default().into();
                let step = async {
                    lf_store_files::copy(Arc::clone(store), folder, file).await?;
                    FolderHold::released(&self.folder).await;
                    folder.delete_file(DeleteFile { object_uri, tenant: tenant.into() }).await
                };
                match step.await {
                    Ok(_) => moved += 1,
                    Err(error) if error.retryable => return Err(error),
                    Err(error) => (failed, last_error) = (failed + 1, Some(error)),
                }
            }
            request.after = next;
            if request.after.is_none() {
                break;
            }
        }
        if moved > 0 {
            tracing::info!(
                "moved {moved} of the stored files from the state folder into the store"
            );
        }
        if let Some(CallError { message, .. }) = last_error {
            tracing::warn!(
                "cannot yet move {failed} of the stored files into the store: {message}"
            );
        }
        Ok(failed > 0)
    }
}

/// Reads a document in order, and follows it if it is moved meanwhile.
pub(super) struct Reader {
    pub places: Arc<Places>,
    pub place: Arc<dyn Files>,
    pub file: OwnsFile,
    pub offset: u64,
}

impl Reader {
    /// A slot without `files.read` gives the whole document at once.
    pub async fn next(&mut self, length: u32) -> Result<FileRange, CallError> {
        let object_uri = self.file.object_uri.clone();
        let range = ReadRange { object_uri, offset: self.offset, length };
        let part = match self.place.read_range(range.clone()).await {
            Err(error) if error.code == code::METHOD_NOT_IMPLEMENTED && self.offset == 0 => {
                let bytes = self.place.open(OpenFile { object_uri: range.object_uri }).await?.bytes;
                FileRange { size: bytes.len() as u64, bytes }
            }
            Err(error) if error.code == code::BAD_REQUEST => {
                self.place = self.places.find(&self.file).await?.ok_or(error)?;
                self.place.read_range(range).await?
            }
            part => part?,
        };
        self.offset += part.bytes.len() as u64;
        Ok(part)
    }
}
