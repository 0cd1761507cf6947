//! `@lf/local-files`: the `files` slot. Each document is one file in a private folder.

mod disk;
mod paths;
mod state_folder;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

pub use lf_documents::LAYOUT;
use lf_documents::{OPTIONAL_METHODS, Object, unknown};
use lf_kit::Module;
use lf_kit::methods::FileRef;
use lf_kit::protocol::slots::{
    BeginDraft, DeleteFile, FilePage, FileRange, Files, FinishDrafts, ListFiles, OpenFile,
    OpenedFile, Outcome, OwnsFile, PutFile, ReadRange, SweepDrafts, WriteDraft,
};
use lf_kit::protocol::{CallError, code};
use parking_lot::Mutex;

use self::paths::Paths;
use self::state_folder::StateFolder;

/// Stores documents in `folder`, which is created on the first `put`.
pub fn files(folder: PathBuf) -> Arc<dyn Files> {
    Arc::new(LocalFiles::new(Some(folder)))
}

/// The file store as a standalone module, in `$MODULE_STATE_DIR/files`.
pub fn module() -> Module {
    let state = std::env::var_os("MODULE_STATE_DIR").and_then(|state| path::absolute(state).ok());
    let files = LocalFiles::new(state.map(|state| state.join("files")));
    Module::files("local-files", Arc::new(files))
        .about("Local files", "Keeps documents in a folder.")
}

struct LocalFiles {
    root: Option<PathBuf>,
    state_folder: Arc<StateFolder>,
    /// The locks on the drafts that this process has begun, by path.
    locks: Arc<Mutex<HashMap<PathBuf, File>>>,
}

impl LocalFiles {
    fn new(root: Option<PathBuf>) -> Self {
        let state_folder = Arc::new(root.as_deref().map(StateFolder::above).unwrap_or_default());
        Self { root, state_folder, locks: Arc::default() }
    }

    /// As [`on_disk`](Self::on_disk), and then unlocks the drafts that are gone. Another replica
    /// may have finished or deleted them.
    async fn on_drafts<T: Send + 'static>(
        &self,
        verb: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, CallError> {
        let locks = Arc::clone(&self.locks);
        let work = move |root: &Path| {
            let outcome = work(root);
            let paths = Vec::from_iter(locks.lock().keys().cloned());
            for gone in paths.iter().filter(|path| !path.exists()) {
                // Closing a large deleted file is slow, so it is done outside the mutex.
                let _lock = locks.lock().remove(gone);
            }
            outcome
        };
        self.on_disk(verb, work).await
    }

    async fn read(&self, uri: &str, offset: u64, length: u64) -> Result<FileRange, CallError> {
        let object = Object::parse(uri)?;
        let read = move |root: &Path| disk::if_found(disk::read(root, object, offset, length));
        self.on_disk("read", read).await?.ok_or_else(unknown)
    }

    /// Runs `work` on the folder, off the runtime's thread.
    async fn on_disk<T: Send + 'static>(
        &self,
        verb: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, CallError> {
        let nowhere = "local-files has nowhere to keep documents; set MODULE_STATE_DIR";
        let root = self.root.as_ref().ok_or_else(|| CallError::new(code::MODULE_ERROR, nowhere))?;
        let (folder, state_folder) = (root.clone(), Arc::clone(&self.state_folder));
        let checked = move || {
            state_folder.check()?;
            let output = work(&folder)?;
            state_folder.check().map(|()| output)
        };
        let done = tokio::task::spawn_blocking(checked).await;
        done.unwrap_or_else(|cause| Err(cause.into())).map_err(|cause| {
            let message = format!("cannot {verb} a document in {}: {cause}", root.display());
            let retryable =
                matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
            CallError { retryable, ..CallError::new(code::MODULE_ERROR, message) }
        })
    }
}

impl Files for LocalFiles {
    fn put(&self, PutFile { tenant, name, content_type, bytes }: PutFile) -> Outcome<'_, FileRef> {
        Box::pin(async move {
            let object = Object::new(&tenant);
            let keep = move |root: &Path| {
                let _lock = disk::begin(root, object, &name, &content_type)?;
                let written = disk::write(root, object, 0, &bytes);
                let finished = written.and_then(|()| disk::finish(root, &[object]));
                finished.inspect_err(|_| drop(disk::delete(root, object)))
            };
            self.on_disk("keep", keep).await?.pop().ok_or_else(unknown)
        })
    }

    fn owns(&self, OwnsFile { object_uri, tenant }: OwnsFile) -> Outcome<'_, bool> {
        Box::pin(async move {
            let Some(object) = Object::owned(&object_uri, &tenant)? else { return Ok(false) };
            self.on_disk("find", move |root| object.file(root).try_exists()).await
        })
    }

    fn open(&self, OpenFile { object_uri }: OpenFile) -> Outcome<'_, OpenedFile> {
        Box::pin(async move {
            Ok(OpenedFile { bytes: self.read(&object_uri, 0, u64::MAX).await?.bytes })
        })
    }

    fn optional_methods(&self) -> &[&str] {
        OPTIONAL_METHODS
    }

    fn read_range(
        &self,
        ReadRange { object_uri, offset, length }: ReadRange,
    ) -> Outcome<'_, FileRange> {
        Box::pin(async move { self.read(&object_uri, offset, length.into()).await })
    }

    fn list_files(&self, ListFiles { tenant, limit, after }: ListFiles) -> Outcome<'_, FilePage> {
        let (owner, after) = (Object::new(&tenant), after.unwrap_or_default());
        Box::pin(self.on_disk("list", move |root| disk::list(root, owner, &after, limit as usize)))
    }

    fn delete_file(&self, DeleteFile { object_uri, tenant }: DeleteFile) -> Outcome<'_, bool> {
        Box::pin(async move {
            let Some(object) = Object::owned(&object_uri, &tenant)? else { return Ok(false) };
            self.on_drafts("delete", move |root| disk::delete(root, object)).await
        })
    }

    fn begin_draft(
        &self,
        BeginDraft { tenant, name, content_type }: BeginDraft,
    ) -> Outcome<'_, String> {
        Box::pin(async move {
            let object = Object::new(&tenant);
            let begin = move |root: &Path| {
                Ok((object.draft(root), disk::begin(root, object, &name, &content_type)?))
            };
            // The lock is kept only if the caller is still there to learn the draft's URI.
            let (path, lock) = self.on_drafts("keep", begin).await?;
            self.locks.lock().insert(path, lock);
            Ok(object.to_string())
        })
    }

    fn write_draft(&self, WriteDraft { object_uri, offset, bytes }: WriteDraft) -> Outcome<'_, ()> {
        Box::pin(async move {
            let object = Object::parse(&object_uri)?;
            self.on_disk("keep", move |root| disk::write(root, object, offset, &bytes)).await
        })
    }

    fn finish_drafts(&self, request: FinishDrafts) -> Outcome<'_, Vec<FileRef>> {
        Box::pin(async move {
            let objects = request.object_uris.iter().map(|uri| Object::parse(uri));
            let objects = objects.collect::<Result<Vec<_>, _>>()?;
            self.on_drafts("keep", move |root| disk::finish(root, &objects)).await
        })
    }

    fn sweep_drafts(&self, _: SweepDrafts) -> Outcome<'_, u64> {
        Box::pin(self.on_drafts("sweep", disk::sweep))
    }
}
