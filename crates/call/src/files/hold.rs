//! Keeps documents in the state folder while a backup is under way.
//!
//! A backup reads the store first and the folder afterwards, so it would miss a document that moved
//! from the folder into the store in between. It therefore holds a shared lock on the folder.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use crate::slots::FILES_FOLDER;

/// The lock is polled, because a thread that blocks on it would hold up a shutdown.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// While this lives, no document that is being moved leaves the folder.
pub struct FolderHold {
    _lock: Option<File>,
}

impl FolderHold {
    /// There is nothing to hold if the folder is missing, or its file system has no locks.
    pub fn take(state_dir: &Path) -> Self {
        let folder = File::open(state_dir.join(FILES_FOLDER));
        Self { _lock: folder.ok().filter(|folder| folder.lock_shared().is_ok()) }
    }

    /// Returns once no hold is left that was taken before this call.
    pub(super) async fn released(folder: &Path) {
        let is_held = || {
            File::open(folder)
                .is_ok_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)))
        };
        let mut has_logged = false;
        while is_held() {
            if !std::mem::replace(&mut has_logged, true) {
                tracing::info!("a backup is reading the stored files, so their move waits for it");
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
