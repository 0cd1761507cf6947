//! Walks a folder into a backup, while other programs may be changing it.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

use super::format::{Writer, Written};
use super::working_files::is_working_file;

/// For how long a folder that keeps changing is copied again.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(3);

/// What to do with a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Skip,
    Copy,
    /// If it is a link, copy what it leads to.
    Follow,
}

/// Chooses by a path on disk, and by its name in the backup.
pub type Choose<'a> = dyn FnMut(&Path, &Path) -> Choice + 'a;

/// Adds `path` as `name`, with all that is below it. Sockets, pipes and devices are left out, and
/// so is whatever is deleted during the walk.
pub fn add(
    writer: &mut Writer<'_>,
    path: &Path,
    name: &Path,
    choose: &mut Choose<'_>,
) -> Result<()> {
    let failed = || format!("cannot back up {}", path.display());
    let path = match choose(path, name) {
        Choice::Skip => return Ok(()),
        Choice::Copy => path.into(),
        Choice::Follow => path.canonicalize().unwrap_or_else(|_| path.into()),
    };
    let Some(found) = if_found(read(&path)).with_context(failed)?.flatten() else { return Ok(()) };
    match found {
        (metadata, Contents::File(file)) => {
            writer.file(name, &metadata, &file).with_context(failed)
        }
        (metadata, Contents::Link(to)) => writer.link(name, &metadata, &to).with_context(failed),
        (metadata, Contents::Folder(children)) => {
            writer.folder(name, &metadata).with_context(failed)?;
            children.iter().try_for_each(|child| add(writer, child, &below(name, child), choose))
        }
    }
}

/// Adds a folder as it was at one instant, and returns whether it could. The folder is read twice,
/// and if both readings agree, it held just that between them. The first is kept in `spool_dir`.
pub fn add_settled(
    writer: &mut Writer<'_>,
    path: &Path,
    name: &Path,
    spool_dir: &Path,
) -> Result<bool> {
    let read = |out: &mut dyn Write| -> Result<Written> {
        let mut writer = Writer::new(out);
        add(&mut writer, path, name, &mut |_, _| Choice::Copy)?;
        Ok(writer.written())
    };
    let failed = || format!("cannot back up {} by way of {}", path.display(), spool_dir.display());
    let (started, mut is_retry) = (Instant::now(), false);
    loop {
        let mut spool = BufWriter::new(tempfile::tempfile_in(spool_dir).with_context(failed)?);
        let first = read(&mut spool)?;
        let is_settled = first == read(&mut io::sink())?;
        if is_settled || (is_retry && started.elapsed() > SETTLE_TIMEOUT) {
            spool
                .rewind()
                .and_then(|()| writer.splice(spool.get_mut(), &first))
                .with_context(failed)?;
            return Ok(is_settled);
        }
        is_retry = true;
    }
}

/// The paths in a folder, in order, without those that a restore works with.
pub fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| !path.file_name().is_some_and(is_working_file));
    paths.sort();
    Ok(paths)
}

/// The path in `folder` that has the file name of `child`.
pub fn below(folder: &Path, child: &Path) -> PathBuf {
    folder.join(child.file_name().unwrap_or_default())
}

pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

enum Contents {
    File(File),
    Link(PathBuf),
    Folder(Vec<PathBuf>),
}

fn read(path: &Path) -> io::Result<Option<(Metadata, Contents)>> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_dir() {
        return Ok(Some((metadata, Contents::Folder(children(path)?))));
    }
    if metadata.is_symlink() {
        return Ok(Some((metadata, Contents::Link(path.read_link()?))));
    }
    if !metadata.is_file() {
        return Ok(None);
    }
    // A link or a pipe may have taken the file's place by now.
    let file = File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    Ok(metadata.is_file().then_some((metadata, Contents::File(file))))
}
