//! Confines a module to the files that it needs.
//!
//! `plan` decides which paths those are, and `cage` has the kernel hold a process to them.

#[cfg_attr(not(target_os = "linux"), path = "no_cage.rs")]
mod cage;
mod plan;
mod toolchain;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
pub use cage::Cage;
pub use plan::{Needs, Protected};

/// A cage that admits what a module needs, and nothing that is protected.
pub fn build(needs: &Needs<'_>, protected: &Protected) -> anyhow::Result<Cage> {
    Cage::new(&plan::grants(needs, protected)?)
}

/// A folder that is one process's alone. Dropping it removes it with all that it holds.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn create(path: PathBuf) -> anyhow::Result<Self> {
        let create = |path: &Path| {
            (DirBuilder::new().mode(0o700).create(path))
                .with_context(|| format!("cannot create {}", path.display()))
        };
        create(&path)?;
        let scratch = Self(path);
        create(&scratch.temporary())?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("sock")
    }

    /// Apart from the socket, so that a module may empty it.
    pub fn temporary(&self) -> PathBuf {
        self.0.join("tmp")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
