//! `@lf/local-files`: the `files` slot. Each document is one file in a private folder.

mod object;
mod state_folder;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use lf_kit::Module;
use lf_kit::methods::FileRef;
use lf_kit::protocol::slots::{Files, OpenFile, OpenedFile, Outcome, OwnsFile, PutFile, base_name};
use lf_kit::protocol::{CallError, code};
use tempfile::NamedTempFile;

pub use self::object::LAYOUT;
use self::object::Object;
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
}

impl LocalFiles {
    fn new(root: Option<PathBuf>) -> Self {
        let state_folder = Arc::new(root.as_deref().map(StateFolder::above).unwrap_or_default());
        Self { root, state_folder }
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
            let source = [("store", "document".into()), ("objectUri", object.to_string())];
            let stored = FileRef {
                name: Some(base_name(&name).into()),
                content_type: Some(content_type),
                size: Some(bytes.len().into()),
                source: source.into_iter().map(|(key, text)| (key.into(), text.into())).collect(),
                url: None,
            };
            self.on_disk("keep", move |root| write(root, &object, &bytes)).await?;
            Ok(stored)
        })
    }

    fn owns(&self, OwnsFile { object_uri, tenant }: OwnsFile) -> Outcome<'_, bool> {
        Box::pin(async move {
            let owned = Object::parse(&object_uri)?.filter(|object| object.belongs_to(&tenant));
            let Some(object) = owned else { return Ok(false) };
            self.on_disk("find", move |root| object.file(root).try_exists()).await
        })
    }

    fn open(&self, OpenFile { object_uri }: OpenFile) -> Outcome<'_, OpenedFile> {
        Box::pin(async move {
            let unknown =
                || CallError::new(code::BAD_REQUEST, "files.open: objectUri: no such document");
            let object = Object::parse(&object_uri)?.ok_or_else(unknown)?;
            let read = self.on_disk("read", move |root| match fs::read(object.file(root)) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
                read => read.map(Some),
            });
            Ok(OpenedFile { bytes: read.await?.ok_or_else(unknown)?.into() })
        })
    }
}

/// Writes a temporary file and renames it, so that no partial document is visible.
fn write(root: &Path, object: &Object, bytes: &[u8]) -> io::Result<()> {
    let folder = object.folder(root);
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let mut file = NamedTempFile::new_in(&folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(object.file(root))?;
    // Sync up to the root's parent: another `put` may have made these folders but not synced them.
    folder.ancestors().take(4).try_for_each(|folder| File::open(folder)?.sync_all())
}
