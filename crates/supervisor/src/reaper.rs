//! Starts every child of `lf` and collects every exit.
//!
//! `lf` adopts its children's orphans, and may be PID 1, so it has to wait for any child at all.
//! That would steal statuses from any other waiter: nothing else in a host may start a process.

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Output};
use std::sync::{Arc, Weak};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpid};
use parking_lot::Mutex;
use rustix::process::{WaitOptions, wait};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::descendants::{EntryId, Marks};
use crate::guardian::Guardian;
use crate::sandbox::Confinement;
use crate::signals::Signals;
use crate::spawn::{self, Command, Pipes, SpawnThread};

/// Keeps `lf` from spinning if the guardian cannot run.
const GUARDIAN_RESTART_INTERVAL: Duration = Duration::from_secs(1);
/// Nothing announces a new orphan, so all who measure memory share one list of about this age.
const MAX_ORPHAN_LIST_AGE: Duration = Duration::from_millis(500);
/// How much is read of each stream of a program that is run for its output.
const MAX_OUTPUT: u64 = 64 * 1024;

pub struct Reaper {
    children: Mutex<Children>,
    spawn_thread: SpawnThread,
    /// Held across a spawn, so that no child is reaped before it is known.
    spawning: tokio::sync::Mutex<()>,
    guardian: Arc<Guardian>,
    marks: Marks,
    /// Wakes the task, which serves all the groups that are ending with one search for orphans.
    requests: Arc<Notify>,
    /// The open-file limits that `lf` was given, which children get in place of its raised ones.
    open_files: (rlim_t, rlim_t),
    _task: AbortOnDropHandle<()>,
}

/// The limits that apply to a child from its first instruction.
#[derive(Clone, Default)]
pub struct Restrictions {
    /// Both the soft and the hard limit, so that the child cannot raise it.
    pub(crate) open_files: Option<rlim_t>,
    pub(crate) confinement: Option<Arc<Confinement>>,
}

/// Finds a leader's processes, for someone who does not own them.
pub struct Tree {
    reaper: Arc<Reaper>,
    leader: u32,
}

impl Tree {
    /// The processes that all the descendants are below.
    pub fn roots(&self) -> Vec<Pid> {
        self.reaper.roots(&[self.leader])
    }
}

#[derive(Default)]
struct Children {
    entries: HashMap<EntryId, Entry>,
    /// Each known child that is not yet reaped, so that its pid cannot have been reused. A child
    /// that descends from no leader has no entry.
    owners: HashMap<Pid, Option<EntryId>>,
    /// The entries whose leader has exited, or that have been asked to end.
    ending: HashSet<EntryId>,
    orphans_listed: Option<Instant>,
    guardian: Option<Pid>,
    last_entry_id: EntryId,
}

/// A leader and its descendants, while any of them is left.
struct Entry {
    group: Pid,
    /// The leader and the orphans that `lf` has adopted. Every other descendant is below these.
    roots: HashSet<Pid>,
    request: Option<Request>,
    state: watch::Sender<GroupState>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Request {
    /// Served once. The process group gets this signal, and other descendants SIGTERM.
    Terminate(Signal),
    /// Served until no descendant is left.
    Kill,
}

#[derive(Clone, Copy, Default)]
struct GroupState {
    leader: Option<ExitStatus>,
    /// The process group has no member. Descendants that left it may live on.
    empty: bool,
}

impl Children {
    /// Learns which leader each new orphan descends from.
    fn list_orphans(&mut self, marks: Marks) {
        self.orphans_listed = Some(Instant::now());
        for pid in marks.own_children() {
            self.owners.entry(pid).or_insert_with(|| {
                let entry_id = marks.entry_of(pid)?;
                self.entries.get_mut(&entry_id)?.roots.insert(pid);
                Some(entry_id)
            });
        }
    }
}

impl Entry {
    /// The kernel reuses no id while its group has a member.
    fn live_group(&self) -> Option<Pid> {
        (!self.state.borrow().empty).then_some(self.group)
    }

    fn signal_group(&self, signal: Signal) {
        let _ = self.live_group().map(|id| killpg(id, signal));
    }

    fn serve_request(&mut self, entry_id: EntryId, marks: Marks) {
        use Signal::{SIGCONT, SIGKILL, SIGTERM};
        let (for_group, for_others): (&[Signal], &[Signal]) = match self.request {
            None => return,
            // A paused process sees the signal only once it runs again.
            Some(Request::Terminate(signal)) => (&[signal, SIGCONT], &[SIGTERM, SIGCONT]),
            Some(Request::Kill) => (&[SIGKILL], &[SIGKILL]),
        };
        self.request.take_if(|request| *request != Request::Kill);
        // The group comes last, since the trees fall apart as its members exit.
        marks.signal_trees(entry_id, self.roots.iter().copied(), self.live_group(), for_others);
        for_group.iter().for_each(|&signal| self.signal_group(signal));
    }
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
        let (marks, requests) = (Marks::new()?, Arc::new(Notify::new()));
        // The binary that this process ran before may have left children that have exited.
        requests.notify_one();
        let children = Children { guardian: Some(guardian.spawn(marks)?), ..Children::default() };
        let spawn_thread = SpawnThread::start()?;
        Ok(Arc::new_cyclic(|reaper| Self {
            children: Mutex::new(children),
            spawn_thread,
            spawning: tokio::sync::Mutex::default(),
            guardian,
            marks,
            requests: Arc::clone(&requests),
            open_files,
            _task: AbortOnDropHandle::new(tokio::spawn(reap_on_signal(
                reaper.clone(),
                exits,
                requests,
            ))),
        }))
    }

    /// Starts `command` as the leader of a new process group, on `lf`'s own standard streams.
    pub async fn spawn(self: &Arc<Self>, command: Command) -> io::Result<Group> {
        let reaper = Arc::clone(self);
        self.spawn_thread
            .run(move || reaper.start_child(&command, None, Restrictions::default()))
            .await
    }

    /// Runs `command` to its end, and returns the start of what it printed. Cancelling kills it.
    pub async fn output(self: &Arc<Self>, command: Command) -> io::Result<Output> {
        let (group, Pipes { stdin, stdout, stderr }) =
            self.spawn_piped(command, Restrictions::default()).await?;
        drop(stdin);
        let read = |stream| async move {
            let mut bytes = Vec::new();
            pipe::Receiver::from_owned_fd(stream)?.take(MAX_OUTPUT).read_to_end(&mut bytes).await?;
            io::Result::Ok(bytes)
        };
        let (stdout, stderr) = tokio::try_join!(read(stdout), read(stderr))?;
        Ok(Output { status: group.exited().await, stdout, stderr })
    }

    /// As [`spawn`](Self::spawn), with pipes for its standard streams.
    pub(crate) async fn spawn_piped(
        self: &Arc<Self>,
        command: Command,
        restrictions: Restrictions,
    ) -> io::Result<(Group, Pipes)> {
        let reaper = Arc::clone(self);
        let start = move || {
            let (own, childs) = Pipes::pair()?;
            Ok((reaper.start_child(&command, Some(childs), restrictions)?, own))
        };
        self.spawn_thread.run(start).await
    }

    /// Blocks until the child runs its program.
    fn start_child(
        self: Arc<Self>,
        command: &Command,
        pipes: Option<Pipes>,
        Restrictions { open_files, confinement }: Restrictions,
    ) -> io::Result<Group> {
        let _spawning = self.spawning.blocking_lock();
        let entry_id = {
            let mut children = self.children.lock();
            self.ensure_guardian(&mut children)?;
            children.last_entry_id = children.last_entry_id.wrapping_add(1);
            children.last_entry_id
        };

        let (guardian, marks) = (Arc::clone(&self.guardian), self.marks);
        let (soft, hard) = open_files.map_or(self.open_files, |limit| (limit, limit));
        let set_up = move || {
            guardian.register(entry_id, getpid())?;
            marks.mark_this_process(entry_id);
            // This opens files, so it comes before their limit.
            confinement.as_deref().map_or(Ok(()), Confinement::enter)?;
            // The signal comes when the thread that forked this process ends.
            #[cfg(target_os = "linux")]
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            Ok(setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?)
        };
        let id =
            spawn::start(command, pipes, set_up).inspect_err(|_| self.guardian.forget(entry_id))?;
        let (sender, state) = watch::channel(GroupState::default());
        let entry = Entry { group: id, roots: [id].into(), request: None, state: sender };
        let mut children = self.children.lock();
        children.entries.insert(entry_id, entry);
        children.owners.insert(id, Some(entry_id));
        Ok(Group { id, entry_id, state, reaper: Arc::clone(&self) })
    }

    pub fn kill_all(&self) {
        let entry_ids: Vec<_> = self.children.lock().entries.keys().copied().collect();
        entry_ids.into_iter().for_each(|entry_id| self.kill_now(entry_id));
    }

    /// These leaders and the orphans that descend from them. All their descendants are below those.
    pub fn roots(&self, leaders: &[u32]) -> Vec<Pid> {
        let mut children = self.children.lock();
        if children.orphans_listed.is_none_or(|at| at.elapsed() > MAX_ORPHAN_LIST_AGE) {
            children.list_orphans(self.marks);
        }
        let entry = |leader: &u32| {
            let entry_id = children.owners.get(&Pid::from_raw(leader.cast_signed()))?;
            children.entries.get(entry_id.as_ref()?)
        };
        leaders.iter().filter_map(entry).flat_map(|entry| &entry.roots).copied().collect()
    }

    fn request(&self, entry_id: EntryId, request: Request) {
        let mut children = self.children.lock();
        if let Some(entry) = children.entries.get_mut(&entry_id) {
            entry.request = entry.request.filter(|&earlier| earlier > request).or(Some(request));
            children.ending.insert(entry_id);
            self.requests.notify_one();
        }
    }

    /// Kills the group without waiting for the task, which may never run again.
    fn kill_now(&self, entry_id: EntryId) {
        self.signal_group(entry_id, Signal::SIGKILL);
        self.request(entry_id, Request::Kill);
    }

    fn signal_group(&self, entry_id: EntryId, signal: Signal) {
        if let Some(entry) = self.children.lock().entries.get(&entry_id) {
            entry.signal_group(signal);
        }
    }

    fn reap(&self) {
        let children = &mut *self.children.lock();
        // Not nix's `waitpid`, which loses the pid of a child that a real-time signal ended.
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let pid = Pid::from_raw(pid.as_raw_nonzero().get());
            children.guardian.take_if(|guardian| *guardian == pid);
            let Some(entry_id) = children.owners.remove(&pid).flatten() else { continue };
            let Some(entry) = children.entries.get_mut(&entry_id) else { continue };
            entry.roots.remove(&pid);
            if entry.state.borrow().leader.is_none() && pid == entry.group {
                let status = ExitStatus::from_raw(status.as_raw());
                entry.state.send_modify(|state| state.leader = Some(status));
                children.ending.insert(entry_id);
            }
        }
        if !children.ending.is_empty() {
            self.advance_ending(children);
        }
    }

    /// Serves the requests, and forgets each entry that has no process left. A descendant is always
    /// below a child of `lf`, if only a zombie, whose exit leads here again.
    fn advance_ending(&self, children: &mut Children) {
        children.list_orphans(self.marks);
        children.ending.retain(|&entry_id| {
            let Some(entry) = children.entries.get_mut(&entry_id) else { return false };
            let has_exited = entry.state.borrow().leader.is_some();
            if has_exited
                && entry.live_group().is_some_and(|id| killpg(id, None) == Err(Errno::ESRCH))
            {
                self.guardian.forget(entry_id);
                entry.state.send_modify(|state| state.empty = true);
            }
            entry.serve_request(entry_id, self.marks);
            let is_gone = entry.live_group().is_none() && entry.roots.is_empty();
            if is_gone {
                children.entries.remove(&entry_id);
            }
            !is_gone
        });
    }

    fn ensure_guardian(&self, children: &mut Children) -> io::Result<()> {
        if children.guardian.is_none() {
            tracing::warn!("the guardian process died; starting another");
            children.guardian = Some(self.guardian.spawn(self.marks)?);
            for (&entry_id, entry) in &children.entries {
                entry.live_group().map_or(Ok(()), |id| self.guardian.register(entry_id, id))?;
            }
        }
        Ok(())
    }
}

async fn reap_on_signal(reaper: Weak<Reaper>, mut exits: Signals, requests: Arc<Notify>) {
    let (mut is_unguarded, mut next_guardian) = (false, Instant::now());
    loop {
        tokio::select! {
            () = exits.next() => {}
            () = requests.notified() => {}
            () = sleep_until(next_guardian), if is_unguarded => {}
        }
        let Some(reaper) = reaper.upgrade() else { return };
        let _spawning = reaper.spawning.lock().await;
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
    entry_id: EntryId,
    state: watch::Receiver<GroupState>,
    reaper: Arc<Reaper>,
}

impl Group {
    /// Signals the process group. Does nothing once the group is empty.
    pub fn signal(&self, signal: Signal) {
        self.reaper.signal_group(self.entry_id, signal);
    }

    /// Has `signal` sent to the process group, SIGTERM to every other descendant, and then SIGCONT.
    pub(crate) fn terminate(&self, signal: Signal) {
        self.reaper.request(self.entry_id, Request::Terminate(signal));
    }

    /// Has the leader and every descendant killed.
    pub(crate) fn kill(&self) {
        self.reaper.request(self.entry_id, Request::Kill);
    }

    pub(crate) fn tree(&self) -> Tree {
        Tree { reaper: Arc::clone(&self.reaper), leader: self.id.as_raw().cast_unsigned() }
    }

    /// Waits for the leader's exit, whatever its descendants do.
    pub async fn exited(&self) -> ExitStatus {
        let mut state = self.state.clone();
        let seen = state.wait_for(|state| state.leader.is_some()).await;
        seen.ok().and_then(|state| state.leader).unwrap_or_default()
    }

    /// Waits until no descendant is left, in the process group or outside it.
    pub(crate) async fn gone(&self) {
        // The sender is dropped with the entry.
        let _ = self.state.clone().wait_for(|_| false).await;
    }

    /// Waits until the process group has no member.
    pub(crate) async fn emptied(&self) {
        let _ = self.state.clone().wait_for(|state| state.empty).await;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.reaper.kill_now(self.entry_id);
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
