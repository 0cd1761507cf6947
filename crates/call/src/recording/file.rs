//! The file that recordings are added to, a whole line at a time.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use lf_base::FileIdentity;

use super::format::without_cut_line;
use super::private::make_private;

pub(super) struct RecordingFile {
    file: File,
    identity: FileIdentity,
}

impl RecordingFile {
    /// Removes a last line that a crash has cut short, which would spoil those that follow.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        make_private(&file);
        if file.metadata()?.is_file() {
            let bytes = fs::read(path)?;
            let whole = without_cut_line(&bytes);
            if whole.len() < bytes.len() {
                tracing::warn!("removed a last line of {} that was cut short", path.display());
                file.set_len(whole.len() as u64)?;
            } else if whole.last().is_some_and(|&last| last != b'\n') {
                file.write_all(b"\n")?;
            }
        }
        Ok(Self { identity: FileIdentity::of(&file, path)?, file })
    }

    /// Returns once `line` is on disk at the file's path, and leaves no part of it if that fails.
    pub fn append(&mut self, line: &str) -> io::Result<()> {
        if self.identity.is_lost() {
            *self = Self::open(self.identity.path())?;
        }
        let before = self.file.metadata()?;
        let written = self.file.write_all(line.as_bytes());
        written.inspect_err(|_| drop(self.file.set_len(before.len())))?;
        if before.is_file() {
            self.file.sync_data()?;
        }
        self.identity.check().map_err(io::Error::other)
    }
}
