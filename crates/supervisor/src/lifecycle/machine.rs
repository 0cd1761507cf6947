//! The lifecycle's state machine.
//!
//! An event only records a fact, such as what the operator wants or what became of an instance.
//! One step then compares the actual state with the wanted state and closes the gap. So every
//! order of events is handled by the same few rules, and no order can leave a service stuck.

use lf_api::status::State;
use lf_config::Restart;
use tokio::time::Instant;

use super::backoff::RestartBackoff;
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Starting,
    Ready {
        since: Instant,
    },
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
    backoff: RestartBackoff,
    paused_until: Option<Instant>,
    /// Lost instances whose replacements have not been launched yet.
    pending_restarts: usize,
    /// Lost instances that the restart policy does not replace.
    permanent_losses: Vec<Loss>,
    restarts: u64,
    last_number: u64,
}

impl<T: Clone> Lifecycle<T> {
    /// The service begins stopped.
    pub fn new(plan: Plan<T>) -> Self {
        Self {
            want: Want::Down,
            current: Generation { number: 0, plan },
            candidate: None,
            instances: Vec::new(),
            backoff: RestartBackoff::default(),
            paused_until: None,
            pending_restarts: 0,
            permanent_losses: Vec::new(),
            restarts: 0,
            last_number: 0,
        }
    }

    pub fn handle(&mut self, event: Event<T>, now: Instant) -> Vec<Action<T>> {
        let mut actions = Vec::new();
        match event {
            Event::Boot => self.want_as_planned(),
            Event::Start => self.want_up(),
            Event::Stop => {
                self.want_down(Want::Down);
                // This includes retiring instances, whose drain becomes shorter.
                actions.extend(self.instances.iter().map(|instance| Action::Stop(instance.id)));
            }
            Event::IdleTimeout if self.may_idle() => self.want_down(Want::OnDemand),
            Event::Amend(plan) => self.amend(plan),
            Event::Replace(plan) => self.want_replaced(plan),
            Event::Ready(id) => self.note_ready(id, now),
            Event::Lost { id, loss, jitter } => self.note_loss(id, loss, jitter, now, &mut actions),
            Event::Gone(id) => self.instances.retain(|instance| instance.id != id),
            Event::IdleTimeout | Event::Tick => {}
        }
        self.paused_until.take_if(|until| *until <= now);
        self.promote_candidate();
        self.give_up_if_none_left();
        self.stop_surplus(&mut actions);
        self.launch_missing(&mut actions);
        actions
    }

    pub fn state(&self) -> State {
        match self.want {
            Want::Up if self.serving().next().is_some() => State::Ready,
            Want::Up if self.paused_until.is_some() && self.candidate.is_none() => State::Backoff,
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
        self.paused_until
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
        self.paused_until = None;
        self.permanent_losses.clear();
    }

    fn want_down(&mut self, want: Want) {
        self.want = want;
        // There is no old state left to protect, so the next start uses the newest plan.
        if let Some(candidate) = self.candidate.take() {
            self.current = candidate;
        }
        self.forget_losses();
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
        let generation = Generation { number: self.next_number(), plan };
        if self.candidate.is_some() || self.serving().next().is_some() {
            self.candidate = Some(generation);
        } else {
            self.adopt(generation);
        }
        self.want_up();
    }

    fn note_ready(&mut self, id: InstanceId, now: Instant) {
        let mut starting =
            self.instances.iter_mut().filter(|instance| instance.phase == Phase::Starting);
        if let Some(instance) = starting.find(|instance| instance.id == id) {
            instance.phase = Phase::Ready { since: now };
        }
    }

    fn note_loss(
        &mut self,
        id: InstanceId,
        loss: Loss,
        jitter: f64,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let overlaps = self.overlaps();
        let Some(instance) = self.instances.iter_mut().find(|instance| instance.id == id) else {
            return;
        };
        let uptime = match instance.phase {
            Phase::Starting => None,
            Phase::Ready { since } => Some(now - since),
            Phase::Retiring | Phase::Stopping => return,
        };
        instance.phase =
            if loss == Loss::Unhealthy && overlaps { Phase::Retiring } else { Phase::Stopping };
        actions.push(Action::Stop(id));

        if self.candidate.take_if(|candidate| candidate.number == instance.generation).is_some() {
            return actions.push(Action::FailStart);
        }
        match (self.current.plan.policy.restart, loss) {
            (Restart::Never, _) | (Restart::OnFailure, Loss::Finished) => {
                self.permanent_losses.push(loss)
            }
            (Restart::Always, _) | (Restart::OnFailure, Loss::Died | Loss::Unhealthy) => {
                let pause = self.backoff.after_loss(uptime, jitter);
                self.paused_until = self.paused_until.max(Some(now + pause));
                self.pending_restarts += 1;
                actions.push(Action::Pause(pause));
            }
        }
        if uptime.is_none() && self.candidate.is_none() {
            actions.push(Action::FailStart);
        }
    }

    fn promote_candidate(&mut self) {
        let complete = self.candidate.as_ref().is_some_and(|candidate| self.is_complete(candidate));
        if let Some(candidate) = self.candidate.take_if(|_| complete) {
            self.adopt(candidate);
        }
    }

    fn adopt(&mut self, generation: Generation<T>) {
        self.current = generation;
        self.restarts += u64::from(self.is_wanted());
        self.forget_losses();
    }

    fn forget_losses(&mut self) {
        self.backoff = RestartBackoff::default();
        self.paused_until = None;
        self.pending_restarts = 0;
        self.permanent_losses.clear();
    }

    fn give_up_if_none_left(&mut self) {
        if self.is_wanted() && self.candidate.is_none() && self.wanted_count(&self.current) == 0 {
            let has_failed = self.permanent_losses.iter().any(|&loss| loss != Loss::Finished);
            let finished = if self.current.plan.policy.lazy { Want::OnDemand } else { Want::Down };
            self.want_down(if has_failed { Want::GivenUp } else { finished });
        }
    }

    fn stop_surplus(&mut self, actions: &mut Vec<Action<T>>) {
        let needed: Vec<_> = self.needed().map(|generation| generation.number).collect();
        let may_linger = self.is_wanted() && self.overlaps();
        let newest = self.candidate.as_ref().unwrap_or(&self.current).number;
        let (current, is_wanted) = (self.current.number, self.is_wanted());
        for instance in &mut self.instances {
            // An instance of a superseded candidate has had no calls, so it is not retired.
            let replaced =
                is_wanted && instance.generation <= current && instance.generation < newest;
            match instance.phase {
                Phase::Starting | Phase::Ready { .. } if needed.contains(&instance.generation) => {}
                Phase::Ready { .. } if replaced => {
                    instance.phase = if may_linger { Phase::Retiring } else { Phase::Stopping };
                    actions.push(Action::Retire(instance.id));
                }
                Phase::Retiring if may_linger => {}
                Phase::Retiring => instance.phase = Phase::Stopping,
                Phase::Starting | Phase::Ready { .. } => {
                    instance.phase = Phase::Stopping;
                    actions.push(Action::Stop(instance.id));
                }
                Phase::Stopping => {}
            }
        }
    }

    fn launch_missing(&mut self, actions: &mut Vec<Action<T>>) {
        if self.instances.iter().any(|instance| instance.phase == Phase::Stopping) {
            return;
        }
        let paused = self.paused_until.map(|_| self.current.number);
        let mut missing = Vec::new();
        for generation in self.needed().filter(|generation| Some(generation.number) != paused) {
            let live = self.instances_of(generation).filter(|instance| instance.is_live()).count();
            for _ in live..self.wanted_count(generation) {
                missing.push((generation.number, generation.plan.clone()));
            }
        }
        for (generation, plan) in missing {
            if generation == self.current.number && self.pending_restarts > 0 {
                self.pending_restarts -= 1;
                self.restarts += 1;
            }
            let id = InstanceId(self.next_number());
            self.instances.push(Instance { id, generation, phase: Phase::Starting });
            actions.push(Action::Launch(id, plan));
        }
    }

    /// The generations that should have instances now.
    fn needed(&self) -> impl Iterator<Item = &Generation<T>> {
        let current = (self.candidate.is_none() || self.overlaps()).then_some(&self.current);
        current.into_iter().chain(&self.candidate).filter(|_| self.is_wanted())
    }

    fn overlaps(&self) -> bool {
        self.candidate
            .iter()
            .chain([&self.current])
            .all(|generation| generation.plan.policy.overlap)
    }

    fn is_complete(&self, generation: &Generation<T>) -> bool {
        self.ready(generation).count() == self.wanted_count(generation)
    }

    /// How many instances `generation` should have, if it is needed.
    fn wanted_count(&self, generation: &Generation<T>) -> usize {
        let lost =
            if generation.number == self.current.number { self.permanent_losses.len() } else { 0 };
        generation.plan.policy.replicas.saturating_sub(lost)
    }

    fn ready(&self, generation: &Generation<T>) -> impl Iterator<Item = InstanceId> {
        let is_ready = |instance: &&Instance| matches!(instance.phase, Phase::Ready { .. });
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

impl Instance {
    fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Ready { .. })
    }
}
