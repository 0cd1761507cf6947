//! Where a host can be reached, and the record that tells other commands so.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use lf_call::path::PublicUrl;
use lf_discovery::{Lock, Record};
use sha2::{Digest, Sha256};

use super::services::Services;

pub struct Addresses {
    sockets: SocketDir,
    lock: Lock,
    url: OnceLock<String>,
    public_url: Arc<OnceLock<PublicUrl>>,
    /// The project's `publicUrl`.
    configured_url: Option<String>,
}

impl Addresses {
    pub fn new(services: &Services, sockets: SocketDir, lock: Lock) -> Arc<Self> {
        let public_url = Arc::clone(&services.public_url);
        let configured_url = services.project.public_url.clone();
        Arc::new(Self { sockets, lock, url: OnceLock::new(), public_url, configured_url })
    }

    pub fn control_socket(&self) -> PathBuf {
        self.sockets.path().join("lf.sock")
    }

    /// Empty until the host is published.
    pub fn url(&self) -> String {
        self.url.get().cloned().unwrap_or_default()
    }

    /// Empty until the host is published.
    pub fn public_url(&self) -> String {
        self.public_url.get().map(|public| public.url.clone()).unwrap_or_default()
    }

    /// Lets other commands find this host. `doors` is where it listens for the outside.
    pub fn publish(&self, url: String, doors: String) -> anyhow::Result<()> {
        let named = self.configured_url.clone();
        self.public_url
            .get_or_init(|| PublicUrl { is_guess: named.is_none(), url: named.unwrap_or(doors) });
        let url = self.url.get_or_init(|| url).clone();
        self.lock.publish(&Record::new(self.control_socket(), url))
    }

    pub fn remove_sockets(&self) {
        self.sockets.remove();
    }
}

/// Leaves room for our folder and a socket's name within the 104 bytes that every Unix allows.
const MAX_PARENT_LEN: usize = 64;

/// The short, private folder of a host's sockets. Its name comes from the state folder's, so the
/// control socket keeps its path across restarts, and the next host clears what a killed one left.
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
        let dir = path.display();
        if path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user) {
            fs::remove_dir_all(&path).with_context(|| format!("cannot clear {dir}"))?;
        }
        // Not recursive: this fails, as it must, if someone else has taken the name.
        DirBuilder::new().mode(0o700).create(&path).with_context(|| {
            format!("cannot create {dir} for sockets; set XDG_RUNTIME_DIR to a folder of your own")
        })?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn remove(&self) {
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
    let variables = ["RUNTIME_DIRECTORY", "XDG_RUNTIME_DIR", "TMPDIR"];
    variables.into_iter().filter_map(named).find(usable).unwrap_or_else(|| "/tmp".into())
}
