//! `host.json`: the lock on a state folder, and the addresses of the host that holds it.
//!
//! A record counts only while its writer holds a lock on it, which the kernel releases however the
//! writer ends. Two bytes are locked separately. Any process that uses the folder holds the first.
//! A host that others may call also takes the second, once the record is written. These are POSIX
//! locks, which can be queried without being taken and are not inherited. A process loses them when
//! it closes *any* descriptor of the file, so a holder never opens the file again.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use lf_base::FileIdentity;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use serde::{Deserialize, Serialize};

const FILE_NAME: &str = "host.json";
pub const VERSION: u32 = 1;
const OWNED_BYTE: libc::off_t = 0;
const PUBLISHED_BYTE: libc::off_t = 1;
/// Waiters poll, because a blocking wait for the lock could not notice its holder becoming a host.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// Without a limit, two commands in one pipe could wait for each other forever.
const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

/// Where a running host answers.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Record {
    version: u32,
    pub pid: u32,
    pub socket: PathBuf,
    pub url: String,
}

#[derive(Debug, thiserror::Error)]
#[error("lf is already running this project (pid {}); see `lf status`, or stop it with `lf down`", .0.pid)]
pub struct AlreadyRunning(pub Record);

impl Record {
    pub fn new(socket: PathBuf, url: String) -> Self {
        Self { version: VERSION, pid: std::process::id(), socket, url }
    }

    /// The record of the host that runs on `state_dir`, if one does.
    pub fn find(state_dir: &Path) -> anyhow::Result<Option<Self>> {
        let path = state_dir.join(FILE_NAME);
        let found = match File::open(&path) {
            Ok(file) => Self::published_in(&file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(anyhow!("{error}; run this as the user that lf runs as, or with sudo"))
            }
            Err(error) => Err(error.into()),
        };
        found.with_context(|| format!("cannot read {}", path.display()))
    }

    /// Returns once this host's process has ended.
    pub async fn ended(&self, state_dir: &Path) -> anyhow::Result<()> {
        while Self::find(state_dir)?.as_ref() == Some(self) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    fn published_in(mut file: &File) -> anyhow::Result<Option<Self>> {
        if !is_locked(file, PUBLISHED_BYTE)? {
            return Ok(None);
        }
        let mut text = String::new();
        file.rewind()?;
        file.read_to_string(&mut text)?;
        // The host may have ended meanwhile, and the next owner emptied the file.
        if text.is_empty() {
            return Ok(None);
        }
        let record: serde_json::Value = serde_json::from_str(&text)?;
        let version = &record["version"];
        let advice = "use the lf that is running";
        if *version != VERSION {
            bail!("its format is version {version}, and this lf reads {VERSION}; {advice}");
        }
        Ok(Some(serde_json::from_value(record)?))
    }
}

/// Sole use of a state folder, until this process ends.
pub struct Lock {
    file: &'static File,
    identity: FileIdentity,
}

impl Lock {
    /// Waits while a short command holds the lock. Fails with [`AlreadyRunning`] if a host holds
    /// it.
    pub async fn acquire(state_dir: &Path) -> anyhow::Result<Self> {
        let path = state_dir.join(FILE_NAME);
        let context = || format!("cannot lock {}", path.display());
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600);
        let file = options.open(&path).with_context(context)?;
        let started = tokio::time::Instant::now();
        while !try_lock(&file, OWNED_BYTE).with_context(context)? {
            if let Some(record) = Record::published_in(&file).with_context(context)? {
                return Err(AlreadyRunning(record).into());
            }
            ensure!(
                started.elapsed() < LOCK_TIMEOUT,
                "another lf command has held {} for {}; let it end, or run `lf up -d` first to \
                 use several commands at once",
                state_dir.display(),
                lf_protocol::display_duration(LOCK_TIMEOUT)
            );
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        file.set_len(0).with_context(context)?;
        // The file is never closed, so a free lock means that the last owner's ports are free too.
        let file = Box::leak(Box::new(file));
        Ok(Self { identity: FileIdentity::of(file, &path).with_context(context)?, file })
    }

    /// Takes over the lock that this process held before it ran another binary.
    pub fn adopt(file: &'static File, state_dir: &Path) -> anyhow::Result<Self> {
        let identity = FileIdentity::of(file, state_dir.join(FILE_NAME))?;
        identity.check()?;
        ensure!(try_lock(file, OWNED_BYTE)?, "another program holds a lock on host.json");
        Ok(Self { file, identity })
    }

    /// For [`adopt`](Self::adopt). Closing a copy of it would release the lock.
    pub fn file(&self) -> &'static File {
        self.file
    }

    /// The locked file. Once it is lost, another process can lock the folder.
    pub fn identity(&self) -> &FileIdentity {
        &self.identity
    }

    pub fn publish(&self, record: &Record) -> anyhow::Result<()> {
        // The padding covers an earlier record in the same write.
        let width = usize::try_from(self.file.metadata()?.len())?.saturating_sub(1);
        let text = format!("{:width$}\n", serde_json::to_string(record)?);
        let failed = || format!("cannot write {}", self.identity.path().display());
        self.file.write_all_at(text.as_bytes(), 0).with_context(failed)?;
        ensure!(try_lock(self.file, PUBLISHED_BYTE)?, "another program holds a lock on host.json");
        Ok(())
    }
}

fn try_lock(file: &File, byte: libc::off_t) -> io::Result<bool> {
    match fcntl(file, FcntlArg::F_SETLK(&exclusive(byte))) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

fn is_locked(file: &File, byte: libc::off_t) -> io::Result<bool> {
    let mut lock = exclusive(byte);
    fcntl(file, FcntlArg::F_GETLK(&mut lock))?;
    Ok(lock.l_type != libc::F_UNLCK as libc::c_short)
}

fn exclusive(byte: libc::off_t) -> libc::flock {
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    libc::flock { l_type, l_whence, l_start: byte, l_len: 1, l_pid: 0 }
}
