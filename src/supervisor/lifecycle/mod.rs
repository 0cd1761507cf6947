//! Which copies of a module should exist: a pure function of state, event and time.
//!
//! Each event only records a fact, such as what the operator wants or what became of a copy.
//! One step then compares what is with what should be and closes the gap. So every order of
//! events is handled by the same few rules, and none can leave a module stuck.

mod backoff;
#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use backoff::Backoff;

/// What a module is doing.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// On its way up. Calls wait.
    Starting,
    /// Taking calls.
    Ready,
    /// It crashed or would not start, and will be started again after a pause.
    Backoff,
    /// Not running until a call needs it.
    Idle,
    /// Finishing its calls, and taking no more.
    Stopping,
    /// Not running until someone starts it.
    Stopped,
    /// It crashed, and its restart policy leaves it down.
    Failed,
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// The part of a module's configuration that its lifecycle depends on.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub replicas: usize,
    /// Whether a new copy may run beside the one that it replaces.
    pub overlap: bool,
}

/// A module's configuration, which the lifecycle hands back with each launch.
pub trait Plan: Clone {
    fn policy(&self) -> Policy;
}

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct CopyId(u64);

#[derive(Clone, Debug)]
pub enum Event<P> {
    /// Run the module, without waiting out a back-off.
    Start,
    Stop,
    /// Run the module on new copies made from this plan.
    Replace(P),
    Ready(CopyId),
    /// The copy does not serve and never will. `jitter` is random, in `0..1`.
    Lost {
        copy: CopyId,
        loss: Loss,
        jitter: f64,
    },
    /// Nothing of the copy is left.
    Gone(CopyId),
    /// [`Lifecycle::deadline`] has come.
    Tick,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Loss {
    /// It exited or never became ready, and what remains of it is being killed.
    Died,
    /// It runs, but is no use. It may still hold calls.
    Unfit,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action<P> {
    Launch(CopyId, P),
    /// Let the copy finish its calls at leisure, since another has taken its place, then stop it.
    Retire(CopyId),
    /// Stop the copy after the short drain. It may follow a `Retire`.
    Stop(CopyId),
    /// The start or replacement that was asked for has failed.
    Refuse,
    /// A lost copy will be made good after this pause.
    Pause(Duration),
}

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

#[derive(Debug)]
pub struct Lifecycle<P> {
    wanted: bool,
    /// The generation that takes calls.
    current: Generation<P>,
    /// The generation that is being tried in its place.
    candidate: Option<Generation<P>>,
    copies: Vec<Copy>,
    backoff: Backoff,
    paused_until: Option<Instant>,
    /// Lost copies that no launch has yet made good.
    owed: usize,
    restarts: u64,
    last_number: u64,
}

impl<P: Plan> Lifecycle<P> {
    /// A stopped module.
    pub fn new(plan: P) -> Self {
        Self {
            wanted: false,
            current: Generation { number: 0, plan },
            candidate: None,
            copies: Vec::new(),
            backoff: Backoff::default(),
            paused_until: None,
            owed: 0,
            restarts: 0,
            last_number: 0,
        }
    }

    pub fn handle(&mut self, event: Event<P>, now: Instant) -> Vec<Action<P>> {
        let mut actions = Vec::new();
        match event {
            Event::Start => self.want_up(),
            Event::Stop => self.want_down(),
            Event::Replace(plan) => self.want_replaced(plan),
            Event::Ready(copy) => self.note_ready(copy, now),
            Event::Lost { copy, loss, jitter } => {
                self.note_loss(copy, loss, jitter, now, &mut actions)
            }
            Event::Gone(copy) => self.copies.retain(|it| it.id != copy),
            Event::Tick => {}
        }
        self.paused_until.take_if(|until| *until <= now);
        self.promote_candidate();
        self.dismiss_surplus(&mut actions);
        self.launch_missing(&mut actions);
        actions
    }

    pub fn state(&self) -> State {
        match (self.wanted, self.serving().next(), self.paused_until) {
            (false, _, _) if self.copies.is_empty() => State::Stopped,
            (false, _, _) => State::Stopping,
            (true, Some(_), _) => State::Ready,
            (true, None, Some(_)) if self.candidate.is_none() => State::Backoff,
            (true, None, _) => State::Starting,
        }
    }

    pub fn plan(&self) -> &P {
        &self.current.plan
    }

    /// The copies that take calls.
    pub fn serving(&self) -> impl Iterator<Item = CopyId> {
        self.ready(&self.current)
    }

    /// Whether every copy of the plan last asked for takes calls.
    pub fn is_up(&self) -> bool {
        self.candidate.is_none() && self.is_complete(&self.current)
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

    fn want_up(&mut self) {
        self.wanted = true;
        self.paused_until = None;
    }

    fn want_down(&mut self) {
        self.wanted = false;
        // There is no old state left to protect, so the next start uses the newest plan.
        if let Some(candidate) = self.candidate.take() {
            self.current = candidate;
        }
        (self.backoff, self.paused_until, self.owed) = Default::default();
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
        let pause = self.backoff.after_loss(uptime, jitter);
        self.paused_until = self.paused_until.max(Some(now + pause));
        self.owed += 1;
        actions.push(Action::Pause(pause));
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
        self.restarts += u64::from(self.wanted);
        (self.backoff, self.paused_until, self.owed) = Default::default();
    }

    fn dismiss_surplus(&mut self, actions: &mut Vec<Action<P>>) {
        let needed: Vec<_> = self.needed().map(|generation| generation.number).collect();
        let may_linger = self.wanted && self.overlaps();
        for copy in &mut self.copies {
            let replaced = may_linger && copy.generation < self.current.number;
            match copy.phase {
                Phase::Starting | Phase::Ready { .. } if needed.contains(&copy.generation) => {}
                Phase::Ready { .. } if replaced => {
                    copy.phase = Phase::Retiring;
                    actions.push(Action::Retire(copy.id));
                }
                Phase::Retiring if may_linger => {}
                Phase::Starting | Phase::Ready { .. } | Phase::Retiring => {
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
        let missing: Vec<_> =
            (self.needed().filter(|generation| Some(generation.number) != paused))
                .flat_map(|generation| {
                    let live = self.copies_of(generation).filter(|copy| copy.is_live()).count();
                    (live..generation.plan.policy().replicas)
                        .map(|_| (generation.number, generation.plan.clone()))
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
        current.into_iter().chain(&self.candidate).filter(|_| self.wanted)
    }

    fn overlaps(&self) -> bool {
        self.candidate.iter().chain([&self.current]).all(|it| it.plan.policy().overlap)
    }

    fn is_complete(&self, generation: &Generation<P>) -> bool {
        self.ready(generation).count() == generation.plan.policy().replicas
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
