//! Opens the files that configuration names, without hanging or filling memory.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nix::fcntl::OFlag;

const MAX_BYTES: usize = 1 << 20;

/// Whether anything exists at `path`, even a dangling link or an entry that cannot be inspected.
pub fn is_present(path: &Path) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound};
    !path.symlink_metadata().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

/// A file that was probably meant as the missing YAML file `path`, such as `lf.yml` or `LF.yaml`.
pub fn near_miss(path: &Path) -> Option<PathBuf> {
    let simplified = |path: &Path| {
        let name = path.file_name()?.to_str()?.to_lowercase().replace('_', "-");
        let name = name.trim().trim_start_matches('.').trim_end_matches(".txt");
        let stem = name.trim_end_matches(".yaml").trim_end_matches(".yml");
        (stem != name).then(|| stem.to_owned())
    };
    let wanted = simplified(path)?;
    let others = path.parent()?.read_dir().ok()?.flatten().map(|entry| entry.path());
    others.filter(|other| simplified(other).as_ref() == Some(&wanted)).min()
}

/// Opens a regular file.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    // Opening a FIFO would otherwise wait for a writer.
    let file = OpenOptions::new().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// A file's text, without its byte order mark.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .context("cannot read it")?;
    ensure!(bytes.len() <= MAX_BYTES, "larger than the limit of 1 MiB");
    let text = str::from_utf8(&bytes).ok().context("not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
