//! A host's folder of sockets, and its control socket.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use lf_base::FileIdentity;
use lf_call::modules::SocketDir;
use lf_discovery::Lock;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::net::UnixListener;

use super::folder_watch::FolderWatch;

const CONTROL_SOCKET: &str = "lf.sock";
/// Leaves room for our folder and a socket's name within the 104 bytes that every Unix allows.
const MAX_PARENT_LEN: usize = 64;

/// The folder's usual name comes from the state folder's, so the control socket keeps its path
/// across restarts, and the next host clears what a killed one left.
pub struct Sockets {
    pub dir: SocketDir,
    lock: FileIdentity,
    control: Mutex<Option<FileIdentity>>,
    is_removed: AtomicBool,
    is_kept: AtomicBool,
}

impl Sockets {
    /// The caller holds the lock on `state_dir`, so whatever is in the folder is stale.
    pub fn create(state_dir: &Path, lock: &Lock) -> anyhow::Result<Self> {
        let sockets =
            Self::new(SocketDir { usual: usual_folder(state_dir), spare: spare_folder() }, lock);
        sockets.dir.remove();
        sockets.dir.ensure()?;
        Ok(sockets)
    }

    /// Takes over the folder in which the previous binary bound `control`. It begins as kept.
    pub fn adopt(state_dir: &Path, lock: &Lock, control: &Path) -> Self {
        let (usual, folder) = (usual_folder(state_dir), control.with_file_name(""));
        let stale = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in stale.filter(|path| path != control) {
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
        let spare = if folder == usual { spare_folder() } else { folder };
        let sockets = Self::new(SocketDir { usual, spare }, lock);
        *sockets.control.lock() = FileIdentity::at(control).ok();
        sockets.keep(true);
        sockets
    }

    fn new(dir: SocketDir, lock: &Lock) -> Self {
        let (lock, control) = (lock.identity().clone(), Mutex::default());
        Self { dir, lock, control, is_removed: false.into(), is_kept: false.into() }
    }

    /// Sets whether the folder is to outlast this host, because another binary will serve there.
    pub fn keep(&self, is_kept: bool) {
        self.is_kept.store(is_kept, Ordering::Relaxed);
    }

    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Ordering::Relaxed)
    }

    /// Empty until the socket is bound.
    pub fn control_path(&self) -> PathBuf {
        self.control.lock().as_ref().map(|socket| socket.path().into()).unwrap_or_default()
    }

    pub fn has_control(&self) -> bool {
        self.control.lock().as_ref().is_some_and(|socket| !socket.is_lost())
    }

    /// Binds the control socket, in place of whatever has its name.
    pub fn bind_control(&self) -> anyhow::Result<UnixListener> {
        let path = self.dir.ensure()?.join(CONTROL_SOCKET);
        let failed = || format!("cannot listen at {}", path.display());
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path).with_context(failed)?;
        *self.control.lock() = Some(FileIdentity::at(&path).with_context(failed)?);
        Ok(listener)
    }

    /// Watches the folder, and those within it in which sandboxed modules have their sockets.
    pub fn watch(&self, watch: &mut FolderWatch) -> anyhow::Result<()> {
        let folder = self.dir.ensure()?;
        watch.add(folder);
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        inner.for_each(|entry| watch.add(&entry.path()));
        Ok(())
    }

    /// Once this host has lost its lock, the folder may have become the next host's.
    pub fn remove(&self) {
        if self.is_kept() {
            return;
        }
        if self.has_control() || !self.lock.is_lost() {
            self.dir.remove();
        }
        self.control.lock().take();
        self.is_removed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        // A command may open a second host before the last of the first has been dropped.
        if !*self.is_removed.get_mut() {
            self.remove();
        }
    }
}

/// The folder for the sockets of the host on `state_dir`, whose links must have been resolved.
pub fn usual_folder(state_dir: &Path) -> PathBuf {
    let digest = Sha256::new()
        .chain_update(nix::unistd::geteuid().as_raw().to_le_bytes())
        .chain_update(state_dir.as_os_str().as_bytes())
        .finalize();
    parent(&["RUNTIME_DIRECTORY", "XDG_RUNTIME_DIR", "TMPDIR"]).join(folder_name(&digest[..6]))
}

fn spare_folder() -> PathBuf {
    parent(&["TMPDIR"]).join(folder_name(&rand::random::<[u8; 6]>()))
}

fn folder_name(id: &[u8]) -> String {
    format!("lf-{}", hex::encode(id))
}

/// The first usable folder that one of `variables` names, or else `/tmp`.
fn parent(variables: &[&str]) -> PathBuf {
    // systemd may list several folders.
    let named = |name: &&str| std::env::split_paths(&std::env::var_os(name)?).next();
    let usable = |path: &PathBuf| {
        path.is_absolute()
            && path.to_str().is_some_and(|text| text.len() <= MAX_PARENT_LEN)
            && nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok()
    };
    variables.iter().filter_map(named).find(usable).unwrap_or_else(|| "/tmp".into())
}
