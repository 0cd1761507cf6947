//! The task that owns one service. It gives events to the lifecycle and performs its actions.

use std::collections::BTreeMap;
use std::process::ExitStatus;
use std::sync::Arc;

use lf_api::status::{LastExit, State};
use lf_base::display_duration;
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::lifecycle::{Action, Event, InstanceId, Lifecycle, Loss, Plan, Policy};
use crate::ports;
use crate::reaper::{Tree, describe_exit};
use crate::runner::{DrainDeadline, Runner};
use crate::service::Service;
use crate::shared::{Command, Message, Reply, Report, Shared, View};

/// What the sender of a command is waiting to see.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Up,
    Settled,
    Down,
}

pub struct Owner<S: Service> {
    shared: Arc<Shared<S>>,
    lifecycle: Lifecycle<Arc<S::Spec>>,
    runners: BTreeMap<InstanceId, RunnerHandle<S>>,
    waiters: Vec<(Goal, Reply)>,
    /// What the status shows of the last failure.
    error: Option<String>,
    last_exit: Option<LastExit>,
    has_been_ready: bool,
    /// When the service was last asked for, apart from the calls that its instances have counted.
    last_wanted: Instant,
    is_removed: bool,
}

struct RunnerHandle<S: Service> {
    launched: Instant,
    /// Names the failed dependency that the instance is waiting for.
    blocked: Option<String>,
    pid: Option<u32>,
    tree: Option<Tree>,
    instance: Option<Arc<S::Instance>>,
    drain_deadline: watch::Sender<DrainDeadline>,
    _task: AbortOnDropHandle<()>,
}

impl<S: Service> Owner<S> {
    pub fn new(shared: Arc<Shared<S>>, spec: Arc<S::Spec>) -> Self {
        Self {
            shared,
            lifecycle: Lifecycle::new(Self::plan(spec)),
            runners: BTreeMap::new(),
            waiters: Vec::new(),
            error: None,
            last_exit: None,
            has_been_ready: false,
            last_wanted: Instant::now(),
            is_removed: false,
        }
    }

    fn plan(spec: Arc<S::Spec>) -> Plan<Arc<S::Spec>> {
        Plan { policy: S::supervision(&spec).map_or(Policy::SINGLE, Policy::from), spec }
    }

    pub async fn run(mut self, mut inbox: mpsc::Receiver<Message<S>>) {
        loop {
            let idle_deadline = self.idle_deadline(Instant::now());
            let message = match self.lifecycle.deadline().into_iter().chain(idle_deadline).min() {
                Some(deadline) => timeout_at(deadline, inbox.recv()).await.ok().flatten(),
                None => inbox.recv().await,
            };
            if message.as_ref().is_some_and(Message::replaces_instances) {
                self.check_exclusive().await;
            }
            let now = Instant::now();
            match message {
                Some(Message::Command(command, reply)) => self.on_command(command, reply, now),
                Some(Message::Report(id, report)) => self.on_report(id, report, now),
                Some(Message::Demand) if self.lifecycle.is_on_demand() => {
                    self.error = None;
                    self.has_been_ready = false;
                    self.last_wanted = now;
                    self.apply(Event::Start, now);
                }
                Some(Message::Demand) => {}
                None if self.idle_deadline(now).is_some_and(|deadline| deadline <= now) => {
                    let module = &self.shared.name;
                    tracing::info!(module, "has had no call for a while; stopping until the next");
                    self.apply(Event::IdleTimeout, now);
                }
                None => self.apply(Event::Tick, now),
            }
            self.publish();
            self.answer_waiters();
        }
    }

    /// Tells the lifecycle whether the serving instances hold a port that their successors will
    /// need. A service that sets `overlap` has decided that for itself.
    async fn check_exclusive(&mut self) {
        let supervision = S::supervision(&self.lifecycle.plan().spec);
        let is_undecided = supervision.is_some_and(|own| own.overlap.is_none());
        let trees = self.lifecycle.serving().filter_map(|id| self.runners.get(&id)?.tree.as_ref());
        let roots = Vec::from_iter(trees.flat_map(Tree::roots));
        // With nothing to look at, the last finding stands: an instance that is starting may hold
        // the port by now.
        if roots.is_empty() {
            return;
        }
        let mut port = None;
        if is_undecided {
            port = spawn_blocking(move || ports::fixed_port(roots)).await.ok().flatten();
        }
        if let Some(port) = port {
            let module = &self.shared.name;
            tracing::info!(module, "listens on port {port}, so it stops before a new copy starts");
        }
        self.apply(Event::Exclusive(port.is_some()), Instant::now());
    }

    fn on_command(&mut self, command: Command<S>, reply: Reply, now: Instant) {
        let (event, goal, since) = match command {
            Command::Stop { since } => (Event::Stop, Goal::Down, since),
            Command::StopPermanently => {
                self.is_removed = true;
                (Event::Stop, Goal::Down, now)
            }
            _ if self.is_removed => {
                return drop(reply.send(Err(self.shared.error("is being removed"))));
            }
            // Only the owner can decide this, because a stop may be ahead in the inbox.
            Command::Retry | Command::Refresh if self.lifecycle.is_off() => {
                return drop(reply.send(Ok(())));
            }
            Command::Boot => (Event::Boot, Goal::Up, now),
            Command::Start | Command::Retry => (Event::Start, Goal::Up, now),
            Command::Restart | Command::Refresh => {
                (Event::Replace(self.lifecycle.newest_plan().clone()), Goal::Settled, now)
            }
            Command::Amend(spec) => (Event::Amend(Self::plan(spec)), Goal::Up, now),
            Command::AwaitSettled => return self.waiters.push((Goal::Settled, reply)),
            Command::IdleIfUnused => {
                if self.runners.values().all(|runner| runner.last_busy(now).is_none()) {
                    self.apply(Event::IdleTimeout, now);
                }
                return drop(reply.send(Ok(())));
            }
        };
        if goal == Goal::Down {
            self.fail_starts("was stopped before it was ready");
            self.has_been_ready = false;
        }
        self.error = None;
        self.last_wanted = now;
        self.apply(event, since);
        self.waiters.retain(|(_, reply)| !reply.is_closed());
        self.waiters.push((goal, reply));
    }

    /// When a lazy service is to be stopped, unless a call comes first.
    fn idle_deadline(&self, now: Instant) -> Option<Instant> {
        let timeout = S::supervision(&self.lifecycle.plan().spec)?.idle_timeout?;
        let busy = self.runners.values().filter_map(|runner| runner.last_busy(now));
        self.lifecycle.may_idle().then(|| busy.fold(self.last_wanted, Instant::max) + timeout)
    }

    fn on_report(&mut self, id: InstanceId, report: Report<S>, now: Instant) {
        let module = self.shared.name.as_str();
        let Some(runner) = self.runners.get_mut(&id) else { return };
        match report {
            Report::Unblocked => (runner.blocked, runner.launched) = (None, now),
            Report::Spawned(pid, tree) => (runner.pid, runner.tree) = (Some(pid), Some(tree)),
            Report::Gone => {
                let last_busy = self.runners.remove(&id).and_then(|runner| runner.last_busy(now));
                self.last_wanted = last_busy.into_iter().fold(self.last_wanted, Instant::max);
                self.apply(Event::Gone(id), now);
            }
            _ if runner.is_stopping() => {}
            Report::BlockedByDependency(why) => {
                tracing::warn!(module, "{why}");
                runner.blocked = Some(why);
            }
            Report::Ready(instance) => {
                let millis = (now - runner.launched).as_millis();
                if self.lifecycle.plan().policy.one_off {
                    tracing::info!(module, "completed in {millis}ms");
                    let reason = describe_exit(ExitStatus::default());
                    self.last_exit = Some(LastExit { at: jiff::Timestamp::now(), reason });
                    runner.pid = None;
                } else {
                    let pid = runner.pid.map(|pid| format!("pid {pid}"));
                    let place = pid.unwrap_or_else(|| S::address(&instance));
                    tracing::info!(module, "ready in {millis}ms ({place})");
                }
                runner.instance = Some(instance);
                if !std::mem::replace(&mut self.has_been_ready, true) {
                    self.last_wanted = now;
                }
                self.apply(Event::Ready(id), now);
                self.error.take_if(|_| self.lifecycle.is_up());
            }
            Report::Lost { loss, why, last_output } => {
                tracing::warn!(module, "{why}");
                self.error = Some(format!("{why}{last_output}"));
                if runner.pid.is_some() {
                    self.last_exit = Some(LastExit { at: jiff::Timestamp::now(), reason: why });
                }
                self.apply(Event::Lost { id, loss, jitter: rand::random() }, now);
                self.error.take_if(|_| loss == Loss::Finished && !self.lifecycle.is_wanted());
            }
        }
    }

    /// Any drain that the event causes is timed from `since`.
    fn apply(&mut self, event: Event<Arc<S::Spec>>, since: Instant) {
        let before = self.lifecycle.state();
        let actions = self.lifecycle.handle(event, Instant::now());
        // Publish first: an instance may count its calls only once no new call can find it.
        self.publish();
        actions.into_iter().for_each(|action| self.perform(action, since));
        let module = &self.shared.name;
        match self.lifecycle.state() {
            state if state == before => {}
            State::Stopped => tracing::info!(module, "stopped"),
            State::Failed => tracing::error!(module, "stays down, as its `restart` says"),
            State::Starting
            | State::Ready
            | State::Backoff
            | State::Idle
            | State::Stopping
            | State::Completed => {}
        }
    }

    fn perform(&mut self, action: Action<Arc<S::Spec>>, since: Instant) {
        let (module, spec) = (&self.shared.name, &self.lifecycle.plan().spec);
        match action {
            Action::Launch(id, plan) => self.launch(id, plan.spec),
            Action::Retire(id) => self.stop(id, since + S::timeouts(spec).call),
            Action::Stop(id) => self.stop(id, since + S::timeouts(spec).drain),
            Action::FailStart => {
                let mut why = self.error.clone().unwrap_or_default();
                if self.lifecycle.is_up() && S::supervision(spec).is_some() {
                    why += &format!(
                        "\nThe old copy serves on. If this {} cannot run twice (a fixed port, a \
                         locked file), set `overlap: false`.",
                        S::NOUN
                    );
                }
                self.fail_starts(&why);
            }
            Action::Pause(pause) if pause.is_zero() => tracing::info!(module, "restarting"),
            Action::Pause(pause) => {
                tracing::info!(module, "restarting in {}", display_duration(pause))
            }
        }
    }

    fn launch(&mut self, id: InstanceId, spec: Arc<S::Spec>) {
        let (drain_deadline, receiver) = watch::channel(None);
        let runner = Runner::new(id, Arc::clone(&self.shared), spec);
        let handle = RunnerHandle {
            launched: Instant::now(),
            blocked: None,
            pid: None,
            tree: None,
            instance: None,
            drain_deadline,
            _task: AbortOnDropHandle::new(tokio::spawn(runner.run(receiver))),
        };
        self.runners.insert(id, handle);
    }

    /// A second stop can bring the deadline forward, but cannot postpone it.
    fn stop(&self, id: InstanceId, deadline: Instant) {
        let Some(runner) = self.runners.get(&id) else { return };
        let earliest = runner.drain_deadline.borrow().unwrap_or(deadline).min(deadline);
        runner.drain_deadline.send_replace(Some(earliest));
    }

    fn fail_starts(&mut self, why: &str) {
        for (_, reply) in self.waiters.extract_if(.., |(goal, _)| *goal != Goal::Down) {
            let _ = reply.send(Err(self.shared.error(why)));
        }
    }

    fn answer_waiters(&mut self) {
        let (state, blocked) = (self.lifecycle.state(), self.blocked());
        for (goal, reply) in std::mem::take(&mut self.waiters) {
            let failure = match goal {
                Goal::Down if state == State::Stopped => None,
                Goal::Down if state != State::Stopping => {
                    Some("was started again before it had stopped")
                }
                // Either the command left the service idle or stopped, or its policy gave up.
                Goal::Up | Goal::Settled if !self.lifecycle.is_wanted() => self.error.as_deref(),
                Goal::Up if self.lifecycle.is_up() => None,
                Goal::Settled if self.lifecycle.is_settled() => None,
                Goal::Up | Goal::Settled if blocked.is_some() => blocked.as_deref(),
                Goal::Up | Goal::Settled | Goal::Down => {
                    self.waiters.push((goal, reply));
                    continue;
                }
            };
            let _ = reply.send(failure.map_or(Ok(()), |why| Err(self.shared.error(why))));
        }
    }

    fn blocked(&self) -> Option<String> {
        let mut wanted = self.runners.values().filter(|runner| !runner.is_stopping());
        wanted.find_map(|runner| runner.blocked.clone())
    }

    fn publish(&self) {
        let instance = |id| self.runners.get(&id)?.instance.clone();
        let serving: Vec<_> = self.lifecycle.serving().filter_map(instance).collect();
        let description = serving.last().map(|instance| S::describe(instance));
        self.shared.view.send_modify(|view| {
            *view = View {
                spec: Arc::clone(&self.lifecycle.plan().spec),
                state: self.lifecycle.state(),
                description: description.or(view.description.take()),
                serving,
                pids: self.runners.values().filter_map(|runner| runner.pid).collect(),
                restarts: self.lifecycle.restarts(),
                error: self.blocked().or_else(|| self.error.clone()),
                last_exit: self.last_exit.clone(),
                on_demand: self.lifecycle.is_on_demand(),
                has_been_ready: self.has_been_ready,
            };
        });
    }
}

impl<S: Service> RunnerHandle<S> {
    fn is_stopping(&self) -> bool {
        self.drain_deadline.borrow().is_some()
    }

    fn last_busy(&self, now: Instant) -> Option<Instant> {
        S::traffic(self.instance.as_ref()?).last_busy(now)
    }
}
