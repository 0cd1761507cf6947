//! Finds and signals the descendants of a child, wherever they have moved.
//!
//! A process can leave its group, its session, its parent and its environment. So each child gets a
//! mark that all its descendants inherit and anyone can read: the soft value of `RLIMIT_LOCKS`, a
//! limit that Linux does not enforce. Without Linux's `/proc`, nothing is found.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, openat};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, getpgid, getpid, getsid};

use crate::sys;

/// Ends the search on a machine where short-lived processes never stop appearing.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(5);

/// Names one child of `lf` together with its descendants.
pub type EntryId = u32;

/// The marks of one host. A mark is the host's number followed by an [`EntryId`].
#[derive(Clone, Copy)]
pub struct Marks {
    host: u32,
    /// The host's session, which holds strangers too.
    session: Pid,
    /// False too if `/proc` numbers the processes of another pid namespace.
    has_proc: bool,
}

impl Marks {
    pub fn new() -> io::Result<Self> {
        // A mark is far above any real limit, and below the value for no limit.
        Ok(Self::of(rand::random_range(1 << 16..1 << 31), getsid(None)?))
    }

    fn of(host: u32, session: Pid) -> Self {
        let own = fs::read_link("/proc/self").ok().and_then(|pid| parse_pid(pid.to_str()?));
        Self { host, session, has_proc: own == Some(getpid()) }
    }

    pub fn to_arguments(self) -> [String; 2] {
        [self.host.to_string(), self.session.to_string()]
    }

    pub fn from_arguments(mut arguments: impl Iterator<Item = String>) -> Option<Self> {
        Some(Self::of(arguments.next()?.parse().ok()?, parse_pid(&arguments.next()?)?))
    }

    /// Async-signal-safe.
    pub fn mark_this_process(self, entry_id: EntryId) {
        sys::set_lock_limit(u64::from(self.host) << 32 | u64::from(entry_id));
    }

    /// This process's children, among them the orphans that it has adopted.
    pub fn own_children(self) -> Vec<Pid> {
        if self.has_proc { sys::children(getpid()) } else { Vec::new() }
    }

    pub fn entry_of(self, pid: Pid) -> Option<EntryId> {
        self.read(&Handle::open(pid).ok()?).ok()?
    }

    fn read(self, process: &Handle) -> io::Result<Option<EntryId>> {
        let mark = process.field("limits", "Max file locks")?.parse::<u64>().ok();
        Ok(mark.filter(|mark| mark >> 32 == u64::from(self.host)).map(|mark| mark as EntryId))
    }

    /// Sends `signals` to `roots`, which are children of this process or bear the entry's mark, and
    /// to all below them. It leaves out the members of `group`.
    pub fn signal_trees(
        self,
        entry_id: EntryId,
        roots: impl Iterator<Item = Pid>,
        group: Option<Pid>,
        signals: &[Signal],
    ) {
        let mut pending: Vec<_> =
            roots.filter(|_| self.has_proc).map(|pid| (pid, getpid())).collect();
        while let Some((pid, parent)) = pending.pop() {
            let Ok(process) = Handle::open(pid) else { continue };
            // The pid may have gone to a stranger since it was listed.
            let is_marked = self.read(&process).is_ok_and(|found| found == Some(entry_id));
            if !is_marked && process.parent() != Some(parent) {
                continue;
            }
            // A process that is dying hands its children on, so they are listed first.
            pending.extend(sys::children(pid).into_iter().map(|child| (child, pid)));
            if group.is_none() || getpgid(Some(pid)).ok() != group {
                signals.iter().for_each(|&signal| self.signal(&process, signal));
            }
        }
    }

    fn signal(self, process: &Handle, signal: Signal) {
        let (group, session) = (getpgid(Some(process.pid)), getsid(Some(process.pid)));
        // No fork outruns a signal to a group. A session that a descendant began holds no stranger.
        if process.signal(signal).is_ok()
            && signal == Signal::SIGKILL
            && session.is_ok_and(|session| session != self.session)
            && let Ok(group) = group
            && group.as_raw() > 1
        {
            let _ = killpg(group, signal);
        }
    }

    /// Kills every process on the machine that bears one of these marks.
    pub fn kill_all(self) {
        let (started, mut seen) = (Instant::now(), HashSet::new());
        let mut may_have_forked = self.has_proc;
        while std::mem::take(&mut may_have_forked) && started.elapsed() < SEARCH_TIMEOUT {
            let names = fs::read_dir("/proc").into_iter().flatten().flatten();
            let pids = names.filter_map(|entry| parse_pid(entry.file_name().to_str()?));
            let unseen: Vec<_> = pids.filter(|&pid| seen.insert(pid)).collect();
            // The newest first, to catch a process that keeps forking and exiting.
            for pid in unseen.into_iter().rev() {
                match Handle::open(pid).and_then(|process| Ok((self.read(&process)?, process))) {
                    Ok((None, _)) => continue,
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
                    Ok((Some(entry_id), _)) => {
                        self.signal_trees(entry_id, [pid].into_iter(), None, &[Signal::SIGKILL]);
                    }
                    // The process has ended, and may have been marked.
                    Err(_) => {}
                }
                may_have_forked = true;
            }
        }
    }
}

/// A process's folder in `/proc`. Unlike a pid, it never comes to mean another process.
struct Handle {
    pid: Pid,
    folder: File,
}

impl Handle {
    fn open(pid: Pid) -> io::Result<Self> {
        Ok(Self { pid, folder: File::open(format!("/proc/{pid}"))? })
    }

    /// The first word after `label` in one of the process's files.
    fn field(&self, file: &str, label: &str) -> io::Result<String> {
        let file = openat(&self.folder, file, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?;
        let text = io::read_to_string(File::from(file))?;
        let value =
            text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
        Ok(value.ok_or(io::ErrorKind::NotFound)?.to_owned())
    }

    fn parent(&self) -> Option<Pid> {
        parse_pid(&self.field("status", "PPid:").ok()?)
    }

    fn signal(&self, signal: Signal) -> io::Result<()> {
        match sys::signal_by_handle(&self.folder, signal) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(kill(self.pid, signal)?),
            sent => sent,
        }
    }
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().map(Pid::from_raw)
}
