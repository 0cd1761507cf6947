//! Writes a folder of files.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, ensure};

/// Makes `folder` whole or not at all, so that a host which is watching never sees a part of it.
/// `write` is given a hidden path at which to make the folder first.
pub fn create(folder: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> anyhow::Result<()> {
    let (is_free, shown) = (folder.symlink_metadata().is_err(), folder.display());
    ensure!(is_free, "{shown} already exists, so nothing was written; choose another name");
    let create = || {
        let parent = Path::new(".").join(folder.with_file_name(""));
        fs::create_dir_all(&parent)?;
        let hidden = tempfile::tempdir_in(parent)?;
        let draft = hidden.path().join("draft");
        write(&draft)?;
        fs::rename(draft, folder)
    };
    create().with_context(|| format!("cannot write {shown}"))
}

/// Writes each text at its path below `folder`, and makes the folders on the way.
pub fn fill(folder: &Path, files: impl IntoIterator<Item = (String, String)>) -> io::Result<()> {
    for (path, text) in files {
        let path = folder.join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, text)?;
    }
    Ok(())
}
