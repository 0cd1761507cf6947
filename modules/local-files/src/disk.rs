//! Documents and drafts as files. Every function here blocks.
//!
//! A draft becomes a document by a rename, so no partial document is ever visible. The process
//! that began a draft holds a lock on it, which tells every other process that it is in use.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Read, Result, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;

use lf_documents::{DRAFT_TIMEOUT, LAYOUT, Object};
use lf_kit::methods::FileRef;
use lf_kit::protocol::slots::{FilePage, FileRange, ListedFile, base_name};
use serde_json::{Value, json};

use crate::paths::{DRAFT_PREFIX, LABEL_SUFFIX, Paths};

/// A draft is synced each time it has grown by this much, so that finishing it is quick.
const SYNC_BYTES: u64 = 64 << 20;

/// Makes a draft, and returns its lock.
pub fn begin(root: &Path, object: Object, name: &str, content_type: &str) -> Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(object.folder(root))?;
    let create = |path| File::options().write(true).create_new(true).mode(0o600).open(path);
    let lock = loop {
        let draft = create(object.draft(root))?;
        // On a file system without locks, only a draft's age tells that it is abandoned.
        let _ = draft.lock();
        // A sweep may have come before the lock.
        if object.draft(root).try_exists()? {
            break draft;
        }
    };
    let label = json!({"name": base_name(name), "contentType": content_type}).to_string();
    let labelled =
        create(object.label(root)).and_then(|file| file.write_all_at(label.as_bytes(), 0));
    labelled.inspect_err(|_| drop(delete(root, object)))?;
    Ok(lock)
}

pub fn write(root: &Path, object: Object, offset: u64, bytes: &[u8]) -> Result<()> {
    let draft = File::options().write(true).open(object.draft(root))?;
    draft.write_all_at(bytes, offset)?;
    if offset % SYNC_BYTES + bytes.len() as u64 >= SYNC_BYTES {
        draft.sync_data()?;
    }
    Ok(())
}

/// The slow work comes before the first rename, so that a crash during it leaves only drafts.
pub fn finish(root: &Path, objects: &[Object]) -> Result<Vec<FileRef>> {
    let sync = |path: &Path| File::open(path)?.sync_all();
    for object in objects {
        sync(&object.draft(root))?;
        sync(&object.label(root))?;
    }
    let folders = BTreeSet::from_iter(objects.iter().map(|object| object.folder(root)));
    // Sync up to the root's parent: another writer may have made these folders but not synced them.
    folders.iter().flat_map(|folder| folder.ancestors().skip(1).take(3)).try_for_each(sync)?;
    objects.iter().try_for_each(|object| fs::rename(object.draft(root), object.file(root)))?;
    folders.iter().try_for_each(|folder| sync(folder))?;
    objects.iter().map(|&object| Ok(describe(root, object)?.r#ref)).collect()
}

pub fn read(root: &Path, object: Object, offset: u64, length: u64) -> Result<FileRange> {
    let mut file = File::open(object.file(root))?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::with_capacity(size.saturating_sub(offset).min(length) as usize);
    file.seek(SeekFrom::Start(offset.min(size)))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(FileRange { bytes: bytes.into(), size })
}

/// Lists the documents of `owner`'s owner, in the order of their file names.
pub fn list(root: &Path, owner: Object, after: &str, limit: usize) -> Result<FilePage> {
    let (mut first, mut has_more) = (BTreeSet::new(), false);
    for name in names(&owner.folder(root))? {
        let name = name?;
        if name.as_str() > after && owner.sibling(&name).is_some() {
            first.insert(name);
            has_more |= first.len() > limit && first.pop_last().is_some();
        }
    }
    let objects = first.iter().filter_map(|name| owner.sibling(name));
    let files = objects.filter_map(|object| if_found(describe(root, object)).transpose());
    Ok(FilePage {
        files: files.collect::<Result<_>>()?,
        next: first.pop_last().filter(|_| has_more),
    })
}

/// A document whose label is missing or unreadable has no name or type.
fn describe(root: &Path, object: Object) -> Result<ListedFile> {
    let metadata = fs::metadata(object.file(root))?;
    let label = fs::read(object.label(root)).unwrap_or_default();
    let label: Value = serde_json::from_slice(&label).unwrap_or_default();
    let text = |key: &str| label[key].as_str().map(Into::into);
    let r#ref = object.to_ref(text("name"), text("contentType"), metadata.len());
    Ok(ListedFile { r#ref, stored_at: metadata.modified()?.try_into().unwrap_or_default() })
}

/// The draft goes first, so that a document is deleted even while it is being finished.
pub fn delete(root: &Path, object: Object) -> Result<bool> {
    let remove = |path| if_found(fs::remove_file(path)).map(|removed| removed.is_some());
    let (had_draft, had_document) = (remove(object.draft(root))?, remove(object.file(root))?);
    remove(object.label(root))?;
    if had_document {
        File::open(object.folder(root))?.sync_all()?;
    }
    Ok(had_draft || had_document)
}

/// Deletes abandoned drafts, and the labels of nothing. Returns how many drafts are left.
pub fn sweep(root: &Path) -> Result<u64> {
    let (owners, mut left) = (root.join(format!("v{LAYOUT}")), 0);
    for owner in names(&owners)? {
        let folder = owners.join(owner?);
        if !folder.is_dir() {
            continue;
        }
        let names = names(&folder)?.collect::<Result<HashSet<_>>>()?;
        for draft in names.iter().filter(|name| name.starts_with(DRAFT_PREFIX)) {
            left += u64::from(if_found(sweep_draft(&folder.join(draft)))? == Some(true));
        }
        let labelled = names.iter().filter_map(|name| name.strip_suffix(LABEL_SUFFIX));
        for id in labelled.filter(|id| !names.contains(*id) && hex::decode(id).is_ok()) {
            // The draft is looked for first, since it may be renamed in between.
            let exists = |prefix| folder.join(format!("{prefix}{id}")).try_exists();
            if !exists(DRAFT_PREFIX)? && !exists("")? {
                if_found(fs::remove_file(folder.join(format!("{id}{LABEL_SUFFIX}"))))?;
            }
        }
    }
    Ok(left)
}

/// Deletes the draft unless it is in use, and returns whether it is. An old draft is abandoned even
/// if it is locked, since the module may outlive the host that was writing.
fn sweep_draft(path: &Path) -> Result<bool> {
    let draft = File::options().write(true).open(path)?;
    let is_old = draft.metadata()?.modified()?.elapsed().is_ok_and(|age| age > DRAFT_TIMEOUT);
    let is_in_use = !is_old && draft.try_lock().is_err();
    if !is_in_use {
        fs::remove_file(path)?;
    }
    Ok(is_in_use)
}

/// The names in a folder. A folder that does not exist has none.
fn names(folder: &Path) -> Result<impl Iterator<Item = Result<String>> + use<>> {
    let entries = if_found(fs::read_dir(folder))?.into_iter().flatten();
    Ok(entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())))
}

pub fn if_found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
