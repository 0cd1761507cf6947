//! Calls that depend on the operating system. Outside Linux, each has a harmless fallback.

use std::ffi::CStr;
use std::path::PathBuf;
use std::{env, fs, io};

use nix::errno::Errno;

/// What to do about `error`, to follow its own text. Empty if there is no advice.
pub fn advice(error: &io::Error) -> &'static str {
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EMFILE | Errno::ENFILE) => "; raise lf's open-file limit (`ulimit -n`)",
        _ => "",
    }
}

/// The running binary. On Linux it is found even after an upgrade has replaced its file.
pub fn own_binary() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}

/// Sets the name that `ps` shows, which is `exe` for a process started from [`own_binary`].
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn set_process_name(name: &CStr) {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_name(name);
}

/// The resident memory of these processes and their descendants, from `/proc`. It may block.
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
