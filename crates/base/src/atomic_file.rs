//! Replaces a file only once all of the new one is on disk.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// A file that is being written. If it is dropped before `finish`, the old file is left as it was.
pub struct AtomicFile {
    pub file: File,
    /// The temporary path and the target. A pipe or a device has none, and is written in place.
    rename: Option<(TempPath, PathBuf)>,
}

impl AtomicFile {
    /// Opens a file that has the permissions of the one at `path`, if there is one.
    pub fn replacing(path: &Path) -> io::Result<Self> {
        let old = path.metadata().map(|old| old.permissions());
        Self::open(path, old.unwrap_or(Permissions::from_mode(0o666)))
    }

    pub fn open(path: &Path, permissions: Permissions) -> io::Result<Self> {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Ok(Self { file: File::create(path)?, rename: None });
        }
        // A symbolic link is followed, so that its target is replaced and the link is kept.
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let folder = target.parent().unwrap_or(&target);
        let mut builder = tempfile::Builder::new();
        builder.prefix(".lf").permissions(permissions);
        let (file, temp) = builder.tempfile_in(folder)?.into_parts();
        Ok(Self { file, rename: Some((temp, target)) })
    }

    pub fn finish(self) -> io::Result<()> {
        let Some((temp, target)) = self.rename else { return Ok(()) };
        self.file.sync_all()?;
        temp.persist(&target)?;
        // The new name is on disk only once its folder is. Not every folder can be synced.
        let _ = File::open(target.with_file_name(".")).and_then(|folder| folder.sync_all());
        Ok(())
    }
}
