//! The task that owns one module: it feeds the lifecycle, and does what the lifecycle says.

use std::collections::BTreeMap;
use std::sync::Arc;

use lf_api::status::{LastExit, State};
use lf_config::{ModuleSpec, Restart};
use lf_protocol::display_duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::copy::{Copy, Dismissal, Lost, Report};
use super::lifecycle::{Action, CopyId, Event, Lifecycle, Loss, Plan, Policy};
use super::module::View;
use super::{Instance, Supervisor};

const OVERLAP_ADVICE: &str = "The old copy serves on. If this module cannot run twice (a fixed port, a locked file), set `overlap: false`.";

type Done = oneshot::Sender<Result<(), String>>;

pub enum Message {
    Command(Command, Done),
    Report(CopyId, Report),
    /// A call is waiting for an idle module.
    Demand,
}

pub enum Command {
    /// Start it, unless it is lazy.
    Boot,
    Start,
    /// Calls in flight have `drainTimeout` from `since`.
    Stop {
        since: Instant,
    },
    /// Stop, and never start again.
    Remove,
    Restart,
    /// Go by this spec from now on, replacing any copy that runs.
    Amend(Arc<ModuleSpec>),
    /// Only wait, until replaced copies have gone.
    Settle,
}

/// What a command's sender is waiting to see.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Up,
    Settled,
    Down,
}

pub struct Owner {
    name: String,
    supervisor: Arc<Supervisor>,
    inbox: mpsc::Sender<Message>,
    view: watch::Sender<View>,
    lifecycle: Lifecycle<Arc<ModuleSpec>>,
    copies: BTreeMap<CopyId, Handle>,
    waiters: Vec<(Goal, Done)>,
    error: Option<String>,
    last_exit: Option<LastExit>,
    /// Whether it has been ready since it was last started. If not, an error is not waited out.
    proven: bool,
    /// When it was last asked for, beside the calls that its copies know of.
    last_wanted: Instant,
    is_removed: bool,
}

struct Handle {
    launched: Instant,
    /// Why it cannot be spawned yet, if it is waiting for more than a dependency's start.
    blocked: Option<String>,
    pid: Option<u32>,
    instance: Option<Arc<Instance>>,
    dismissal: watch::Sender<Dismissal>,
    _task: AbortOnDropHandle<()>,
}

impl Plan for Arc<ModuleSpec> {
    fn policy(&self) -> Policy {
        let remote = Policy { replicas: 1, overlap: true, restart: Restart::Always, lazy: false };
        self.supervision().map_or(remote, |supervision| Policy {
            replicas: supervision.replicas,
            overlap: supervision.overlap,
            restart: supervision.restart,
            lazy: supervision.idle_timeout.is_some(),
        })
    }
}

impl Owner {
    pub fn new(
        supervisor: Arc<Supervisor>,
        inbox: mpsc::Sender<Message>,
        view: watch::Sender<View>,
    ) -> Self {
        let spec = Arc::clone(&view.borrow().spec);
        Self {
            name: spec.name.clone(),
            supervisor,
            inbox,
            view,
            lifecycle: Lifecycle::new(spec),
            copies: BTreeMap::new(),
            waiters: Vec::new(),
            error: None,
            last_exit: None,
            proven: false,
            last_wanted: Instant::now(),
            is_removed: false,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::Receiver<Message>) {
        loop {
            let idle_deadline = self.idle_deadline(Instant::now());
            let message = match self.lifecycle.deadline().into_iter().chain(idle_deadline).min() {
                Some(deadline) => timeout_at(deadline, inbox.recv()).await.ok().flatten(),
                None => inbox.recv().await,
            };
            let now = Instant::now();
            match message {
                Some(Message::Command(command, done)) => self.obey(command, done, now),
                Some(Message::Report(copy, report)) => self.hear(copy, report, now),
                Some(Message::Demand) => self.wake(now),
                None if self.idle_deadline(now).is_some_and(|it| it <= now) => self.rest(now),
                None => self.feed(Event::Tick, now),
            }
            self.publish();
            self.answer_waiters();
        }
    }

    fn obey(&mut self, command: Command, done: Done, now: Instant) {
        let (event, goal, since) = match command {
            Command::Stop { since } => (Event::Stop, Goal::Down, since),
            Command::Remove => {
                self.is_removed = true;
                (Event::Stop, Goal::Down, now)
            }
            _ if self.is_removed => return drop(done.send(Err("is being removed".into()))),
            Command::Boot => (Event::Boot, Goal::Up, now),
            Command::Start => (Event::Start, Goal::Up, now),
            Command::Restart => {
                (Event::Replace(Arc::clone(self.lifecycle.newest_plan())), Goal::Settled, now)
            }
            Command::Amend(spec) => (Event::Amend(spec), Goal::Up, now),
            Command::Settle => return self.waiters.push((Goal::Settled, done)),
        };
        if goal == Goal::Down {
            self.refuse("was stopped before it was ready");
            self.proven = false;
        }
        (self.error, self.last_wanted) = (None, now);
        self.feed(event, since);
        self.waiters.retain(|(_, done)| !done.is_closed());
        self.waiters.push((goal, done));
    }

    fn wake(&mut self, now: Instant) {
        if self.lifecycle.is_on_demand() {
            (self.error, self.proven, self.last_wanted) = (None, false, now);
            self.feed(Event::Start, now);
        }
    }

    fn rest(&mut self, now: Instant) {
        tracing::info!(module = self.name, "has had no call for a while; stopping until the next");
        self.feed(Event::Rest, now);
    }

    /// When a lazy module will have been without calls for long enough, if none comes.
    fn idle_deadline(&self, now: Instant) -> Option<Instant> {
        let timeout = self
            .lifecycle
            .plan()
            .supervision()?
            .idle_timeout
            .filter(|_| self.lifecycle.may_rest())?;
        let busy =
            self.copies.values().filter_map(|copy| copy.instance.as_ref()?.traffic.last_busy(now));
        Some(busy.fold(self.last_wanted, Instant::max) + timeout)
    }

    fn hear(&mut self, id: CopyId, report: Report, now: Instant) {
        let module = self.name.as_str();
        let Some(copy) = self.copies.get_mut(&id) else { return };
        let dismissed = copy.dismissal.borrow().is_some();
        match report {
            Report::Unblocked => (copy.blocked, copy.launched) = (None, now),
            Report::Spawned { pid } => copy.pid = Some(pid),
            Report::Gone => {
                let last_busy =
                    self.copies.remove(&id).and_then(|copy| copy.instance?.traffic.last_busy(now));
                self.last_wanted = last_busy.into_iter().fold(self.last_wanted, Instant::max);
                self.feed(Event::Gone(id), now);
            }
            Report::Blocked(_) | Report::Ready(_) | Report::Lost(_) if dismissed => {}
            Report::Blocked(why) => {
                tracing::warn!(module, "{why}");
                copy.blocked = Some(why);
            }
            Report::Ready(instance) => {
                let place = copy.pid.map_or_else(
                    || instance.endpoint.address().to_string(),
                    |pid| format!("pid {pid}"),
                );
                tracing::info!(
                    module,
                    "ready in {}ms ({place})",
                    (now - copy.launched).as_millis()
                );
                copy.instance = Some(instance);
                if !std::mem::replace(&mut self.proven, true) {
                    self.last_wanted = now;
                }
                self.feed(Event::Ready(id), now);
                self.error.take_if(|_| self.lifecycle.is_up());
            }
            Report::Lost(Lost { loss, why, last_output }) => {
                tracing::warn!(module, "{why}");
                self.error = Some(format!("{why}{last_output}"));
                if copy.pid.is_some() {
                    self.last_exit = Some(LastExit { at: jiff::Timestamp::now(), reason: why });
                }
                self.feed(Event::Lost { copy: id, loss, jitter: rand::random() }, now);
                self.error.take_if(|_| loss == Loss::Finished && !self.lifecycle.is_wanted());
            }
        }
    }

    /// Drains are timed from `since`.
    fn feed(&mut self, event: Event<Arc<ModuleSpec>>, since: Instant) {
        let before = self.lifecycle.state();
        let actions = self.lifecycle.handle(event, Instant::now());
        // Before any dismissal: a copy may count its calls only once no new one can find it.
        self.publish();
        actions.into_iter().for_each(|action| self.perform(action, since));
        match self.lifecycle.state() {
            state if state == before => {}
            State::Stopped => tracing::info!(module = self.name, "stopped"),
            State::Failed => {
                tracing::error!(module = self.name, "stays down, as its `restart` says")
            }
            State::Starting | State::Ready | State::Backoff | State::Idle | State::Stopping => {}
        }
    }

    fn perform(&mut self, action: Action<Arc<ModuleSpec>>, since: Instant) {
        let (module, timeouts) = (&self.name, self.lifecycle.plan().timeouts);
        match action {
            Action::Launch(id, spec) => self.launch(id, spec),
            Action::Retire(id) => self.dismiss(id, since + timeouts.call),
            Action::Stop(id) => self.dismiss(id, since + timeouts.drain),
            Action::Refuse => {
                let mut why = self.error.clone().unwrap_or_default();
                if self.lifecycle.is_up() && self.lifecycle.plan().supervision().is_some() {
                    why = format!("{why}\n{OVERLAP_ADVICE}");
                }
                self.refuse(&why);
            }
            Action::Pause(pause) if pause.is_zero() => tracing::info!(module, "restarting"),
            Action::Pause(pause) => {
                tracing::info!(module, "restarting in {}", display_duration(pause))
            }
        }
    }

    fn launch(&mut self, id: CopyId, spec: Arc<ModuleSpec>) {
        let (dismissal, orders) = watch::channel(None);
        let copy = Copy::new(id, spec, Arc::clone(&self.supervisor), self.inbox.clone());
        let (launched, _task) =
            (Instant::now(), AbortOnDropHandle::new(tokio::spawn(copy.run(orders))));
        let (blocked, pid, instance) = Default::default();
        self.copies.insert(id, Handle { launched, blocked, pid, instance, dismissal, _task });
    }

    fn dismiss(&self, id: CopyId, deadline: Instant) {
        if let Some(copy) = self.copies.get(&id) {
            copy.dismissal.send_modify(|it| *it = Some(it.map_or(deadline, |it| it.min(deadline))));
        }
    }

    fn refuse(&mut self, why: &str) {
        for (_, done) in self.waiters.extract_if(.., |(goal, _)| *goal != Goal::Down) {
            let _ = done.send(Err(why.to_owned()));
        }
    }

    fn answer_waiters(&mut self) {
        let (lifecycle, state, blocked) = (&self.lifecycle, self.lifecycle.state(), self.blocked());
        let outcome = |goal| match (goal, state) {
            (Goal::Down, State::Stopping) => None,
            (Goal::Down, State::Stopped) => Some(Ok(())),
            (Goal::Down, _) => Some(Err("was started again before it had stopped".to_owned())),
            // The command left it idle or stopped, and rightly; or its policy has given it up.
            (_, _) if !lifecycle.is_wanted() => Some(self.error.clone().map_or(Ok(()), Err)),
            (Goal::Up, _) if lifecycle.is_up() => Some(Ok(())),
            (Goal::Settled, _) if lifecycle.is_settled() => Some(Ok(())),
            (Goal::Up | Goal::Settled, _) => blocked.clone().map(Err),
        };
        for (goal, done) in std::mem::take(&mut self.waiters) {
            match outcome(goal) {
                Some(outcome) => drop(done.send(outcome)),
                None => self.waiters.push((goal, done)),
            }
        }
    }

    fn blocked(&self) -> Option<String> {
        let mut wanted = self.copies.values().filter(|copy| copy.dismissal.borrow().is_none());
        wanted.find_map(|copy| copy.blocked.clone())
    }

    fn publish(&self) {
        let instance = |id| self.copies.get(&id)?.instance.clone();
        self.view.send_modify(|view| {
            let serving: Vec<_> = self.lifecycle.serving().filter_map(instance).collect();
            *view = View {
                spec: Arc::clone(self.lifecycle.plan()),
                state: self.lifecycle.state(),
                manifest: serving
                    .last()
                    .map(|it| Arc::clone(&it.manifest))
                    .or(view.manifest.take()),
                serving,
                pids: self.copies.values().filter_map(|copy| copy.pid).collect(),
                restarts: self.lifecycle.restarts(),
                error: self.blocked().or_else(|| self.error.clone()),
                last_exit: self.last_exit.clone(),
                on_demand: self.lifecycle.is_on_demand(),
                proven: self.proven,
            };
        });
    }
}
