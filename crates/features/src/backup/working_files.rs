//! The files that a restore keeps while it works. A kill may leave them behind.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use lf_discovery::Location;

use crate::queues::stored::name_for;

const PREFIX: &str = ".lf-restore-";

pub fn is_working_file(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

/// The folder that a backup is unpacked into.
pub fn staging_folder(root: &Path) -> PathBuf {
    root.join(format!("{PREFIX}staging"))
}

/// The file that exists for as long as a project is only partly restored.
pub fn marker(root: &Path) -> PathBuf {
    root.join(format!("{PREFIX}unfinished"))
}

/// Where `path` waits once it has been replaced, until the restore ends.
pub fn set_aside(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    path.with_file_name(format!("{PREFIX}{}", name_for([name.as_encoded_bytes()])))
}

pub fn refuse_unfinished_restore(Location { root, .. }: &Location) -> Result<()> {
    ensure!(
        !marker(root).exists(),
        "a restore into {} has not finished; if it was stopped, run `lf restore --replace FILE` there",
        root.display()
    );
    Ok(())
}
