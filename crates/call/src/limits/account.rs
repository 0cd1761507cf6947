//! One caller's dealings with the limiter: ask once, give back, throttle. Nothing here queues.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lf_protocol::slots::{Acquire, Bucket, Grant, Limiter, Release, Throttle};
use lf_protocol::{CallError, Limit, code};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::gate::Gate;
use super::margin::Margin;

/// How soon to ask again for a permit that another host holds, whose release we cannot see.
const RECHECK: Duration = Duration::from_millis(250);
/// The least that a refusal holds a caller, so that a limiter whose clock lags is not hammered.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
const LONGEST_WAIT: Duration = Duration::from_secs(3650 * 24 * 60 * 60);

/// The limiter, and the tasks to it that are under way.
#[derive(Clone)]
pub struct Counter {
    limiter: Arc<dyn Limiter>,
    tasks: TaskTracker,
}

/// What a call is counted as.
#[derive(Clone)]
pub struct Account {
    pub counter: Counter,
    pub gate: Arc<Gate>,
    pub rules: Vec<Rule>,
    /// How long a permit may be held.
    pub hold: Duration,
}

/// One declared limit, and the bucket that it counts this caller in.
#[derive(Clone)]
pub struct Rule {
    pub key: String,
    pub limit: Limit,
    pub tally: Arc<Tally>,
}

/// What this host knows of a bucket without asking.
#[derive(Default)]
pub struct Tally {
    held: watch::Sender<u64>,
    margin: Mutex<Margin>,
}

pub enum Verdict {
    Granted(Permit),
    /// Nothing can end the wait sooner.
    NotBefore(Instant),
    /// A release may end the wait sooner: one of our own in `full`, if that is what fills it.
    Busy {
        until: Instant,
        full: Option<Rule>,
    },
}

impl Counter {
    pub fn new(limiter: Arc<dyn Limiter>) -> Self {
        Self { limiter, tasks: TaskTracker::new() }
    }

    pub async fn settled(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Runs `errand` to its end, whether or not anyone waits for the outcome. A permit that is
    /// granted after its caller has left is so still given back.
    fn send<T: Send + 'static>(
        &self,
        errand: impl Future<Output = Result<T, CallError>> + Send + 'static,
    ) -> Errand<T> {
        let (done, outcome) = oneshot::channel();
        // A permit may be dropped with the runtime itself.
        if tokio::runtime::Handle::try_current().is_ok() {
            self.tasks.spawn(async move {
                if let Err(Err(error)) = done.send(errand.await) {
                    tracing::warn!("the limiter failed: {}", error.message);
                }
            });
        }
        Errand(outcome)
    }
}

/// A request to the limiter that goes on if this is dropped.
pub struct Errand<T>(oneshot::Receiver<Result<T, CallError>>);

impl<T> Errand<T> {
    pub async fn outcome(self) -> Result<T, CallError> {
        self.0
            .await
            .unwrap_or_else(|_| Err(CallError::new(code::MODULE_ERROR, "lf is shutting down")))
    }
}

impl Account {
    pub async fn ask(self: &Arc<Self>) -> Result<Verdict, CallError> {
        let asking = Arc::clone(&self.gate.asking).lock_owned().await;
        let now = Instant::now();
        let margins = self.rules.iter().filter_map(|rule| {
            let (calls, window) = rule.window()?;
            rule.tally.margin.lock().hold_until(calls, window, now)
        });
        if let Some(until) = margins.chain(self.gate.quiet_until(now)).max() {
            return Ok(Verdict::NotBefore(until));
        }
        if self.rules.is_empty() {
            return Ok(Verdict::Granted(Permit(None)));
        }
        let account = Arc::clone(self);
        let errand = self.counter.send(async move {
            let _asking = asking;
            account.acquire().await
        });
        errand.outcome().await
    }

    async fn acquire(self: Arc<Self>) -> Result<Verdict, CallError> {
        // Looked at first: a release that crosses the refusal must count as having come after it.
        let full = self.rules.iter().find(|rule| rule.is_full(*rule.tally.held.borrow())).cloned();
        let limits = self.rules.iter().map(Rule::bucket).collect();
        let acquire =
            Acquire { key: self.gate.caller.clone(), cost: 1, limits, hold_ms: millis(self.hold) };
        let retry_at = match self.counter.limiter.acquire(acquire).await? {
            Grant::Granted { permit } => return Ok(Verdict::Granted(Permit::new(self, permit))),
            Grant::Denied { retry_at } => retry_at,
        };
        // The wall clock is read once, to turn an instant into a wait.
        let wait =
            Duration::try_from(retry_at.duration_since(Timestamp::now())).unwrap_or_default();
        Ok(self.explain(wait.clamp(SHORTEST_WAIT, LONGEST_WAIT), full))
    }

    /// The limiter does not say why it refuses. Its `wait` may be for a permit to lapse, which a
    /// release ends sooner, so a caller is held to it only as far as a window must be the reason.
    fn explain(&self, wait: Duration, full: Option<Rule>) -> Verdict {
        let now = Instant::now();
        if full.is_some() {
            return Verdict::Busy { until: now + wait, full };
        }
        let counts_permits = self.rules.iter().any(|rule| rule.limit.concurrent.is_some());
        let fits = |rule: &Rule| rule.limit.per.is_some_and(|per| wait <= per + SHORTEST_WAIT);
        if !counts_permits || (wait > self.hold && self.rules.iter().any(fits)) {
            return Verdict::NotBefore(now + wait);
        }
        let spent_by_us = self.rules.iter().filter_map(|rule| {
            let (calls, window) = rule.window()?;
            rule.tally.margin.lock().full_until(calls, window, now)
        });
        match spent_by_us.max() {
            Some(until) => Verdict::NotBefore(until.min(now + wait)),
            None => Verdict::Busy { until: now + wait.min(RECHECK), full },
        }
    }

    /// Closes the gate at once, and tells the limiter for the sake of other hosts.
    pub fn throttle(&self, quiet: Duration) -> Errand<()> {
        let quiet = quiet.min(LONGEST_WAIT);
        self.gate.throttle(Instant::now() + quiet);
        let until = Timestamp::now().checked_add(quiet).unwrap_or(Timestamp::MAX);
        let (limiter, key) = (Arc::clone(&self.counter.limiter), self.gate.caller.clone());
        self.counter.send(async move { limiter.throttle(Throttle { key, until }).await })
    }
}

impl Rule {
    /// Returns when this host's own permits no longer fill the bucket.
    pub async fn has_room(&self) {
        let _ = self.tally.held.subscribe().wait_for(|&held| !self.is_full(held)).await;
    }

    fn is_full(&self, held: u64) -> bool {
        self.limit.concurrent.is_some_and(|most| held >= count(most))
    }

    fn window(&self) -> Option<(u64, Duration)> {
        self.limit.calls.map(count).zip(self.limit.per)
    }

    fn bucket(&self) -> Bucket {
        let Limit { calls, per, concurrent, .. } = self.limit;
        Bucket {
            key: self.key.clone(),
            calls: calls.map(count),
            per_ms: per.map(millis),
            concurrent: concurrent.map(count),
        }
    }
}

fn count(declared: std::num::NonZeroU32) -> u64 {
    declared.get().into()
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

/// A grant, which is given back when this is dropped. With no limits there is nothing to hold.
pub struct Permit(Option<Held>);

struct Held {
    account: Arc<Account>,
    permit: String,
    /// Its number in each rule's margin.
    places: Vec<Option<u64>>,
}

impl Permit {
    fn new(account: Arc<Account>, permit: String) -> Self {
        let now = Instant::now();
        let count = |rule: &Rule| {
            rule.tally.held.send_modify(|held| *held += 1);
            rule.window()
                .map(|(calls, window)| rule.tally.margin.lock().granted(calls, window, now))
        };
        let places = account.rules.iter().map(count).collect();
        Self(Some(Held { account, permit, places }))
    }

    /// Gives it back, for a caller that wants to know when the limiter has heard.
    pub fn release(&mut self) -> Option<Errand<()>> {
        let Held { account, permit, places } = self.0.take()?;
        for (rule, place) in account.rules.iter().zip(places) {
            place.inspect(|&place| rule.tally.margin.lock().answered(place, Instant::now()));
        }
        Some(account.counter.clone().send(async move {
            let released = account.counter.limiter.release(Release { permit }).await;
            // Only now, so that the waiter who is woken finds the room there.
            account.rules.iter().for_each(|rule| rule.tally.held.send_modify(|held| *held -= 1));
            released
        }))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.release();
    }
}
