use std::collections::BTreeMap;
use std::time::Duration;

use lf_api::status::State;
use lf_config::Restart;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::time::Instant;

use super::backoff::{MAX_PAUSE, MIN_PAUSE, STABLE_UPTIME};
use super::events::{Action, Event, InstanceId, Loss, Plan, Policy};
use super::machine::Lifecycle;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Process {
    Starting,
    Ready,
    Leaving,
}

/// The lifecycle and a model of the processes that it has asked for.
struct Model {
    /// Each spec is a number, so that a plan can be told from its predecessors.
    lifecycle: Lifecycle<usize>,
    processes: BTreeMap<InstanceId, (Plan<usize>, Process)>,
    now: Instant,
    plans: usize,
    stopped: bool,
    pauses: Vec<Duration>,
    failed_starts: usize,
    /// The process exited with success, which its policy took for a stop.
    left_down: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Start,
    Stop,
    Replace(Policy),
    Amend(Policy),
    IdleTimeout,
    /// Each of these picks a process by index. It may be one that has already been told to stop.
    Ready(usize),
    Lose(usize, Loss, f64),
    End(usize),
    Wait(Duration),
}

impl Model {
    fn new(policy: Policy) -> Self {
        Self {
            lifecycle: Lifecycle::new(Plan { spec: 0, policy }),
            processes: BTreeMap::new(),
            now: Instant::now(),
            plans: 0,
            stopped: true,
            pauses: Vec::new(),
            failed_starts: 0,
            left_down: false,
        }
    }

    fn up(policy: Policy) -> Self {
        let mut model = Self::new(policy);
        model.take(Step::Start);
        model.recover();
        model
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
                Event::Replace(Plan { spec: self.plans, policy })
            }
            Step::Amend(policy) => {
                self.plans += 1;
                Event::Amend(Plan { spec: self.plans, policy })
            }
            Step::IdleTimeout => Event::IdleTimeout,
            Step::Ready(index) => match pick(index) {
                Some((id, _)) => Event::Ready(id),
                None => return,
            },
            Step::Lose(index, loss, jitter) => match pick(index) {
                Some((id, _)) => Event::Lost { id, loss, jitter },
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
        self.apply(event);
    }

    fn apply(&mut self, event: Event<usize>) {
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
                Action::FailStart => self.failed_starts += 1,
                Action::Pause(pause) => self.pauses.push(pause),
            }
        }
        self.left_down = !self.lifecycle.is_wanted()
            && (self.left_down || self.lifecycle.plan().policy.restart != Restart::Always);
        for id in self.lifecycle.serving() {
            assert_eq!(self.processes[&id].1, Process::Ready, "calls go only to a ready instance");
        }
        assert!(
            self.lifecycle.deadline().is_none_or(|at| self.now < at && at <= self.now + MAX_PAUSE)
        );
        assert!(
            !self.stopped
                || self.processes.values().all(|(_, process)| *process == Process::Leaving)
        );
    }

    fn launch(&mut self, id: InstanceId, plan: Plan<usize>) {
        assert!(!self.stopped, "stopped stays stopped");
        for (other, process) in self.processes.values() {
            let siblings = other.spec == plan.spec && *process != Process::Leaving;
            assert!(
                siblings || plan.policy.overlap && other.policy.overlap,
                "ran beside an instance that forbids it"
            );
        }
        assert!(self.processes.insert(id, (plan, Process::Starting)).is_none());
        let live = self
            .processes
            .values()
            .filter(|(other, process)| other.spec == plan.spec && *process != Process::Leaving);
        assert!(live.count() <= plan.policy.replicas, "a surplus instance");
    }

    fn set(&mut self, id: InstanceId, process: Process) {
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
                (Some(event), _) => self.apply(event),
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
    use Restart::*;
    let restarts = prop_oneof![4 => Just(Always), 1 => Just(OnFailure), 1 => Just(Never)];
    (1..4_usize, any::<bool>(), restarts, any::<bool>()).prop_map(
        |(replicas, overlap, restart, lazy)| Policy {
            replicas,
            overlap,
            restart,
            lazy,
            ..Policy::SINGLE
        },
    )
}

fn steps() -> impl Strategy<Value = Step> {
    let losses = prop_oneof![Just(Loss::Finished), Just(Loss::Died), Just(Loss::Unhealthy)];
    prop_oneof![
        2 => Just(Step::Start),
        1 => Just(Step::Stop),
        1 => policies().prop_map(Step::Replace),
        1 => policies().prop_map(Step::Amend),
        1 => Just(Step::IdleTimeout),
        8 => (0..12_usize).prop_map(Step::Ready),
        2 => (0..12_usize, losses, 0.0..1.0)
            .prop_map(|(index, loss, jitter)| Step::Lose(index, loss, jitter)),
        8 => (0..12_usize).prop_map(Step::End),
        2 => (0..2000_u64).prop_map(|ms| Step::Wait(Duration::from_millis(ms))),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 2000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn any_history_ends_as_the_operator_last_asked(
        policy in policies(), steps in prop::collection::vec(steps(), 0..80)
    ) {
        let mut model = Model::new(policy);
        steps.into_iter().for_each(|step| model.take(step));
        model.recover();
        if model.stopped {
            prop_assert_eq!(model.lifecycle.state(), State::Stopped);
            prop_assert!(model.processes.is_empty());
        } else {
            let policy = model.lifecycle.plan().policy;
            if policy.restart == Restart::Always && !policy.lazy {
                prop_assert!(model.lifecycle.is_settled() || model.left_down, "stuck while down");
            }
            // Whatever its policy has left it as, a start brings all of it back.
            model.take(Step::Start);
            model.recover();
            let Plan { spec: number, policy } = *model.lifecycle.plan();
            prop_assert!(model.lifecycle.is_settled());
            prop_assert_eq!(model.processes.len(), policy.replicas);
            prop_assert!(model.processes.values().all(|(plan, _)| plan.spec == number));
            prop_assert!(number == model.plans || model.failed_starts > 0);
        }
    }
}

#[test]
fn pauses_grow_to_a_cap_and_start_short_again_after_a_recovery() {
    let mut model = Model::up(Policy::SINGLE);
    let pauses: Vec<_> = (0..100).map(|_| model.crash()).collect();
    assert_eq!(pauses[..4], [Duration::ZERO, MIN_PAUSE, 2 * MIN_PAUSE, 4 * MIN_PAUSE]);
    assert!(pauses.is_sorted());
    assert_eq!(pauses[99], MAX_PAUSE);
    assert_eq!(model.lifecycle.restarts(), 100);

    model.take(Step::Wait(STABLE_UPTIME));
    assert_eq!([model.crash(), model.crash()], [Duration::ZERO, MIN_PAUSE]);
}

#[test]
fn a_failed_start_is_reported_and_never_tried_again_at_once() {
    let mut model = Model::new(Policy::SINGLE);
    model.take(Step::Start);
    model.take(Step::Lose(0, Loss::Died, 0.0));
    assert_eq!((model.failed_starts, model.lifecycle.state()), (1, State::Backoff));
    assert_eq!(model.pauses, [MIN_PAUSE]);
}

#[test]
fn the_old_instance_keeps_serving_until_a_new_one_is_ready() {
    let mut model = Model::up(Policy::SINGLE);
    let old: Vec<_> = model.lifecycle.serving().collect();
    model.take(Step::Replace(Policy::SINGLE));
    assert!(model.lifecycle.serving().eq(old.clone()));

    model.take(Step::Lose(1, Loss::Died, 0.5));
    model.recover();
    assert!(model.lifecycle.serving().eq(old));
    assert_eq!((model.failed_starts, model.lifecycle.plan().spec), (1, 0));
}

#[test]
fn the_restart_policy_decides_what_follows_an_exit() {
    use Loss::*;
    use Restart::*;
    for (restart, lazy, loss, state) in [
        (Always, false, Finished, State::Ready),
        (OnFailure, false, Died, State::Ready),
        (OnFailure, false, Unhealthy, State::Ready),
        (OnFailure, false, Finished, State::Stopped),
        (OnFailure, true, Finished, State::Idle),
        (Never, false, Finished, State::Stopped),
        (Never, true, Died, State::Failed),
    ] {
        let mut model = Model::up(Policy { restart, lazy, ..Policy::SINGLE });
        model.take(Step::Lose(0, loss, 0.5));
        model.recover();
        assert_eq!(model.lifecycle.state(), state, "{restart:?} after {loss:?}");
    }
}

#[test]
fn a_lazy_service_does_not_go_idle_in_the_middle_of_a_start() {
    let mut model = Model::new(Policy { lazy: true, ..Policy::SINGLE });
    model.take(Step::Start);
    model.take(Step::IdleTimeout);
    model.recover();
    assert_eq!(model.lifecycle.state(), State::Ready);
    model.take(Step::IdleTimeout);
    model.recover();
    assert_eq!(model.lifecycle.state(), State::Idle);
}
