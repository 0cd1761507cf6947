//! Starts every child of `lf` and collects every exit.
//!
//! `lf` adopts its children's orphans, and may be PID 1, so it has to wait for any child at all.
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

use crate::guardian::{EntryId, Guardian};
use crate::sandbox::Ruleset;
use crate::signals::Signals;

/// Keeps `lf` from spinning if the guardian cannot run.
const GUARDIAN_RESTART_INTERVAL: Duration = Duration::from_secs(1);

pub struct Reaper {
    /// Held across a spawn too: a failed `exec` is reaped by the standard library.
    children: Mutex<Children>,
    guardian: Arc<Guardian>,
    /// The open-file limits that `lf` was given, which children get in place of its raised ones.
    open_files: (rlim_t, rlim_t),
    _task: AbortOnDropHandle<()>,
}

/// The limits that apply to a child from its first instruction.
#[derive(Default)]
pub struct Restrictions {
    /// Both the soft and the hard limit, so that the child cannot raise it.
    pub(crate) open_files: Option<rlim_t>,
    pub(crate) ruleset: Option<Ruleset>,
}

#[derive(Default)]
struct Children {
    /// Groups with a member left. The kernel reuses no id while its group has one.
    groups: HashMap<Pid, (EntryId, watch::Sender<GroupState>)>,
    guardian: Option<Pid>,
    last_entry_id: EntryId,
}

#[derive(Clone, Copy, Default)]
struct GroupState {
    leader: Option<ExitStatus>,
    empty: bool,
}

impl Reaper {
    pub fn start() -> io::Result<Arc<Self>> {
        let exits = Signals::new(&[signal_hook::consts::SIGCHLD])?;
        // Orphaned descendants become our children, so their ends wake us and leave no zombies.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        let open_files = getrlimit(Resource::RLIMIT_NOFILE)?;
        // Some systems refuse their own hard limit; `lf` then runs within the soft one.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, open_files.1, open_files.1);
        let guardian = Arc::new(Guardian::new()?);
        let children = Children { guardian: Some(guardian.spawn()?), ..Children::default() };
        Ok(Arc::new_cyclic(|reaper| Self {
            children: Mutex::new(children),
            guardian,
            open_files,
            _task: AbortOnDropHandle::new(tokio::spawn(reap_on_signal(reaper.clone(), exits))),
        }))
    }

    /// Starts `command` as the leader of a new process group. The `Child` is only for its pipes.
    pub fn spawn(self: &Arc<Self>, command: Command) -> io::Result<(Group, Child)> {
        self.spawn_restricted(command, Restrictions::default())
    }

    pub(crate) fn spawn_restricted(
        self: &Arc<Self>,
        mut command: Command,
        Restrictions { open_files, mut ruleset }: Restrictions,
    ) -> io::Result<(Group, Child)> {
        let mut children = self.children.lock();
        self.ensure_guardian(&mut children)?;
        children.last_entry_id = children.last_entry_id.wrapping_add(1);
        let entry_id = children.last_entry_id;

        let guardian = Arc::clone(&self.guardian);
        let (soft, hard) = open_files.map_or(self.open_files, |limit| (limit, limit));
        let set_up = move || {
            guardian.register(entry_id, getpid())?;
            // The signal comes when the thread that forked this process ends.
            #[cfg(target_os = "linux")]
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
            ruleset.take().map_or(Ok(()), Ruleset::enter)
        };
        // SAFETY: between fork and exec this makes only async-signal-safe system calls, and
        // neither allocates nor locks.
        #[expect(unsafe_code)]
        unsafe {
            command.process_group(0).pre_exec(set_up)
        };

        let child = command.spawn().inspect_err(|_| self.guardian.forget(entry_id))?;
        let id = Pid::from_raw(child.id().cast_signed());
        let (sender, state) = watch::channel(GroupState::default());
        children.groups.insert(id, (entry_id, sender));
        Ok((Group { id, state, reaper: Arc::clone(self) }, child))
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
            if let Some((_, state)) = children.groups.get(&pid) {
                let status = ExitStatus::from_raw(status.as_raw());
                state.send_modify(|state| state.leader = Some(status));
            }
        }
        children.groups.retain(|&id, (entry_id, state)| {
            let empty = state.borrow().leader.is_some() && killpg(id, None) == Err(Errno::ESRCH);
            if empty {
                self.guardian.forget(*entry_id);
                state.send_modify(|state| state.empty = true);
            }
            !empty
        });
    }

    fn ensure_guardian(&self, children: &mut Children) -> io::Result<()> {
        if children.guardian.is_none() {
            tracing::warn!("the guardian process died; starting another");
            children.guardian = Some(self.guardian.spawn()?);
            for (&id, &(entry_id, _)) in &children.groups {
                self.guardian.register(entry_id, id)?;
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
            next_guardian = Instant::now() + GUARDIAN_RESTART_INTERVAL;
            if let Err(error) = reaper.ensure_guardian(&mut children) {
                tracing::error!("cannot replace the guardian, so modules may outlive lf: {error}");
            }
        }
        is_unguarded = children.guardian.is_none();
    }
}

/// A child and its descendants. Dropping it kills them.
pub struct Group {
    pub(crate) id: Pid,
    state: watch::Receiver<GroupState>,
    reaper: Arc<Reaper>,
}

impl Group {
    /// Does nothing once the group is empty, when its id may have been reused.
    pub fn signal(&self, signal: Signal) {
        let _no_reaping = self.reaper.children.lock();
        if !self.state.borrow().empty {
            let _ = killpg(self.id, signal);
        }
    }

    /// Waits for the leader's exit, whatever its descendants do.
    pub async fn exited(&self) -> ExitStatus {
        let mut state = self.state.clone();
        let seen = state.wait_for(|state| state.leader.is_some()).await;
        seen.ok().and_then(|state| state.leader).unwrap_or_default()
    }

    /// Waits until no member is left.
    pub(crate) async fn emptied(&self) {
        let _ = self.state.clone().wait_for(|state| state.empty).await;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

/// How a process ended, as the rest of a sentence about it.
pub fn describe_exit(status: ExitStatus) -> String {
    match status.signal().map(|number| (number, Signal::try_from(number))) {
        None => format!("exited with code {}", status.code().unwrap_or_default()),
        Some((_, Ok(signal))) => format!("was killed by {signal}"),
        Some((number, Err(_))) => format!("was killed by signal {number}"),
    }
}
