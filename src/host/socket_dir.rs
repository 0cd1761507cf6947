//! The short, private folder that holds a host's sockets.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use sha2::{Digest, Sha256};

/// Leaves room for our folder and a socket's name within the 104 bytes that every Unix allows.
const MAX_PARENT_LEN: usize = 64;

/// Its name is derived from the state folder's, so the control socket keeps its path across
/// restarts, and the next host clears what a killed one left.
pub struct SocketDir(PathBuf);

impl SocketDir {
    /// The caller holds the lock on `state_dir`, so whatever is in the folder is stale.
    pub fn create(state_dir: &Path) -> anyhow::Result<Self> {
        let user = nix::unistd::geteuid().as_raw();
        let digest = Sha256::new()
            .chain_update(user.to_le_bytes())
            .chain_update(state_dir.canonicalize()?.as_os_str().as_bytes())
            .finalize();
        let path = parent().join(format!("lf-{}", hex::encode(&digest[..6])));
        if path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user) {
            fs::remove_dir_all(&path)
                .with_context(|| format!("cannot clear {}", path.display()))?;
        }
        // Not recursive: this fails, as it must, if someone else has taken the name.
        DirBuilder::new().mode(0o700).create(&path).with_context(|| {
            format!(
                "cannot create {} for sockets; set XDG_RUNTIME_DIR to a folder of your own",
                path.display()
            )
        })?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl Drop for SocketDir {
    fn drop(&mut self) {
        self.remove();
    }
}

fn parent() -> PathBuf {
    // systemd may list several folders.
    let named = |name| std::env::split_paths(&std::env::var_os(name)?).next();
    let usable = |path: &PathBuf| {
        path.is_absolute()
            && path.to_str().is_some_and(|text| text.len() <= MAX_PARENT_LEN)
            && nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok()
    };
    (["RUNTIME_DIRECTORY", "XDG_RUNTIME_DIR", "TMPDIR"].into_iter().filter_map(named))
        .find(usable)
        .unwrap_or_else(|| "/tmp".into())
}
