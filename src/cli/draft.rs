//! Replaces a file only once all of the new one is on disk.

use std::fs::{File, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Dropped unfinished, it leaves the old file as it was.
pub enum Draft {
    Beside {
        draft: NamedTempFile,
        target: PathBuf,
    },
    /// A pipe or a device, which cannot be replaced.
    InPlace(File),
}

impl Draft {
    pub fn open(path: &Path, permissions: Permissions) -> io::Result<Self> {
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            return File::create(path).map(Self::InPlace);
        }
        // Through any link, so that it is the target which is replaced.
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let folder = target.parent().unwrap_or(&target);
        let draft =
            tempfile::Builder::new().prefix(".lf").permissions(permissions).tempfile_in(folder)?;
        Ok(Self::Beside { draft, target })
    }

    pub fn file(&self) -> &File {
        match self {
            Self::Beside { draft, .. } => draft.as_file(),
            Self::InPlace(file) => file,
        }
    }

    pub fn finish(self) -> io::Result<()> {
        if let Self::Beside { draft, target } = self {
            draft.as_file().sync_all()?;
            draft.persist(target)?;
        }
        Ok(())
    }
}
