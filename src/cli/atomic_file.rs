//! Replaces a file only once all of the new one is on disk.

use std::fs::{File, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file that is being written. If it is dropped before `finish`, the old file is left as it was.
pub enum AtomicFile {
    Temporary {
        temp: NamedTempFile,
        target: PathBuf,
    },
    /// A pipe or a device, which cannot be replaced.
    InPlace(File),
}

impl AtomicFile {
    pub fn open(path: &Path, permissions: Permissions) -> io::Result<Self> {
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return File::create(path).map(Self::InPlace);
        }
        // A symbolic link is followed, so that its target is replaced and the link is kept.
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let folder = target.parent().unwrap_or(&target);
        let temp =
            tempfile::Builder::new().prefix(".lf").permissions(permissions).tempfile_in(folder)?;
        Ok(Self::Temporary { temp, target })
    }

    pub fn file(&self) -> &File {
        match self {
            Self::Temporary { temp, .. } => temp.as_file(),
            Self::InPlace(file) => file,
        }
    }

    pub fn finish(self) -> io::Result<()> {
        if let Self::Temporary { temp, target } = self {
            temp.as_file().sync_all()?;
            temp.persist(target)?;
        }
        Ok(())
    }
}
