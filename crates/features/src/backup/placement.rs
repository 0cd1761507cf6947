//! Moves unpacked files to their places, and can put back all that was there.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{
    DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink,
};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::owner::Owner;
use super::tree::{below, children, if_found};
use super::working_files::set_aside;

enum Change {
    /// An empty folder was made.
    Made(PathBuf),
    /// Something was put where nothing was.
    Placed(PathBuf),
    SetAside(PathBuf),
}

/// Dropping this undoes its changes, unless they have been committed.
pub struct Placement {
    replaces: bool,
    changes: Vec<Change>,
    /// What an earlier restore set aside before it was killed.
    leftovers: Vec<PathBuf>,
}

impl Placement {
    pub fn new(replaces: bool) -> Self {
        Self { replaces, changes: Vec::new(), leftovers: Vec::new() }
    }

    /// Makes a folder and those above it, if they are missing.
    pub fn make_folder(&mut self, path: &Path, mode: u32, owner: Option<Owner>) -> Result<()> {
        let missing = Vec::from_iter(path.ancestors().take_while(|folder| !folder.exists()));
        for folder in missing.into_iter().rev() {
            let failed = || format!("cannot make {}", folder.display());
            DirBuilder::new().mode(mode).create(folder).with_context(failed)?;
            self.changes.push(Change::Made(folder.into()));
            give(folder, owner).with_context(failed)?;
        }
        Ok(())
    }

    /// Places what is in the folder `from`. Folders that exist already keep their other files.
    pub fn merge(&mut self, from: &Path, to: &Path) -> Result<()> {
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        for from in children(from)? {
            let to = below(to, &from);
            match is_folder(&from) && is_folder(&to) {
                true => self.merge(&from, &to)?,
                false => self.place(&from, &to)?,
            }
        }
        Ok(())
    }

    /// Moves `from` to `to`, unless the same is there. What is empty may be replaced unasked.
    pub fn place(&mut self, from: &Path, to: &Path) -> Result<()> {
        let failed = || format!("cannot write {}", to.display());
        let aside = set_aside(to);
        if to.symlink_metadata().is_ok() {
            if is_same(from, to).with_context(failed)? {
                self.leftovers.push(aside);
                return Ok(());
            }
            ensure!(
                self.replaces || is_empty(to).with_context(failed)?,
                "{} exists, and differs from the backup's; restore into an empty folder, or add --replace",
                to.display()
            );
            remove(&aside).and_then(|()| fs::rename(to, &aside)).with_context(failed)?;
            self.changes.push(Change::SetAside(to.into()));
        } else {
            self.leftovers.push(aside);
        }
        self.adopt(to);
        match fs::rename(from, to) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => copy(from, to),
            moved => moved,
        }
        .with_context(failed)
    }

    /// Takes on a path that did not exist, so that an undo deletes it with all that it holds by then.
    pub fn adopt(&mut self, path: &Path) {
        self.changes.push(Change::Placed(path.into()));
    }

    /// What has been made or placed so far.
    pub fn placed(&self) -> impl Iterator<Item = &Path> {
        self.changes.iter().filter_map(|change| match change {
            Change::Made(path) | Change::Placed(path) => Some(&**path),
            Change::SetAside(_) => None,
        })
    }

    /// Returns once every change is on disk.
    pub fn sync(&self) -> Result<()> {
        let mut synced = Vec::new();
        for folder in self.placed().filter_map(Path::parent) {
            let failed = || format!("cannot sync {}", folder.display());
            let device = folder.metadata().with_context(failed)?.dev();
            if !synced.contains(&device) {
                synced.push(device);
                sync_file_system(folder).with_context(failed)?;
            }
        }
        Ok(())
    }

    /// Keeps the changes, and deletes what they replaced.
    pub fn commit(&mut self) -> Result<()> {
        let aside =
            std::mem::take(&mut self.changes).into_iter().filter_map(|change| match change {
                Change::SetAside(path) => Some(set_aside(&path)),
                Change::Made(_) | Change::Placed(_) => None,
            });
        aside.chain(self.leftovers.drain(..)).try_for_each(|path| {
            remove(&path).with_context(|| format!("cannot delete {}", path.display()))
        })
    }
}

impl Drop for Placement {
    fn drop(&mut self) {
        for change in self.changes.drain(..).rev() {
            let undone = match change {
                Change::Made(folder) => fs::remove_dir(folder).or(Ok(())),
                Change::Placed(path) => remove(&path),
                Change::SetAside(path) => fs::rename(set_aside(&path), path),
            };
            // The marker was the first change, so stopping here keeps hosts off what is left.
            if undone.is_err() {
                return;
            }
        }
    }
}

/// One call syncs any number of files, where a call for each would take minutes.
#[cfg(target_os = "linux")]
fn sync_file_system(folder: &Path) -> io::Result<()> {
    Ok(nix::unistd::syncfs(File::open(folder)?)?)
}

#[cfg(not(target_os = "linux"))]
fn sync_file_system(folder: &Path) -> io::Result<()> {
    nix::unistd::sync();
    File::open(folder)?.sync_all()
}

/// Deletes a file or a tree, if it exists.
pub fn remove(path: &Path) -> io::Result<()> {
    match if_found(path.symlink_metadata())? {
        Some(found) if found.is_dir() => fs::remove_dir_all(path),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    }
}

/// Makes a tree `owner`'s, if there is one.
pub fn give(path: &Path, owner: Option<Owner>) -> io::Result<()> {
    let Some(Owner { user, group }) = owner else { return Ok(()) };
    // A folder goes last, so that its new owner cannot change it during the walk.
    each_inside_out(path, &mut |path| lchown(path, Some(user), Some(group)))
}

/// Lets a group read a tree.
pub fn share(path: &Path, group: u32) -> io::Result<()> {
    each_inside_out(path, &mut |path| {
        let metadata = path.symlink_metadata()?;
        lchown(path, None, Some(group))?;
        let mode = metadata.mode() & !0o070 | (metadata.mode() & 0o500) >> 3;
        match metadata.is_symlink() {
            true => Ok(()),
            false => fs::set_permissions(path, Permissions::from_mode(mode)),
        }
    })
}

fn each_inside_out(path: &Path, visit: &mut dyn FnMut(&Path) -> io::Result<()>) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        children(path)?.iter().try_for_each(|child| each_inside_out(child, visit))?;
    }
    visit(path)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    if metadata.is_symlink() {
        symlink(from.read_link()?, to)?;
    } else if metadata.is_dir() {
        DirBuilder::new().mode(0o700).create(to)?;
        children(from)?.iter().try_for_each(|child| copy(child, &below(to, child)))?;
        fs::set_permissions(to, metadata.permissions())?;
    } else {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(to)?;
        io::copy(&mut File::open(from)?, &mut file)?;
        file.set_modified(metadata.modified()?)?;
        file.set_permissions(metadata.permissions())?;
    }
    lchown(to, Some(metadata.uid()), Some(metadata.gid()))
}

/// Whether a path is an empty file, or a tree of nothing but folders.
fn is_empty(path: &Path) -> io::Result<bool> {
    let mut is_empty = true;
    each_inside_out(path, &mut |inner| {
        let found = inner.symlink_metadata()?;
        is_empty &= found.is_dir() || (inner == path && found.is_file() && found.len() == 0);
        Ok(())
    })?;
    Ok(is_empty)
}

fn is_same(a: &Path, b: &Path) -> io::Result<bool> {
    let (own, Some(other)) = (a.symlink_metadata()?, if_found(b.symlink_metadata())?) else {
        return Ok(false);
    };
    if own.file_type() != other.file_type() {
        return Ok(false);
    }
    if own.is_symlink() {
        return Ok(a.read_link()? == b.read_link()?);
    }
    if own.is_dir() {
        let inside = children(a)?;
        let is_as_long = inside.len() == children(b)?.len();
        let compare = |same: bool, child: &PathBuf| Ok(same && is_same(child, &below(b, child))?);
        return inside.iter().try_fold(is_as_long, compare);
    }
    Ok(own.len() == other.len() && has_same_bytes(File::open(a)?, File::open(b)?)?)
}

/// The files have the same length.
fn has_same_bytes(a: File, mut b: File) -> io::Result<bool> {
    let (mut a, mut other) = (BufReader::new(a), Vec::new());
    while let own @ [_, ..] = a.fill_buf()? {
        other.resize(own.len(), 0);
        b.read_exact(&mut other)?;
        if own != other {
            return Ok(false);
        }
        a.consume(other.len());
    }
    Ok(true)
}
