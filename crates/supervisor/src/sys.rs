//! Calls that depend on the operating system. Outside Linux, each has a harmless fallback.

use std::io;

pub use imp::*;
use nix::errno::Errno;

/// What to do about `error`, to follow its own text. Empty if there is no advice.
pub fn advice(error: &io::Error) -> &'static str {
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EMFILE | Errno::ENFILE) => "; raise lf's open-file limit (`ulimit -n`)",
        _ => "",
    }
}

#[cfg(target_os = "linux")]
mod imp {
    use std::ffi::CStr;
    use std::path::PathBuf;
    use std::{fs, io};

    use nix::sys::prctl;
    use nix::sys::signal::Signal;

    /// Makes orphaned descendants our children, so that their ends wake us and leave no zombies.
    pub(crate) fn adopt_orphans() -> io::Result<()> {
        Ok(prctl::set_child_subreaper(true)?)
    }

    /// Asks for SIGKILL when the thread that forked this process ends. Async-signal-safe.
    pub(crate) fn die_with_parent() -> io::Result<()> {
        Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
    }

    /// The running binary, even after an upgrade has replaced its file.
    pub fn own_binary() -> io::Result<PathBuf> {
        Ok("/proc/self/exe".into())
    }

    /// Sets the name that `ps` shows, which is `exe` for a process started from [`own_binary`].
    pub fn set_process_name(name: &CStr) {
        let _ = prctl::set_name(name);
    }

    /// The resident memory of these processes and their descendants. It may block.
    pub fn resident_bytes(mut pids: Vec<u32>) -> Option<u64> {
        let mut pages = None;
        while let Some(pid) = pids.pop() {
            let Ok(statm) = fs::read_to_string(format!("/proc/{pid}/statm")) else { continue };
            *pages.get_or_insert(0) += statm.split(' ').nth(1)?.parse::<u64>().ok()?;
            let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
            for thread in threads {
                let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                pids.extend(list.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
            }
        }
        Some(pages? * rustix::param::page_size() as u64)
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::ffi::CStr;
    use std::io;
    use std::path::PathBuf;

    pub(crate) fn adopt_orphans() -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn die_with_parent() -> io::Result<()> {
        Ok(())
    }

    pub fn own_binary() -> io::Result<PathBuf> {
        std::env::current_exe()
    }

    pub fn set_process_name(_: &CStr) {}

    pub fn resident_bytes(_: Vec<u32>) -> Option<u64> {
        None
    }
}
