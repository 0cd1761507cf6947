//! The task that owns one module: it feeds the lifecycle, and does what the lifecycle says.

use std::collections::BTreeMap;
use std::sync::Arc;

use lf_protocol::display_duration;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout_at};

use super::copy::{Copy, Dismissal, Report};
use super::lifecycle::{Action, CopyId, Event, Lifecycle, Plan, Policy, State};
use super::module::View;
use super::{Instance, Supervisor};
use crate::config::ModuleSpec;
use crate::task::Task;

pub enum Message {
    Command(Command, oneshot::Sender<Result<(), String>>),
    Report(CopyId, Report),
}

pub enum Command {
    Start,
    /// Calls in flight have `drainTimeout` from `since`.
    Stop {
        since: Instant,
    },
    Replace(Arc<ModuleSpec>),
}

/// What a command's sender is waiting to see.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Up,
    Replaced,
    Down,
}

pub struct Owner {
    name: String,
    supervisor: Arc<Supervisor>,
    inbox: mpsc::Sender<Message>,
    view: watch::Sender<View>,
    lifecycle: Lifecycle<Arc<ModuleSpec>>,
    copies: BTreeMap<CopyId, Handle>,
    waiters: Vec<(Goal, oneshot::Sender<Result<(), String>>)>,
    error: Option<String>,
    /// Whether it has been ready since it was last started. If not, an error is not waited out.
    proven: bool,
}

struct Handle {
    launched: Instant,
    /// Why it cannot be spawned yet, if it is waiting for more than a dependency's start.
    blocked: Option<String>,
    pid: Option<u32>,
    instance: Option<Arc<Instance>>,
    dismissal: watch::Sender<Dismissal>,
    _task: Task,
}

impl Plan for Arc<ModuleSpec> {
    fn policy(&self) -> Policy {
        Policy { replicas: 1, overlap: true }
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
            proven: false,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::Receiver<Message>) {
        loop {
            let message = match self.lifecycle.deadline() {
                Some(deadline) => timeout_at(deadline, inbox.recv()).await.ok().flatten(),
                None => inbox.recv().await,
            };
            match message {
                Some(Message::Command(command, done)) => self.obey(command, done),
                Some(Message::Report(copy, report)) => self.hear(copy, report),
                None => self.feed(Event::Tick, Instant::now()),
            }
            self.publish();
            self.answer_waiters();
        }
    }

    fn obey(&mut self, command: Command, done: oneshot::Sender<Result<(), String>>) {
        let (event, goal, since) = match command {
            Command::Start => (Event::Start, Goal::Up, Instant::now()),
            Command::Replace(spec) => (Event::Replace(spec), Goal::Replaced, Instant::now()),
            Command::Stop { since } => (Event::Stop, Goal::Down, since),
        };
        if goal == Goal::Down {
            self.refuse("was stopped before it was ready");
            self.proven = false;
        }
        self.error = None;
        self.feed(event, since);
        self.waiters.retain(|(_, done)| !done.is_closed());
        self.waiters.push((goal, done));
    }

    fn hear(&mut self, id: CopyId, report: Report) {
        let (module, now) = (self.name.as_str(), Instant::now());
        let Some(copy) = self.copies.get_mut(&id) else { return };
        let dismissed = copy.dismissal.borrow().is_some();
        match report {
            Report::Unblocked => (copy.blocked, copy.launched) = (None, now),
            Report::Spawned { pid } => copy.pid = Some(pid),
            Report::Gone => {
                self.copies.remove(&id);
                self.feed(Event::Gone(id), now);
            }
            Report::Blocked(_) | Report::Ready(_) | Report::Lost(..) if dismissed => {}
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
                self.proven = true;
                self.feed(Event::Ready(id), now);
                self.error.take_if(|_| self.lifecycle.is_up());
            }
            Report::Lost(loss, why) => {
                // The output that follows the first sentence is in the log already.
                tracing::warn!(module, "{}", why.split("; its last output").next().unwrap_or(&why));
                self.error = Some(why);
                self.feed(Event::Lost { copy: id, loss, jitter: rand::random() }, now);
            }
        }
    }

    /// Drains are timed from `since`.
    fn feed(&mut self, event: Event<Arc<ModuleSpec>>, since: Instant) {
        let before = self.lifecycle.state();
        let actions = self.lifecycle.handle(event, Instant::now());
        // Before any dismissal: a copy may count its calls only once no new one can find it.
        self.publish();
        let timeouts = self.lifecycle.plan().timeouts;
        for action in actions {
            match action {
                Action::Launch(id, spec) => self.launch(id, spec),
                Action::Retire(id) => self.dismiss(id, since + timeouts.call),
                Action::Stop(id) => self.dismiss(id, since + timeouts.drain),
                Action::Refuse => self.refuse(&self.error.clone().unwrap_or_default()),
                Action::Pause(pause) if pause.is_zero() => {
                    tracing::info!(module = self.name, "restarting")
                }
                Action::Pause(pause) => {
                    tracing::info!(module = self.name, "restarting in {}", display_duration(pause));
                }
            }
        }
        if before != State::Stopped && self.lifecycle.state() == State::Stopped {
            tracing::info!(module = self.name, "stopped");
        }
    }

    fn launch(&mut self, id: CopyId, spec: Arc<ModuleSpec>) {
        let (dismissal, orders) = watch::channel(None);
        let copy = Copy::new(id, spec, Arc::clone(&self.supervisor), self.inbox.clone());
        let _task = Task::spawn(copy.run(orders));
        self.copies.insert(
            id,
            Handle {
                launched: Instant::now(),
                blocked: None,
                pid: None,
                instance: None,
                dismissal,
                _task,
            },
        );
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
        let (lifecycle, state) = (&self.lifecycle, self.lifecycle.state());
        let blocked = self.blocked();
        let outcome = |goal| match (goal, state) {
            (Goal::Down, State::Stopping) => None,
            (Goal::Down, State::Stopped) => Some(Ok(())),
            (Goal::Down, _) => Some(Err("was started again before it had stopped".to_owned())),
            (Goal::Up, _) if lifecycle.is_up() => Some(Ok(())),
            (Goal::Replaced, _) if lifecycle.is_settled() => Some(Ok(())),
            (Goal::Up | Goal::Replaced, _) => blocked.clone().map(Err),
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
        self.view.send_replace(View {
            spec: Arc::clone(self.lifecycle.plan()),
            state: self.lifecycle.state(),
            serving: self.lifecycle.serving().filter_map(instance).collect(),
            pids: self.copies.values().filter_map(|copy| copy.pid).collect(),
            restarts: self.lifecycle.restarts(),
            error: self.blocked().or_else(|| self.error.clone()),
            proven: self.proven,
        });
    }
}
