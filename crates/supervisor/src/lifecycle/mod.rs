//! Which copies of a module should exist: a pure function of state, event and time.
//!
//! Each event only records a fact, such as what the operator wants or what became of a copy.
//! One step then compares what is with what should be and closes the gap. So every order of
//! events is handled by the same few rules, and none can leave a module stuck.

mod backoff;
mod terms;
#[cfg(test)]
mod tests;

use backoff::Backoff;
use lf_api::status::State;
use lf_config::Restart;
pub use terms::{Action, CopyId, Event, Loss, Plan, Policy};
use tokio::time::Instant;

/// Copies that are made from one plan, and that take over from the last generation all at once.
#[derive(Debug)]
struct Generation<P> {
    number: u64,
    plan: P,
}

#[derive(Debug)]
struct Copy {
    id: CopyId,
    generation: u64,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Starting,
    Ready {
        since: Instant,
    },
    /// Leaving, and allowed to do so beside its successor.
    Retiring,
    /// Leaving. Nothing is launched until it has gone.
    Stopping,
}

/// What should be, as opposed to what is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Want {
    Up,
    OnDemand,
    Down,
    /// Down, because the restart policy did not make good a failure.
    GivenUp,
}

#[derive(Debug)]
pub struct Lifecycle<P> {
    want: Want,
    /// The generation that takes calls.
    current: Generation<P>,
    /// The generation that is being tried in its place.
    candidate: Option<Generation<P>>,
    copies: Vec<Copy>,
    backoff: Backoff,
    paused_until: Option<Instant>,
    /// Lost copies that no launch has yet made good.
    owed: usize,
    /// Lost copies that the restart policy does not make good.
    forfeits: Vec<Loss>,
    restarts: u64,
    last_number: u64,
}

impl<P: Plan> Lifecycle<P> {
    /// A stopped module.
    pub fn new(plan: P) -> Self {
        Self {
            want: Want::Down,
            current: Generation { number: 0, plan },
            candidate: None,
            copies: Vec::new(),
            backoff: Backoff::default(),
            paused_until: None,
            owed: 0,
            forfeits: Vec::new(),
            restarts: 0,
            last_number: 0,
        }
    }

    pub fn handle(&mut self, event: Event<P>, now: Instant) -> Vec<Action<P>> {
        let mut actions = Vec::new();
        match event {
            Event::Boot => self.want_as_planned(),
            Event::Start => self.want_up(),
            Event::Stop => {
                self.want_down(Want::Down);
                // Also those that are leaving already, which now have less time.
                actions.extend(self.copies.iter().map(|copy| Action::Stop(copy.id)));
            }
            Event::Rest if self.may_rest() => self.want_down(Want::OnDemand),
            Event::Amend(plan) => self.amend(plan),
            Event::Replace(plan) => self.want_replaced(plan),
            Event::Ready(copy) => self.note_ready(copy, now),
            Event::Lost { copy, loss, jitter } => {
                self.note_loss(copy, loss, jitter, now, &mut actions)
            }
            Event::Gone(copy) => self.copies.retain(|it| it.id != copy),
            Event::Rest | Event::Tick => {}
        }
        self.paused_until.take_if(|until| *until <= now);
        self.promote_candidate();
        self.give_up_if_spent();
        self.dismiss_surplus(&mut actions);
        self.launch_missing(&mut actions);
        actions
    }

    pub fn state(&self) -> State {
        match self.want {
            Want::Up if self.serving().next().is_some() => State::Ready,
            Want::Up if self.paused_until.is_some() && self.candidate.is_none() => State::Backoff,
            Want::Up => State::Starting,
            Want::GivenUp => State::Failed,
            Want::OnDemand | Want::Down if !self.copies.is_empty() => State::Stopping,
            Want::OnDemand => State::Idle,
            Want::Down => State::Stopped,
        }
    }

    pub fn plan(&self) -> &P {
        &self.current.plan
    }

    pub fn newest_plan(&self) -> &P {
        &self.candidate.as_ref().unwrap_or(&self.current).plan
    }

    pub fn is_wanted(&self) -> bool {
        self.want == Want::Up
    }

    /// Whether a call should start it.
    pub fn is_on_demand(&self) -> bool {
        self.want == Want::OnDemand
    }

    /// Whether it is lazy and runs, with no start under way that a call may be waiting for.
    pub fn may_rest(&self) -> bool {
        let is_starting =
            self.candidate.is_some() || self.copies.iter().any(|it| it.phase == Phase::Starting);
        self.is_wanted() && self.current.plan.policy().lazy && !is_starting
    }

    /// The copies that take calls.
    pub fn serving(&self) -> impl Iterator<Item = CopyId> {
        self.ready(&self.current)
    }

    /// Whether every copy of the plan last asked for takes calls.
    pub fn is_up(&self) -> bool {
        self.is_wanted() && self.candidate.is_none() && self.is_complete(&self.current)
    }

    /// Whether the module is up, and every copy that it no longer needs has gone.
    pub fn is_settled(&self) -> bool {
        self.is_up() && self.copies.iter().all(Copy::is_live)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.paused_until
    }

    pub fn restarts(&self) -> u64 {
        self.restarts
    }

    fn want_as_planned(&mut self) {
        if self.current.plan.policy().lazy && !self.is_wanted() {
            self.want = Want::OnDemand;
        } else {
            self.want_up();
        }
    }

    fn want_up(&mut self) {
        self.want = Want::Up;
        self.paused_until = None;
        self.forfeits.clear();
    }

    fn want_down(&mut self, want: Want) {
        self.want = want;
        // There is no old state left to protect, so the next start uses the newest plan.
        if let Some(candidate) = self.candidate.take() {
            self.current = candidate;
        }
        self.forget_losses();
    }

    fn amend(&mut self, plan: P) {
        if self.is_wanted() {
            return self.want_replaced(plan);
        }
        self.current = Generation { number: self.next_number(), plan };
        if self.want != Want::Down {
            self.want_as_planned();
        }
    }

    fn want_replaced(&mut self, plan: P) {
        let generation = Generation { number: self.next_number(), plan };
        if self.candidate.is_some() || self.serving().next().is_some() {
            self.candidate = Some(generation);
        } else {
            self.adopt(generation);
        }
        self.want_up();
    }

    fn note_ready(&mut self, id: CopyId, now: Instant) {
        let mut starting = self.copies.iter_mut().filter(|copy| copy.phase == Phase::Starting);
        if let Some(copy) = starting.find(|copy| copy.id == id) {
            copy.phase = Phase::Ready { since: now };
        }
    }

    fn note_loss(
        &mut self,
        id: CopyId,
        loss: Loss,
        jitter: f64,
        now: Instant,
        actions: &mut Vec<Action<P>>,
    ) {
        let overlaps = self.overlaps();
        let Some(copy) = self.copies.iter_mut().find(|copy| copy.id == id) else { return };
        let uptime = match copy.phase {
            Phase::Starting => None,
            Phase::Ready { since } => Some(now - since),
            Phase::Retiring | Phase::Stopping => return,
        };
        copy.phase =
            if loss == Loss::Unfit && overlaps { Phase::Retiring } else { Phase::Stopping };
        actions.push(Action::Stop(id));

        if self.candidate.take_if(|candidate| candidate.number == copy.generation).is_some() {
            return actions.push(Action::Refuse);
        }
        match (self.current.plan.policy().restart, loss) {
            (Restart::Never, _) | (Restart::OnFailure, Loss::Finished) => self.forfeits.push(loss),
            (Restart::Always, _) | (Restart::OnFailure, Loss::Died | Loss::Unfit) => {
                let pause = self.backoff.after_loss(uptime, jitter);
                self.paused_until = self.paused_until.max(Some(now + pause));
                self.owed += 1;
                actions.push(Action::Pause(pause));
            }
        }
        if uptime.is_none() && self.candidate.is_none() {
            actions.push(Action::Refuse);
        }
    }

    fn promote_candidate(&mut self) {
        let complete = self.candidate.as_ref().is_some_and(|candidate| self.is_complete(candidate));
        if let Some(candidate) = self.candidate.take_if(|_| complete) {
            self.adopt(candidate);
        }
    }

    fn adopt(&mut self, generation: Generation<P>) {
        self.current = generation;
        self.restarts += u64::from(self.is_wanted());
        self.forget_losses();
    }

    fn forget_losses(&mut self) {
        (self.backoff, self.paused_until, self.owed, self.forfeits) = Default::default();
    }

    fn give_up_if_spent(&mut self) {
        if self.is_wanted() && self.candidate.is_none() && self.quota(&self.current) == 0 {
            self.want_down(
                match (
                    self.forfeits.iter().all(|&loss| loss == Loss::Finished),
                    self.current.plan.policy().lazy,
                ) {
                    (false, _) => Want::GivenUp,
                    (true, true) => Want::OnDemand,
                    (true, false) => Want::Down,
                },
            );
        }
    }

    fn dismiss_surplus(&mut self, actions: &mut Vec<Action<P>>) {
        let needed: Vec<_> = self.needed().map(|generation| generation.number).collect();
        let may_linger = self.is_wanted() && self.overlaps();
        let newest = self.candidate.as_ref().unwrap_or(&self.current).number;
        let (current, is_wanted) = (self.current.number, self.is_wanted());
        for copy in &mut self.copies {
            // A candidate's copy that a newer one has overtaken has had no calls.
            let replaced = is_wanted && copy.generation <= current && copy.generation < newest;
            match copy.phase {
                Phase::Starting | Phase::Ready { .. } if needed.contains(&copy.generation) => {}
                Phase::Ready { .. } if replaced => {
                    copy.phase = if may_linger { Phase::Retiring } else { Phase::Stopping };
                    actions.push(Action::Retire(copy.id));
                }
                Phase::Retiring if may_linger => {}
                Phase::Retiring => copy.phase = Phase::Stopping,
                Phase::Starting | Phase::Ready { .. } => {
                    copy.phase = Phase::Stopping;
                    actions.push(Action::Stop(copy.id));
                }
                Phase::Stopping => {}
            }
        }
    }

    fn launch_missing(&mut self, actions: &mut Vec<Action<P>>) {
        if self.copies.iter().any(|copy| copy.phase == Phase::Stopping) {
            return;
        }
        let paused = self.paused_until.map(|_| self.current.number);
        let missing: Vec<_> = (self
            .needed()
            .filter(|generation| Some(generation.number) != paused))
        .flat_map(|generation| {
            let live = self.copies_of(generation).filter(|copy| copy.is_live()).count();
            (live..self.quota(generation)).map(|_| (generation.number, generation.plan.clone()))
        })
        .collect();
        for (generation, plan) in missing {
            if generation == self.current.number && self.owed > 0 {
                self.owed -= 1;
                self.restarts += 1;
            }
            let id = CopyId(self.next_number());
            self.copies.push(Copy { id, generation, phase: Phase::Starting });
            actions.push(Action::Launch(id, plan));
        }
    }

    /// The generations that should have copies now.
    fn needed(&self) -> impl Iterator<Item = &Generation<P>> {
        let current = (self.candidate.is_none() || self.overlaps()).then_some(&self.current);
        current.into_iter().chain(&self.candidate).filter(|_| self.is_wanted())
    }

    fn overlaps(&self) -> bool {
        self.candidate.iter().chain([&self.current]).all(|it| it.plan.policy().overlap)
    }

    fn is_complete(&self, generation: &Generation<P>) -> bool {
        self.ready(generation).count() == self.quota(generation)
    }

    /// How many copies `generation` should have, if it is needed.
    fn quota(&self, generation: &Generation<P>) -> usize {
        let forfeited =
            if generation.number == self.current.number { self.forfeits.len() } else { 0 };
        generation.plan.policy().replicas.saturating_sub(forfeited)
    }

    fn ready(&self, generation: &Generation<P>) -> impl Iterator<Item = CopyId> {
        let is_ready = |copy: &&Copy| matches!(copy.phase, Phase::Ready { .. });
        self.copies_of(generation).filter(is_ready).map(|copy| copy.id)
    }

    fn copies_of(&self, generation: &Generation<P>) -> impl Iterator<Item = &Copy> {
        self.copies.iter().filter(|copy| copy.generation == generation.number)
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

impl Copy {
    fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Ready { .. })
    }
}
