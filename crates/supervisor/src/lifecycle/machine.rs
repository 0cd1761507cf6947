//! The lifecycle's state machine.
//!
//! An event only records a fact, such as what the operator wants or what became of an instance.
//! One step then compares the actual state with the wanted state and closes the gap. So every
//! order of events is handled by the same few rules, and no order can leave a service stuck.

use lf_api::status::State;
use lf_config::Restart;
use tokio::time::Instant;

use super::backoff::Losses;
use super::events::{Action, Event, InstanceId, Loss, Plan};

/// The instances of one plan. They take over from the previous generation all at once.
#[derive(Debug)]
struct Generation<T> {
    number: u64,
    plan: Plan<T>,
}

#[derive(Debug)]
struct Instance {
    id: InstanceId,
    generation: u64,
    phase: Phase,
}

impl Instance {
    fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Ready(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Starting,
    /// Ready since this time.
    Ready(Instant),
    /// Being stopped, and allowed to run beside its successor meanwhile.
    Retiring,
    /// Being stopped. Nothing is launched until the instance has gone.
    Stopping,
}

/// The wanted state of the service.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Want {
    Up,
    OnDemand,
    Down,
    /// Down, because the restart policy forbade a restart after a failure.
    GivenUp,
}

#[derive(Debug)]
pub struct Lifecycle<T> {
    want: Want,
    /// The generation that takes calls.
    current: Generation<T>,
    /// The generation that is being tried in place of `current`.
    candidate: Option<Generation<T>>,
    instances: Vec<Instance>,
    /// See [`Event::Exclusive`].
    is_exclusive: bool,
    losses: Losses,
    restarts: u64,
    last_number: u64,
    /// What the event being handled has called for so far.
    actions: Vec<Action<T>>,
}

impl<T: Clone> Lifecycle<T> {
    /// The service begins stopped.
    pub fn new(plan: Plan<T>) -> Self {
        Self {
            want: Want::Down,
            current: Generation { number: 0, plan },
            candidate: None,
            instances: Vec::new(),
            is_exclusive: false,
            losses: Losses::default(),
            actions: Vec::new(),
            restarts: 0,
            last_number: 0,
        }
    }

    pub fn handle(&mut self, event: Event<T>, now: Instant) -> Vec<Action<T>> {
        match event {
            Event::Boot => self.want_as_planned(),
            Event::Start => self.want_up(),
            Event::Stop => {
                self.want_down(Want::Down);
                // This includes retiring instances, whose drain becomes shorter.
                self.actions = self.instances.iter().map(|each| Action::Stop(each.id)).collect();
            }
            Event::IdleTimeout if self.may_idle() => self.want_down(Want::OnDemand),
            Event::Amend(plan) => self.amend(plan),
            Event::Replace(plan) => self.want_replaced(plan),
            Event::Exclusive(is_exclusive) => self.is_exclusive = is_exclusive,
            Event::Ready(id) => self.note_ready(id, now),
            Event::Lost { id, loss, jitter } => self.note_loss(id, loss, jitter, now),
            Event::Gone(id) => self.instances.retain(|instance| instance.id != id),
            Event::IdleTimeout | Event::Tick => {}
        }
        self.losses.paused_until.take_if(|until| *until <= now);
        let is_complete = self.candidate.as_ref().is_some_and(|next| self.is_complete(next));
        if let Some(candidate) = self.candidate.take_if(|_| is_complete) {
            self.adopt(candidate);
        }
        self.give_up_if_none_left();
        self.stop_surplus();
        self.launch_missing();
        std::mem::take(&mut self.actions)
    }

    pub fn state(&self) -> State {
        match self.want {
            Want::Up if self.serving().next().is_some() => match self.plan().policy.one_off {
                true => State::Completed,
                false => State::Ready,
            },
            Want::Up if self.deadline().is_some() && self.candidate.is_none() => State::Backoff,
            Want::Up => State::Starting,
            Want::GivenUp => State::Failed,
            Want::OnDemand | Want::Down if !self.instances.is_empty() => State::Stopping,
            Want::OnDemand => State::Idle,
            Want::Down => State::Stopped,
        }
    }

    pub fn plan(&self) -> &Plan<T> {
        &self.current.plan
    }

    pub fn newest_plan(&self) -> &Plan<T> {
        &self.candidate.as_ref().unwrap_or(&self.current).plan
    }

    pub fn is_wanted(&self) -> bool {
        self.want == Want::Up
    }

    /// Whether the service has been stopped, or is lazy and has no calls. A failed one is not off.
    pub fn is_off(&self) -> bool {
        matches!(self.want, Want::Down | Want::OnDemand)
    }

    /// Whether a call should start the service.
    pub fn is_on_demand(&self) -> bool {
        self.want == Want::OnDemand
    }

    /// Whether the service is lazy and runs, and no call can be waiting for a start.
    pub fn may_idle(&self) -> bool {
        let is_starting = self.candidate.is_some()
            || self.instances.iter().any(|instance| instance.phase == Phase::Starting);
        self.is_wanted() && self.current.plan.policy.lazy && !is_starting
    }

    /// The instances that take calls.
    pub fn serving(&self) -> impl Iterator<Item = InstanceId> {
        self.ready(&self.current)
    }

    /// Whether every instance of the plan last asked for takes calls.
    pub fn is_up(&self) -> bool {
        self.is_wanted() && self.candidate.is_none() && self.is_complete(&self.current)
    }

    /// Whether the service is up, and every instance that it no longer needs has gone.
    pub fn is_settled(&self) -> bool {
        self.is_up() && self.instances.iter().all(Instance::is_live)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.losses.paused_until
    }

    pub fn restarts(&self) -> u64 {
        self.restarts
    }

    fn want_as_planned(&mut self) {
        if self.current.plan.policy.lazy && !self.is_wanted() {
            self.want = Want::OnDemand;
        } else {
            self.want_up();
        }
    }

    fn want_up(&mut self) {
        self.want = Want::Up;
        self.losses.paused_until = None;
        self.losses.permanent.clear();
    }

    fn want_down(&mut self, want: Want) {
        self.want = want;
        // There is no old state left to protect, so the next start uses the newest plan.
        if let Some(candidate) = self.candidate.take() {
            self.current = candidate;
        }
        self.losses = Losses::default();
    }

    fn amend(&mut self, plan: Plan<T>) {
        if self.is_wanted() {
            return self.want_replaced(plan);
        }
        self.current = Generation { number: self.next_number(), plan };
        if self.want != Want::Down {
            self.want_as_planned();
        }
    }

    fn want_replaced(&mut self, plan: Plan<T>) {
        // A one-off's earlier run is nothing to fall back on, since that would run it again.
        let is_one_off = plan.policy.one_off || self.plan().policy.one_off;
        let generation = Generation { number: self.next_number(), plan };
        self.candidate.take_if(|_| is_one_off);
        if !is_one_off && (self.candidate.is_some() || self.serving().next().is_some()) {
            self.candidate = Some(generation);
        } else {
            self.adopt(generation);
        }
        self.want_up();
    }

    fn note_ready(&mut self, id: InstanceId, now: Instant) {
        let found = self.instances.iter_mut().find(|instance| instance.id == id);
        if let Some(Instance { phase: phase @ Phase::Starting, .. }) = found {
            *phase = Phase::Ready(now);
        }
    }

    fn note_loss(&mut self, id: InstanceId, loss: Loss, jitter: f64, now: Instant) {
        let overlaps = self.overlaps();
        let found = self.instances.iter_mut().find(|instance| instance.id == id);
        let Some(instance) = found else { return };
        let uptime = match instance.phase {
            Phase::Starting => None,
            Phase::Ready(since) => Some(now - since),
            Phase::Retiring | Phase::Stopping => return,
        };
        instance.phase =
            if loss == Loss::Unhealthy && overlaps { Phase::Retiring } else { Phase::Stopping };
        self.actions.push(Action::Stop(id));

        if self.candidate.take_if(|candidate| candidate.number == instance.generation).is_some() {
            return self.actions.push(Action::FailStart);
        }
        let restart = self.current.plan.policy.restart;
        if restart == Restart::Always || (restart == Restart::OnFailure && loss != Loss::Finished) {
            let pause = self.losses.next_pause(uptime, jitter);
            self.losses.paused_until = self.losses.paused_until.max(Some(now + pause));
            self.losses.pending_restarts += 1;
            self.actions.push(Action::Pause(pause));
        } else {
            self.losses.permanent.push(loss);
        }
        if uptime.is_none() && self.candidate.is_none() {
            self.actions.push(Action::FailStart);
        }
    }

    fn adopt(&mut self, generation: Generation<T>) {
        self.current = generation;
        self.restarts += u64::from(self.is_wanted());
        self.losses = Losses::default();
    }

    fn give_up_if_none_left(&mut self) {
        if self.is_wanted() && self.candidate.is_none() && self.wanted_count(&self.current) == 0 {
            let has_failed = self.losses.permanent.iter().any(|&loss| loss != Loss::Finished);
            let finished = if self.current.plan.policy.lazy { Want::OnDemand } else { Want::Down };
            self.want_down(if has_failed { Want::GivenUp } else { finished });
        }
    }

    fn stop_surplus(&mut self) {
        let needed: Vec<_> = self.needed().map(|generation| generation.number).collect();
        let may_linger = self.is_wanted() && self.overlaps();
        let newest = self.candidate.as_ref().unwrap_or(&self.current).number;
        let (current, is_wanted) = (self.current.number, self.is_wanted());
        for instance in &mut self.instances {
            // An instance of a superseded candidate has had no calls, so it is not retired.
            let replaced =
                is_wanted && instance.generation <= current && instance.generation < newest;
            match instance.phase {
                Phase::Starting | Phase::Ready(_) if needed.contains(&instance.generation) => {}
                Phase::Ready(_) if replaced => {
                    instance.phase = if may_linger { Phase::Retiring } else { Phase::Stopping };
                    self.actions.push(Action::Retire(instance.id));
                }
                Phase::Retiring if !may_linger => instance.phase = Phase::Stopping,
                Phase::Starting | Phase::Ready(_) => {
                    instance.phase = Phase::Stopping;
                    self.actions.push(Action::Stop(instance.id));
                }
                Phase::Retiring | Phase::Stopping => {}
            }
        }
    }

    fn launch_missing(&mut self) {
        if self.instances.iter().any(|instance| instance.phase == Phase::Stopping) {
            return;
        }
        let paused = self.losses.paused_until.map(|_| self.current.number);
        let mut missing = Vec::new();
        for generation in self.needed().filter(|generation| Some(generation.number) != paused) {
            let live = self.instances_of(generation).filter(|instance| instance.is_live()).count();
            let count = self.wanted_count(generation).saturating_sub(live);
            missing.extend(vec![(generation.number, generation.plan.clone()); count]);
        }
        for (generation, plan) in missing {
            if generation == self.current.number && self.losses.pending_restarts > 0 {
                self.losses.pending_restarts -= 1;
                self.restarts += 1;
            }
            let id = InstanceId(self.next_number());
            self.instances.push(Instance { id, generation, phase: Phase::Starting });
            self.actions.push(Action::Launch(id, plan));
        }
    }

    /// The generations that should have instances now.
    fn needed(&self) -> impl Iterator<Item = &Generation<T>> {
        let current = (self.candidate.is_none() || self.overlaps()).then_some(&self.current);
        current.into_iter().chain(&self.candidate).filter(|_| self.is_wanted())
    }

    fn overlaps(&self) -> bool {
        !self.is_exclusive && self.plan().policy.overlap && self.newest_plan().policy.overlap
    }

    fn is_complete(&self, generation: &Generation<T>) -> bool {
        self.ready(generation).count() == self.wanted_count(generation)
    }

    /// How many instances `generation` should have, if it is needed.
    fn wanted_count(&self, generation: &Generation<T>) -> usize {
        let is_current = generation.number == self.current.number;
        let lost = if is_current { self.losses.permanent.len() } else { 0 };
        generation.plan.policy.replicas.saturating_sub(lost)
    }

    fn ready(&self, generation: &Generation<T>) -> impl Iterator<Item = InstanceId> {
        let is_ready = |instance: &&Instance| matches!(instance.phase, Phase::Ready(_));
        self.instances_of(generation).filter(is_ready).map(|instance| instance.id)
    }

    fn instances_of(&self, generation: &Generation<T>) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| instance.generation == generation.number)
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}
