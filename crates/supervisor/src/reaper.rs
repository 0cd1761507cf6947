//! Starts every child of `lf` and collects every exit.
//!
//! `lf` adopts its modules' orphans, and may be PID 1, so it has to wait for any child at all.
//! That would steal statuses from any other waiter: nothing else in a host may start a process.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Weak};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpid};
use parking_lot::Mutex;
use rustix::process::{WaitOptions, wait};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::guardian::{Guardian, Ticket};
use super::sandbox::Cage;
use crate::signals::Signals;
use crate::sys;

/// Between replacements of the guardian, so that one which cannot run does not make `lf` spin.
const GUARDIAN_PAUSE: Duration = Duration::from_secs(1);

pub struct Reaper {
    /// Held across a spawn too: a failed `exec` is reaped by the standard library.
    children: Mutex<Children>,
    guardian: Arc<Guardian>,
    /// The open-file limits that `lf` was given, which modules get in place of its raised one.
    open_files: (rlim_t, rlim_t),
    _task: AbortOnDropHandle<()>,
}

/// What a child is held to from its first instruction on.
#[derive(Default)]
pub struct Bounds {
    /// Both the soft and the hard limit, so that the child cannot raise it.
    pub open_files: Option<rlim_t>,
    pub cage: Option<Cage>,
}

struct Children {
    /// Groups with a member left. The kernel reuses no id while its group has one.
    groups: HashMap<Pid, (Ticket, watch::Sender<Progress>)>,
    guardian: Option<Pid>,
    last_ticket: Ticket,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    leader: Option<ExitStatus>,
    empty: bool,
}

impl Reaper {
    pub fn start() -> io::Result<Arc<Self>> {
        let exits = Signals::new(&[signal_hook::consts::SIGCHLD])?;
        sys::adopt_orphans()?;
        let open_files = getrlimit(Resource::RLIMIT_NOFILE)?;
        // Some systems refuse their own hard limit; `lf` then runs within the soft one.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, open_files.1, open_files.1);
        let guardian = Arc::new(Guardian::new()?);
        let children =
            Children { groups: HashMap::new(), guardian: Some(guardian.spawn()?), last_ticket: 0 };
        Ok(Arc::new_cyclic(|reaper| Self {
            children: Mutex::new(children),
            guardian,
            open_files,
            _task: AbortOnDropHandle::new(tokio::spawn(reap_on_signal(reaper.clone(), exits))),
        }))
    }

    /// Starts `command` as the leader of a new process group. The `Child` is only for its pipes.
    pub fn spawn(self: &Arc<Self>, command: Command) -> io::Result<(Group, Child)> {
        self.spawn_within(command, Bounds::default())
    }

    pub fn spawn_within(
        self: &Arc<Self>,
        mut command: Command,
        Bounds { open_files, mut cage }: Bounds,
    ) -> io::Result<(Group, Child)> {
        let mut children = self.children.lock();
        self.keep_guardian(&mut children)?;
        children.last_ticket = children.last_ticket.wrapping_add(1);
        let ticket = children.last_ticket;

        let guardian = Arc::clone(&self.guardian);
        let (soft, hard) = open_files.map_or(self.open_files, |limit| (limit, limit));
        let set_up = move || {
            guardian.register(ticket, getpid())?;
            sys::die_with_parent()?;
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
            cage.take().map_or(Ok(()), Cage::enter)
        };
        // SAFETY: between fork and exec this makes only async-signal-safe system calls, and
        // neither allocates nor locks.
        #[expect(unsafe_code)]
        unsafe {
            command.process_group(0).pre_exec(set_up)
        };

        let child = command.spawn().inspect_err(|_| self.guardian.forget(ticket))?;
        let id = Pid::from_raw(child.id().cast_signed());
        let (sender, progress) = watch::channel(Progress::default());
        children.groups.insert(id, (ticket, sender));
        Ok((Group { id, progress, reaper: Arc::clone(self) }, child))
    }

    pub fn kill_all(&self) {
        for &id in self.children.lock().groups.keys() {
            let _ = killpg(id, Signal::SIGKILL);
        }
    }

    fn reap(&self) {
        let mut children = self.children.lock();
        // Not nix's `waitpid`, which loses the pid of a child that a real-time signal ended.
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let pid = Pid::from_raw(pid.as_raw_nonzero().get());
            children.guardian.take_if(|guardian| *guardian == pid);
            if let Some((_, progress)) = children.groups.get(&pid) {
                progress.send_modify(|it| it.leader = Some(ExitStatus::from_raw(status.as_raw())));
            }
        }
        children.groups.retain(|&id, (ticket, progress)| {
            let empty = progress.borrow().leader.is_some() && killpg(id, None) == Err(Errno::ESRCH);
            if empty {
                self.guardian.forget(*ticket);
                progress.send_modify(|progress| progress.empty = true);
            }
            !empty
        });
    }

    fn keep_guardian(&self, children: &mut Children) -> io::Result<()> {
        if children.guardian.is_none() {
            tracing::warn!("the guardian process died; starting another");
            children.guardian = Some(self.guardian.spawn()?);
            for (&id, &(ticket, _)) in &children.groups {
                self.guardian.register(ticket, id)?;
            }
        }
        Ok(())
    }
}

async fn reap_on_signal(reaper: Weak<Reaper>, mut exits: Signals) {
    let (mut is_unguarded, mut next_guardian) = (false, Instant::now());
    loop {
        tokio::select! {
            () = exits.next() => {}
            () = sleep_until(next_guardian), if is_unguarded => {}
        }
        let Some(reaper) = reaper.upgrade() else { return };
        reaper.reap();
        let mut children = reaper.children.lock();
        if children.guardian.is_none() && next_guardian <= Instant::now() {
            next_guardian = Instant::now() + GUARDIAN_PAUSE;
            if let Err(error) = reaper.keep_guardian(&mut children) {
                tracing::error!("cannot replace the guardian, so modules may outlive lf: {error}");
            }
        }
        is_unguarded = children.guardian.is_none();
    }
}

/// A child and its descendants. Dropping it kills them.
pub struct Group {
    id: Pid,
    progress: watch::Receiver<Progress>,
    reaper: Arc<Reaper>,
}

impl Group {
    pub fn pid(&self) -> u32 {
        self.id.as_raw().cast_unsigned()
    }

    /// Does nothing once the group is empty, when its id may be a stranger's.
    pub fn signal(&self, signal: Signal) {
        let _no_reaping = self.reaper.children.lock();
        if !self.progress.borrow().empty {
            let _ = killpg(self.id, signal);
        }
    }

    /// Waits for the leader's exit, whatever its descendants do.
    pub async fn exited(&self) -> ExitStatus {
        let mut progress = self.progress.clone();
        let seen = progress.wait_for(|progress| progress.leader.is_some()).await;
        seen.ok().and_then(|progress| progress.leader).unwrap_or_default()
    }

    /// Waits until no member is left.
    pub async fn emptied(&self) {
        let _ = self.progress.clone().wait_for(|progress| progress.empty).await;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

/// How a process ended, as the rest of a sentence about it.
pub fn describe_exit(status: ExitStatus) -> String {
    match (
        status.code(),
        status.signal().map(|number| Signal::try_from(number).map_err(|_| number)),
    ) {
        (_, Some(Ok(signal))) => format!("was killed by {signal}"),
        (_, Some(Err(number))) => format!("was killed by signal {number}"),
        (code, None) => format!("exited with code {}", code.unwrap_or_default()),
    }
}
