use std::collections::BTreeMap;
use std::time::Duration;

use lf_api::status::State;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::backoff::{LONGEST, SHORTEST, STABLE};
use super::*;

/// A plan that can be told from its predecessors.
#[derive(Clone, Copy, Debug)]
struct Numbered(usize, Policy);

impl Plan for Numbered {
    fn policy(&self) -> Policy {
        self.1
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Process {
    Starting,
    Ready,
    Leaving,
}

/// The lifecycle and a model of the processes that it has asked for.
struct World {
    lifecycle: Lifecycle<Numbered>,
    processes: BTreeMap<CopyId, (Numbered, Process)>,
    now: Instant,
    plans: usize,
    stopped: bool,
    pauses: Vec<Duration>,
    refusals: usize,
    /// It exited with success, which its policy took for a stop.
    left_down: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Start,
    Stop,
    Replace(Policy),
    Amend(Policy),
    Rest,
    /// Each of these picks a process by index. It may be one that has already been dismissed.
    Ready(usize),
    Lose(usize, Loss, f64),
    End(usize),
    Wait(Duration),
}

const SINGLE: Policy = Policy { replicas: 1, overlap: true, restart: Restart::Always, lazy: false };

impl World {
    fn new(policy: Policy) -> Self {
        Self {
            lifecycle: Lifecycle::new(Numbered(0, policy)),
            processes: BTreeMap::new(),
            now: Instant::now(),
            plans: 0,
            stopped: true,
            pauses: Vec::new(),
            refusals: 0,
            left_down: false,
        }
    }

    fn up(policy: Policy) -> Self {
        let mut world = Self::new(policy);
        world.take(Step::Start);
        world.recover();
        world
    }

    fn take(&mut self, step: Step) {
        let pick = |index: usize| {
            let (&id, &(_, process)) =
                self.processes.iter().nth(index % self.processes.len().max(1))?;
            Some((id, process))
        };
        let event = match step {
            Step::Start => Event::Start,
            Step::Stop => Event::Stop,
            Step::Replace(policy) => {
                self.plans += 1;
                Event::Replace(Numbered(self.plans, policy))
            }
            Step::Amend(policy) => {
                self.plans += 1;
                Event::Amend(Numbered(self.plans, policy))
            }
            Step::Rest => Event::Rest,
            Step::Ready(index) => match pick(index) {
                Some((id, _)) => Event::Ready(id),
                None => return,
            },
            Step::Lose(index, loss, jitter) => match pick(index) {
                Some((copy, _)) => Event::Lost { copy, loss, jitter },
                None => return,
            },
            Step::End(index) => match pick(index) {
                Some((id, Process::Leaving)) => Event::Gone(id),
                _ => return,
            },
            Step::Wait(duration) => {
                self.now += duration;
                Event::Tick
            }
        };
        self.feed(event);
    }

    fn feed(&mut self, event: Event<Numbered>) {
        match event {
            Event::Start | Event::Replace(_) => self.stopped = false,
            Event::Stop => self.stopped = true,
            Event::Ready(id) if self.processes[&id].1 == Process::Starting => {
                self.set(id, Process::Ready)
            }
            Event::Gone(id) => drop(self.processes.remove(&id)),
            _ => {}
        }
        for action in self.lifecycle.handle(event, self.now) {
            match action {
                Action::Launch(id, plan) => self.launch(id, plan),
                Action::Retire(id) | Action::Stop(id) => self.set(id, Process::Leaving),
                Action::Refuse => self.refusals += 1,
                Action::Pause(pause) => self.pauses.push(pause),
            }
        }
        self.left_down = !self.lifecycle.is_wanted()
            && (self.left_down || self.lifecycle.plan().1.restart != Restart::Always);
        for id in self.lifecycle.serving() {
            assert_eq!(self.processes[&id].1, Process::Ready, "calls go only to a ready copy");
        }
        assert!(
            self.lifecycle.deadline().is_none_or(|it| self.now < it && it <= self.now + LONGEST)
        );
        assert!(!self.stopped || self.processes.values().all(|it| it.1 == Process::Leaving));
    }

    fn launch(&mut self, id: CopyId, plan: Numbered) {
        assert!(!self.stopped, "stopped stays stopped");
        for (other, process) in self.processes.values() {
            let siblings = other.0 == plan.0 && *process != Process::Leaving;
            assert!(
                siblings || plan.1.overlap && other.1.overlap,
                "ran beside a copy that forbids it"
            );
        }
        assert!(self.processes.insert(id, (plan, Process::Starting)).is_none());
        let live =
            self.processes.values().filter(|it| it.0.0 == plan.0 && it.1 != Process::Leaving);
        assert!(live.count() <= plan.1.replicas, "a surplus copy");
    }

    fn set(&mut self, id: CopyId, process: Process) {
        self.processes.get_mut(&id).unwrap().1 = process;
    }

    /// Lets every process do as it was told, and every pause pass.
    fn recover(&mut self) {
        for _ in 0..100 {
            let next = self.processes.iter().find_map(|(&id, (_, process))| match process {
                Process::Starting => Some(Event::Ready(id)),
                Process::Leaving => Some(Event::Gone(id)),
                Process::Ready => None,
            });
            match (next, self.lifecycle.deadline()) {
                (Some(event), _) => self.feed(event),
                (None, Some(deadline)) => self.take(Step::Wait(deadline - self.now)),
                (None, None) => return,
            }
        }
        panic!("never came to rest: {:?}", self.lifecycle);
    }

    fn crash(&mut self) -> Duration {
        self.take(Step::Lose(0, Loss::Died, 0.5));
        self.recover();
        self.pauses.pop().unwrap()
    }
}

fn policies() -> impl Strategy<Value = Policy> {
    let restarts = prop_oneof![4 => Just(Restart::Always), 1 => Just(Restart::OnFailure), 1 => Just(Restart::Never)];
    (1..4_usize, any::<bool>(), restarts, any::<bool>())
        .prop_map(|(replicas, overlap, restart, lazy)| Policy { replicas, overlap, restart, lazy })
}

fn steps() -> impl Strategy<Value = Step> {
    let losses = prop_oneof![Just(Loss::Finished), Just(Loss::Died), Just(Loss::Unfit)];
    prop_oneof![
        2 => Just(Step::Start),
        1 => Just(Step::Stop),
        1 => policies().prop_map(Step::Replace),
        1 => policies().prop_map(Step::Amend),
        1 => Just(Step::Rest),
        8 => (0..12_usize).prop_map(Step::Ready),
        2 => (0..12_usize, losses, 0.0..1.0).prop_map(|(i, loss, jitter)| Step::Lose(i, loss, jitter)),
        8 => (0..12_usize).prop_map(Step::End),
        2 => (0..2000_u64).prop_map(|ms| Step::Wait(Duration::from_millis(ms))),
    ]
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_history_ends_as_the_operator_last_asked(policy in policies(), steps in prop::collection::vec(steps(), 0..80)) {
        let mut world = World::new(policy);
        steps.into_iter().for_each(|step| world.take(step));
        world.recover();
        if world.stopped {
            prop_assert_eq!(world.lifecycle.state(), State::Stopped);
            prop_assert!(world.processes.is_empty());
                } else {
            let Numbered(_, policy) = *world.lifecycle.plan();
            if policy.restart == Restart::Always && !policy.lazy {
                prop_assert!(world.lifecycle.is_settled() || world.left_down, "it came to rest while down");
            }
            // Whatever its policy has left it as, a start brings all of it back.
            world.take(Step::Start);
            world.recover();
            let Numbered(number, policy) = *world.lifecycle.plan();
            prop_assert!(world.lifecycle.is_settled());
            prop_assert_eq!(world.processes.len(), policy.replicas);
            prop_assert!(world.processes.values().all(|(plan, _)| plan.0 == number));
            prop_assert!(number == world.plans || world.refusals > 0);
        }
    }
}

#[test]
fn pauses_grow_to_a_cap_and_start_short_again_after_a_recovery() {
    let mut world = World::up(SINGLE);
    let pauses: Vec<_> = (0..100).map(|_| world.crash()).collect();
    assert_eq!(pauses[..4], [Duration::ZERO, SHORTEST, 2 * SHORTEST, 4 * SHORTEST]);
    assert!(pauses.is_sorted());
    assert_eq!(pauses[99], LONGEST);
    assert_eq!(world.lifecycle.restarts(), 100);

    world.take(Step::Wait(STABLE));
    assert_eq!([world.crash(), world.crash()], [Duration::ZERO, SHORTEST]);
}

#[test]
fn a_failed_start_is_refused_and_never_tried_again_at_once() {
    let mut world = World::new(SINGLE);
    world.take(Step::Start);
    world.take(Step::Lose(0, Loss::Died, 0.0));
    assert_eq!((world.refusals, world.lifecycle.state()), (1, State::Backoff));
    assert_eq!(world.pauses, [SHORTEST]);
}

#[test]
fn the_old_copy_serves_until_the_new_one_is_ready_and_on_if_it_fails() {
    let mut world = World::up(SINGLE);
    let old: Vec<_> = world.lifecycle.serving().collect();
    world.take(Step::Replace(SINGLE));
    assert!(world.lifecycle.serving().eq(old.clone()));

    world.take(Step::Lose(1, Loss::Died, 0.5));
    world.recover();
    assert!(world.lifecycle.serving().eq(old));
    assert_eq!((world.refusals, world.lifecycle.plan().0), (1, 0));
}

#[test]
fn the_restart_policy_decides_what_follows_an_exit() {
    use Loss::*;
    use Restart::*;
    for (restart, lazy, loss, state) in [
        (Always, false, Finished, State::Ready),
        (OnFailure, false, Died, State::Ready),
        (OnFailure, false, Unfit, State::Ready),
        (OnFailure, false, Finished, State::Stopped),
        (OnFailure, true, Finished, State::Idle),
        (Never, false, Finished, State::Stopped),
        (Never, true, Died, State::Failed),
    ] {
        let mut world = World::up(Policy { restart, lazy, ..SINGLE });
        world.take(Step::Lose(0, loss, 0.5));
        world.recover();
        assert_eq!(world.lifecycle.state(), state, "{restart:?} after {loss:?}");
    }
}

#[test]
fn a_lazy_module_does_not_rest_in_the_middle_of_a_start() {
    let mut world = World::new(Policy { lazy: true, ..SINGLE });
    world.take(Step::Start);
    world.take(Step::Rest);
    world.recover();
    assert_eq!(world.lifecycle.state(), State::Ready);
    world.take(Step::Rest);
    world.recover();
    assert_eq!(world.lifecycle.state(), State::Idle);
}
