//! A sandboxed process's private folder.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

/// Dropping this removes the folder with all that it holds.
pub struct ScratchDir(PathBuf);

impl ScratchDir {
    pub(crate) fn create(path: PathBuf) -> anyhow::Result<Self> {
        let create = |path: &Path| {
            (DirBuilder::new().mode(0o700).create(path))
                .with_context(|| format!("cannot create {}", path.display()))
        };
        create(&path)?;
        let scratch = Self(path);
        create(&scratch.temporary())?;
        Ok(scratch)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("sock")
    }

    /// The `TMPDIR`. The socket lies outside it, so that the process may empty it.
    pub(crate) fn temporary(&self) -> PathBuf {
        self.0.join("tmp")
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
