//! The private folder of a host's sockets.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;

const PRIVATE_MODE: u32 = 0o700;

/// A cleaner may delete the folder at any time, and someone else may then take its name.
#[derive(Clone)]
pub struct SocketDir {
    pub usual: PathBuf,
    /// Takes over once `usual` cannot be created. Nobody can guess this name.
    pub spare: PathBuf,
}

impl SocketDir {
    /// The folder in use, which is created if it is missing.
    pub fn ensure(&self) -> anyhow::Result<&Path> {
        if !is_ours(&self.spare) && create(&self.usual).is_ok() {
            return Ok(&self.usual);
        }
        create(&self.spare).with_context(|| {
            let (usual, spare) = (self.usual.display(), self.spare.display());
            let advice = "set XDG_RUNTIME_DIR to a folder of your own";
            format!("cannot create {usual} or {spare} for sockets; {advice}")
        })?;
        Ok(&self.spare)
    }

    /// Removes the folder with all that it holds, unless it is someone else's.
    pub fn remove(&self) {
        for folder in [&self.usual, &self.spare].into_iter().filter(|folder| is_ours(folder)) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

fn is_ours(folder: &Path) -> bool {
    let user = nix::unistd::geteuid().as_raw();
    folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
}

fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_MODE).create(folder)?;
    if !is_ours(folder) {
        return Err(io::Error::other("someone else has taken the name"));
    }
    fs::set_permissions(folder, Permissions::from_mode(PRIVATE_MODE))
}
