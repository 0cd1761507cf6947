//! Lets root use another user's state folder, and leave no file there that the user cannot open.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::{Gid, Uid};

#[derive(Clone, Copy)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

impl Owner {
    /// The owner of `path`, if that is another user and this process is root's.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|found| found.uid() != 0)?;
        Uid::effective().is_root().then(|| Self { user: metadata.uid(), group: metadata.gid() })
    }
}

/// While this lives, a process of root's acts as the owner of a state folder. It holds root's group.
pub struct AsOwner(Option<Gid>);

impl AsOwner {
    pub fn of(state_dir: &Path) -> Result<Self> {
        let Some(Owner { user, group }) = Owner::of(state_dir) else { return Ok(Self(None)) };
        let switched = Self(Some(Gid::effective()));
        let failed = || format!("cannot act as the owner of {}", state_dir.display());
        set_ids(user.into(), group.into()).with_context(failed)?;
        Ok(switched)
    }
}

impl Drop for AsOwner {
    fn drop(&mut self) {
        // If this fails, so does whatever needs root next, with an error of its own.
        let _ = self.0.map(|group| set_ids(Uid::from_raw(0), group));
    }
}

/// Root stays the saved user, which a child loses when it runs its program.
#[cfg(target_os = "linux")]
fn set_ids(user: Uid, group: Gid) -> nix::Result<()> {
    use nix::unistd::{setresgid, setresuid};

    let root = Uid::from_raw(0);
    setresuid(root, root, root)?;
    setresgid(group, group, group)?;
    setresuid(user, user, root)
}

#[cfg(not(target_os = "linux"))]
fn set_ids(user: Uid, group: Gid) -> nix::Result<()> {
    use nix::unistd::{setegid, seteuid};

    seteuid(Uid::from_raw(0))?;
    setegid(group)?;
    seteuid(user)
}
