//! Wakes a task when a folder's entries change, or the folder or one above it goes.
//!
//! `notify` is not used, since it would wake for every entry of every folder above, such as `/tmp`.

use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::time::sleep;

/// Lets a command such as `rm -r` finish before its work is looked at.
const SETTLE_DELAY: Duration = Duration::from_millis(100);
/// Used where there is no inotify, or the user has run out of its instances or watches.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Add a folder before looking at it, so that no change is missed.
pub struct FolderWatch(Option<Receiver>);

impl FolderWatch {
    pub fn new() -> Self {
        Self(inotify::open().and_then(Receiver::from_owned_fd_unchecked).ok())
    }

    /// Watches the folder that is at this path now. Adding a folder again is harmless.
    pub fn add(&mut self, folder: &Path) {
        self.0.take_if(|events| !inotify::add(events.as_fd(), folder));
    }

    /// Returns when something may have changed since this last returned.
    pub async fn changed(&self) {
        let Some(events) = &self.0 else { return sleep(POLL_INTERVAL).await };
        if events.readable().await.is_err() {
            return sleep(POLL_INTERVAL).await;
        }
        sleep(SETTLE_DELAY).await;
        while matches!(events.try_read(&mut [0; 4096]), Ok(1..)) {}
    }
}

#[cfg(target_os = "linux")]
mod inotify {
    use std::io;
    use std::os::fd::{BorrowedFd, OwnedFd};
    use std::path::Path;

    use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
    use rustix::io::Errno;

    pub fn open() -> io::Result<OwnedFd> {
        Ok(init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)
    }

    /// Returns false if the watches have run out. A missing or unreadable folder is skipped.
    pub fn add(events: BorrowedFd<'_>, folder: &Path) -> bool {
        let own = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF | WatchFlags::MASK_ADD;
        let entries =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::CLOSE_WRITE;
        let add = |path: &Path, flags| add_watch(events, path, flags) != Err(Errno::NOSPC);
        folder.ancestors().skip(1).all(|above| add(above, own)) && add(folder, own | entries)
    }
}

#[cfg(not(target_os = "linux"))]
mod inotify {
    use std::io;
    use std::os::fd::{BorrowedFd, OwnedFd};
    use std::path::Path;

    pub fn open() -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn add(_: BorrowedFd<'_>, _: &Path) -> bool {
        false
    }
}
