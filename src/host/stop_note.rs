//! Why a detached host stopped by itself. Its log may have gone with its state folder, so the note
//! is kept beside its sockets, until the next host starts.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::sockets::usual_folder;

pub fn write(state_dir: &Path, reason: &anyhow::Error) {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path(state_dir));
    let now = jiff::Timestamp::now();
    let _ = file.and_then(|mut file| write!(file, "at {now:.0} the host {reason:#}"));
}

pub fn read(state_dir: &Path) -> Option<String> {
    let path = path(state_dir);
    let is_ours = path.symlink_metadata().ok()?.uid() == nix::unistd::geteuid().as_raw();
    is_ours.then(|| fs::read_to_string(path).ok()).flatten()
}

pub fn remove(state_dir: &Path) {
    let _ = fs::remove_file(path(state_dir));
}

fn path(state_dir: &Path) -> PathBuf {
    usual_folder(state_dir).with_extension("stopped")
}
