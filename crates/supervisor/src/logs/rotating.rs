//! A log file that cannot fill the disk.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use lf_base::FileIdentity;

/// Old files are named `<path>.1`, `<path>.2` and so on, newest first.
const MAX_OLD_FILES: u32 = 3;

/// Appends whole lines to a file, and moves it aside before a line would take it past its limit.
pub struct RotatingFile {
    path: PathBuf,
    file: File,
    limit: u64,
}

impl RotatingFile {
    pub fn open(path: &Path, limit: u64) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        Ok(Self { path: path.to_owned(), file, limit })
    }

    /// Starts a new file if someone has deleted this one or moved it aside. The file's own folder
    /// is created again, but none above it; if that fails, the lines follow the old file.
    fn reopen_if_lost(&mut self) -> io::Result<()> {
        if FileIdentity::of(&self.file, &self.path)?.is_lost() {
            let _ = self.path.parent().map(|folder| DirBuilder::new().mode(0o700).create(folder));
            if let Ok(reopened) = Self::open(&self.path, self.limit) {
                *self = reopened;
            }
        }
        Ok(())
    }

    /// Leaves no part of a line behind, which the next line would be joined to.
    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let size = self.file.metadata()?.len();
        self.file.write_all(lines).inspect_err(|_| drop(self.file.set_len(size)))
    }

    fn rotate(&mut self) -> io::Result<()> {
        let aged = |age: u32| match age {
            0 => self.path.clone(),
            _ => self.path.with_added_extension(age.to_string()),
        };
        // Only up to the first gap, so that trying again after a failure discards nothing more.
        let gap = (0..MAX_OLD_FILES).find(|&age| !aged(age).exists()).unwrap_or(MAX_OLD_FILES);
        (0..gap).rev().try_for_each(|age| fs::rename(aged(age), aged(age + 1)))?;
        *self = Self::open(&self.path, self.limit)?;
        Ok(())
    }
}

impl Write for RotatingFile {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.reopen_if_lost()?;
        // The size is read each time, since someone may have emptied the file.
        let size = self.file.metadata()?.len();
        let mut lengths = lines.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::len);
        let mut end = lengths.next().unwrap_or(0);
        let mut room = self.limit.saturating_sub(size);
        if size > 0 && end as u64 > room {
            self.rotate()?;
            room = self.limit;
        }
        for length in lengths {
            if (end + length) as u64 > room {
                break;
            }
            end += length;
        }
        match self.append(&lines[..end]) {
            // The process's limit on a file's size is lower than this file's own.
            Err(error) if error.kind() == ErrorKind::FileTooLarge && size > 0 => {
                self.rotate()?;
                self.append(&lines[..end])?;
            }
            appended => appended?,
        }
        Ok(end)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files_after(writes: &[&str]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lf.log");
        for lines in writes {
            RotatingFile::open(&path, 8).unwrap().write_all(lines.as_bytes()).unwrap();
        }
        let mut paths: Vec<_> = fs::read_dir(&folder).unwrap().map(|f| f.unwrap().path()).collect();
        paths.sort();
        paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
    }

    #[test]
    fn files_end_at_line_ends_and_the_oldest_goes() {
        assert_eq!(
            files_after(&["oldest\n", "aaa\nbbb\ncc\n", "dd\nee\nfffff\ng\n"]),
            ["fffff\ng\n", "ee\n", "cc\ndd\n", "aaa\nbbb\n"]
        );
    }

    #[test]
    fn a_line_beyond_the_limit_gets_a_file_to_itself() {
        assert_eq!(files_after(&["a\nmuch too long\nb\n"]), ["b\n", "much too long\n", "a\n"]);
    }
}
