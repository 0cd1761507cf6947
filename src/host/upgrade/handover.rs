//! What one binary leaves for the next: open descriptors, and a variable that says what they are.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use lf_api::upgrade::Upgrade;
use lf_base::FileIdentity;
use lf_supervisor::sys;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::launch::Launch;

/// A binary that falls back writes the handover again, so it must write the version that it read.
pub const VERSION: u32 = 1;
const VARIABLE: &str = "LF_HANDOVER";

/// Which of a host's addresses a listener or a connection belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Control,
    /// `listen`
    Api,
    /// From the service manager.
    Passed,
    /// `publicListen`
    Public,
}

pub type Descriptors = Vec<(Role, OwnedFd)>;

pub struct Handover {
    pub(super) notes: Notes,
    /// The locked `host.json`. Closing it, or any copy of it, would release the lock.
    pub(super) lock: &'static File,
    /// The binary to fall back to. Absent if this is the fallback.
    pub(super) previous: Option<OwnedFd>,
    pub(super) listeners: Descriptors,
    pub(super) connections: Descriptors,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notes {
    pub upgrade: Upgrade,
    /// How long the new binary may take to start.
    pub timeout: Duration,
    /// The modules that must start for the upgrade to count as done.
    pub ready: Vec<String>,
    /// When the pause began, by [`monotonic_now`].
    pub paused_at: Duration,
    pub project_file: PathBuf,
    pub state_dir: PathBuf,
    pub control_path: PathBuf,
    pub has_terminal: bool,
}

/// The value of the variable. Descriptors are grouped by role, since a variable holds only 128 KiB.
#[derive(Deserialize, Serialize)]
struct Message {
    version: u32,
    notes: Notes,
    lock: RawFd,
    previous: Option<RawFd>,
    listeners: BTreeMap<Role, Vec<RawFd>>,
    connections: BTreeMap<Role, Vec<RawFd>>,
}

/// The handover to a binary that has passed its checks.
pub struct Successor {
    pub(super) handover: Handover,
    pub(super) checked: FileIdentity,
}

impl Successor {
    /// Runs the new binary in place of this one, or else this one again. Returns only if neither runs.
    pub fn run(self, launch: &Launch) -> anyhow::Error {
        let checked = self.checked.check().context("the new binary changed after it was checked");
        let Err(error) = checked.and_then(|()| self.handover.exec(&launch.binary, launch));
        self.handover.fall_back(launch, &error)
    }
}

impl Handover {
    /// Takes what the previous binary has left, if there was one, so that no child inherits any of it.
    ///
    /// # Safety
    ///
    /// It changes the environment, so the process must not have a second thread yet. Call it once.
    #[expect(unsafe_code)]
    pub unsafe fn inherit() -> anyhow::Result<Option<Self>> {
        let Some(text) = env::var_os(VARIABLE) else { return Ok(None) };
        // SAFETY: the caller vouches that no other thread can be reading the environment.
        unsafe { env::remove_var(VARIABLE) };
        let handover = Self::parse(text.as_bytes());
        handover.map(Some).with_context(|| format!("cannot use {VARIABLE}, which only lf may set"))
    }

    fn parse(text: &[u8]) -> anyhow::Result<Self> {
        let message: serde_json::Value = serde_json::from_slice(text)?;
        let version = &message["version"];
        ensure!(
            *version == VERSION,
            "its format is version {version}, and this lf reads {VERSION}"
        );
        let Message { notes, lock, previous, listeners, connections, .. } =
            Message::deserialize(message)?;
        let take_all = |groups: BTreeMap<Role, Vec<RawFd>>| {
            let each = |(role, all): (Role, Vec<RawFd>)| {
                all.into_iter().map(move |fd| Ok((role, take(fd)?)))
            };
            groups.into_iter().flat_map(each).collect::<anyhow::Result<Descriptors>>()
        };
        Ok(Self {
            notes,
            lock: Box::leak(Box::new(File::from(take(lock)?))),
            previous: previous.map(take).transpose()?,
            listeners: take_all(listeners)?,
            connections: take_all(connections)?,
        })
    }

    /// The path by which the first binary was run.
    pub fn binary(&self) -> &Path {
        &self.notes.upgrade.binary
    }

    pub fn has_terminal(&self) -> bool {
        self.notes.has_terminal
    }

    /// Runs the previous binary in place of this one. Returns only if there is none, or it cannot run.
    pub(super) fn fall_back(mut self, launch: &Launch, cause: &anyhow::Error) -> anyhow::Error {
        let Some(previous) = self.previous.take() else { return anyhow!("{cause:#}") };
        self.notes.upgrade.error = Some(format!("{cause:#}"));
        // The kernel has opened the file by the time that it closes this descriptor.
        let Err(error) =
            fcntl(&previous, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map_err(Into::into).and_then(
                |_| self.exec(format!("/proc/self/fd/{}", previous.as_raw_fd()).as_ref(), launch),
            );
        error.context(format!("{cause:#}; and the previous binary did not start"))
    }

    fn exec(&self, program: &Path, launch: &Launch) -> anyhow::Result<Infallible> {
        let pass_all = |descriptors: &Descriptors| {
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for (role, descriptor) in descriptors {
                groups.entry(*role).or_default().push(pass(descriptor)?);
            }
            nix::Result::Ok(groups)
        };
        let message = serde_json::to_string(&Message {
            version: VERSION,
            notes: self.notes.clone(),
            lock: pass(self.lock)?,
            previous: self.previous.as_ref().map(pass).transpose()?,
            listeners: pass_all(&self.listeners)?,
            connections: pass_all(&self.connections)?,
        })?;
        let mut environment = launch.environment.clone();
        environment.insert(VARIABLE.into(), message.into());
        let variable =
            |(name, value): (OsString, OsString)| c_string(&[name, value].join(OsStr::new("=")));
        let environment = environment.into_iter().map(variable).collect::<Result<Vec<_>, _>>()?;
        let arguments = launch.arguments.iter().map(|argument| c_string(argument));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        if let Some((soft, hard)) = launch.open_files {
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
        }
        // A request for a reload would end a binary that has yet to install its handler.
        hangup().thread_block()?;
        let Err(error) =
            nix::unistd::execve(&c_string(program.as_os_str())?, &arguments, &environment);
        Err(std::io::Error::from(error))
            .with_context(|| format!("cannot run {}", program.display()))
    }

    /// Undoes what [`exec`](Self::exec) did to the process. SIGHUP must have its handler by now.
    pub(super) fn settle(&self) -> nix::Result<()> {
        if let Some(Ok(name)) = self.binary().file_name().map(c_string) {
            sys::set_process_name(&name);
        }
        hangup().thread_unblock()
    }
}

/// The time on a clock that every binary of the process shares.
pub fn monotonic_now() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).unwrap_or_default()
}

fn hangup() -> SigSet {
    SigSet::from(Signal::SIGHUP)
}

fn c_string(text: &OsStr) -> Result<CString, std::ffi::NulError> {
    CString::new(text.as_bytes())
}

/// Keeps a descriptor open in the next binary.
fn pass(descriptor: &impl AsFd) -> nix::Result<RawFd> {
    fcntl(descriptor, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(descriptor.as_fd().as_raw_fd())
}

#[expect(unsafe_code)]
fn take(fd: RawFd) -> anyhow::Result<OwnedFd> {
    ensure!(fd > 2, "descriptor {fd} is not one that can be passed");
    // SAFETY: the descriptor is only given to `fcntl`, which fails if it is not open.
    let borrowed = unsafe { BorrowedFd::borrow_raw(fd) };
    let flags = fcntl(borrowed, FcntlArg::F_GETFD).with_context(|| format!("descriptor {fd}"))?;
    ensure!(flags == 0, "descriptor {fd} was not passed");
    fcntl(borrowed, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    // SAFETY: it is open, and has no owner, since all that this process owns is close-on-exec.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}
