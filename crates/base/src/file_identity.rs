//! Whether a path still leads to the file that it led to earlier.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A path, and the file, folder or socket that was there.
///
/// Some process must keep that file open, or a new file could be given its inode number.
#[derive(Clone, Debug)]
pub struct FileIdentity {
    path: PathBuf,
    id: (u64, u64),
}

/// A path no longer leads to its file.
#[derive(Clone, Debug, thiserror::Error)]
pub enum FileLost {
    #[error("{} has been deleted or moved", .0.display())]
    Missing(PathBuf),
    #[error("{} has been replaced", .0.display())]
    Replaced(PathBuf),
}

impl FileIdentity {
    /// Whatever is at `path` now.
    pub fn at(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = path.into();
        Ok(Self { id: id(&path.metadata()?), path })
    }

    /// `file`, which was opened at `path`.
    pub fn of(file: &File, path: impl Into<PathBuf>) -> io::Result<Self> {
        Ok(Self { id: id(&file.metadata()?), path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// An error that says nothing of the file, such as a denied permission, is not a loss.
    pub fn check(&self) -> Result<(), FileLost> {
        use ErrorKind::{NotADirectory, NotFound, StaleNetworkFileHandle};
        match self.path.metadata().map_err(|error| error.kind()) {
            Ok(found) if id(&found) != self.id => Err(FileLost::Replaced(self.path.clone())),
            Err(NotFound | NotADirectory | StaleNetworkFileHandle) => {
                Err(FileLost::Missing(self.path.clone()))
            }
            Ok(_) | Err(_) => Ok(()),
        }
    }

    pub fn is_lost(&self) -> bool {
        self.check().is_err()
    }
}

fn id(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}
