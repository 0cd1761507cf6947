//! One caller's requests to the limiter: acquire, release and throttle. A caller is a connection,
//! or an install that uses none.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use futures_util::{FutureExt, TryFutureExt};
use jiff::Timestamp;
use lf_base::clock::millis;
use lf_http::MAX_RETRY_AFTER;
use lf_protocol::slots::{Acquire, Grant, Limiter, Outcome, Release, Throttle};
use lf_protocol::{CallError, code, display_duration};
use lf_supervisor::logs::LimitedLog;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::task::TaskTracker;

use super::queue::{WaitQueue, WaitQueues, rate_limited};
use super::rule::Rule;
use super::spares::{Spares, Want};
use super::throttles::Owner;
use crate::dispatch::unavailable;
use crate::modules::Module;

/// How soon to ask again for a permit that another host holds, since its release cannot be seen.
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A denial holds a caller at least this long, so that a limiter whose clock lags is not hammered.
const MIN_WAIT: Duration = Duration::from_millis(1);
const MAX_WAIT: Duration = Duration::from_secs(3650 * 24 * 60 * 60);
const FAILURES: LimitedLog = LimitedLog { topic: "failures of the limiter", max_alike: 1 };
const LONG_THROTTLES: LimitedLog = LimitedLog { topic: "throttles that were cut", max_alike: 1 };

/// A request to the limiter. The request goes on if this is dropped.
pub enum PendingRequest<T> {
    Answered(Result<T, CallError>),
    Running(JoinHandle<Result<T, CallError>>),
}

/// A caller, and the limits that its calls count against.
#[derive(Clone)]
pub struct Account {
    pub limiter: Arc<dyn Limiter>,
    /// The requests to the limiter that are under way.
    pub tasks: TaskTracker,
    /// The limiter's name for the caller.
    pub caller: String,
    pub owner: Owner,
    pub queue: Arc<WaitQueue>,
    pub queues: Arc<WaitQueues>,
    pub rules: Vec<Rule>,
    pub spares: Arc<Spares<Permit>>,
    /// How long a permit may be held.
    pub max_hold: Duration,
}

pub enum Decision {
    /// There is no permit if the account has no rules.
    Granted(Option<Permit>),
    /// Nothing can end the wait sooner.
    NotBefore(Instant),
    /// A release may end the wait sooner. `full` is a rule that this host's own permits fill.
    Busy { until: Instant, full: Option<Rule> },
}

impl Account {
    /// Hold this while waiting for a permit, so that whoever asks the limiter asks for it too.
    pub fn want(&self) -> Option<Want<'_, Permit>> {
        (!self.rules.is_empty()).then(|| self.spares.want())
    }

    /// Waits for a permit. Only the first call in the caller's queue may do so.
    pub async fn acquire(
        self: &Arc<Self>,
        module: &Module,
        deadline: Instant,
    ) -> Result<Option<Permit>, CallError> {
        loop {
            // Permits that were granted during a restart would all be used at once when it ends.
            if !matches!(module.ready().now_or_never(), Some(Ok(_))) {
                self.spares.clear();
                module.ready().await.map_err(unavailable)?;
                // A request that was under way may have brought more.
                self.spares.clear();
            }
            let cleared = self.queue.cleared.notified();
            let decision = self.try_acquire().await.map_err(|CallError { message, .. }| {
                unavailable(format_args!("the limiter failed, so the call was not sent: {message}"))
            })?;
            match decision {
                Decision::Granted(permit) => return Ok(permit),
                Decision::NotBefore(until) => {
                    self.queue.announce(until);
                    if until > deadline {
                        return Err(rate_limited(module, until));
                    }
                    let _ = Box::pin(timeout_at(until, cleared)).await;
                }
                Decision::Busy { until, full: Some(rule) } => {
                    let _ = Box::pin(timeout_at(until, rule.wait_for_room())).await;
                }
                Decision::Busy { until, full: None } => Box::pin(sleep_until(until)).await,
            }
        }
    }

    /// Asks for a permit once, without queueing.
    pub async fn try_acquire(self: &Arc<Self>) -> Result<Decision, CallError> {
        let lock = Arc::clone(&self.queue.limiter_lock).lock_owned().await;
        let now = Instant::now();
        let throttled_until = self.queue.throttled_for().map(|left| now + left);
        if throttled_until.is_some() {
            self.spares.clear();
        } else if self.rules.is_empty() {
            return Ok(Decision::Granted(None));
        } else if let Some(spare) = self.take_spare() {
            return Ok(Decision::Granted(Some(spare)));
        }
        let margins = self.rules.iter().filter_map(|rule| rule.hold_until(now));
        if let Some(until) = margins.chain(throttled_until).max() {
            return Ok(Decision::NotBefore(until));
        }
        let account = Arc::clone(self);
        let request = self.run_to_end(async move {
            let _lock = lock;
            account.ask_limiter().await
        });
        outcome(request).await
    }

    /// Spares that were granted under other limits, before a reload, are released.
    fn take_spare(&self) -> Option<Permit> {
        std::iter::from_fn(|| self.spares.take()).find(|spare| spare.account.rules == self.rules)
    }

    async fn ask_limiter(self: Arc<Self>) -> Result<Decision, CallError> {
        // This is read first, so that a release which races a denial counts as coming after it.
        let full = self.rules.iter().find(|rule| rule.is_full()).cloned();
        let mut request = self.request_permit();
        let grant = match request.as_mut().now_or_never() {
            Some(grant) => grant,
            None => Box::pin(self.request_spares_beside(request)).await,
        };
        match grant? {
            Grant::Granted { permit } => Ok(Decision::Granted(Some(self.permit(permit)))),
            Grant::Denied { retry_at } => {
                // The wall clock is read only here, to turn the limiter's time into a wait.
                let wait = Duration::try_from(retry_at.duration_since(Timestamp::now()));
                Ok(self.interpret_denial(wait.unwrap_or_default().clamp(MIN_WAIT, MAX_WAIT), full))
            }
        }
    }

    /// Asks for the other waiting calls while `request` is under way. Returns a grant if there is any.
    async fn request_spares_beside(
        self: &Arc<Self>,
        request: Outcome<'_, Grant>,
    ) -> Result<Grant, CallError> {
        let (now, wanted) = (Instant::now(), self.spares.batch_size());
        let asked = self.rules.iter().fold(wanted, |most, rule| rule.room(now, most)).max(1);
        let others = join_all((1..asked).map(|_| self.request_permit()));
        let (mut grant, others) = join(request, others).await;
        let is_granted = |grant: &_| matches!(grant, Ok(Grant::Granted { .. }));
        let mut spares = Vec::new();
        for other in others {
            match other {
                Ok(Grant::Granted { permit }) if is_granted(&grant) => {
                    spares.push(self.permit(permit));
                }
                Ok(Grant::Granted { .. }) => grant = other,
                Ok(Grant::Denied { .. }) | Err(_) => {}
            }
        }
        self.spares.resize_batch(asked, spares.len() + usize::from(is_granted(&grant)));
        self.spares.keep(spares);
        grant
    }

    fn request_permit(&self) -> Outcome<'_, Grant> {
        let (key, limits) = (self.caller.clone(), self.rules.iter().map(Rule::bucket).collect());
        self.limiter.acquire(Acquire { key, cost: 1, limits, hold_ms: millis(self.max_hold) })
    }

    fn permit(self: &Arc<Self>, id: String) -> Permit {
        let now = Instant::now();
        let numbers = self.rules.iter().map(|rule| rule.granted(now)).collect();
        Permit { account: Arc::clone(self), id: Some(id), numbers }
    }

    /// The limiter does not say why it denies. Its `wait` may be for a permit to expire, which a
    /// release ends sooner, so the wait is binding only as far as a window must be the reason.
    fn interpret_denial(&self, wait: Duration, full: Option<Rule>) -> Decision {
        let now = Instant::now();
        if full.is_some() {
            return Decision::Busy { until: now + wait, full };
        }
        let counts_permits = self.rules.iter().any(|rule| rule.limit.concurrent.is_some());
        let fits = |rule: &Rule| rule.limit.per.is_some_and(|per| wait <= per + MIN_WAIT);
        if !counts_permits || (wait > self.max_hold && self.rules.iter().any(fits)) {
            return Decision::NotBefore(now + wait);
        }
        match self.rules.iter().filter_map(|rule| rule.full_until(now)).max() {
            Some(until) => Decision::NotBefore(until.min(now + wait)),
            None => Decision::Busy { until: now + wait.min(RECHECK_INTERVAL), full },
        }
    }

    /// Holds this host's queue at once, and tells the limiter for the sake of other hosts.
    pub fn throttle(&self, pause: Duration) -> PendingRequest<()> {
        if pause > MAX_RETRY_AFTER {
            let (module, max) = (&self.owner.module, display_duration(MAX_RETRY_AFTER));
            LONG_THROTTLES.warn(Some(module), module, || {
                format!("asked for a pause of over {max}, which is cut to that; `lf unthrottle {module}` ends it")
            });
        }
        let pause = pause.min(MAX_RETRY_AFTER);
        self.queues.throttle(&self.caller, self.owner.clone(), pause);
        let until = Timestamp::now().checked_add(pause).unwrap_or(Timestamp::MAX);
        let (limiter, key) = (Arc::clone(&self.limiter), self.caller.clone());
        self.run_to_end(
            async move { limiter.throttle(Throttle { key, until, replace: false }).await },
        )
    }

    /// Runs `request` to its end, so that a permit which is granted after its caller has left is
    /// still released. A limiter in this process answers at once, and then no task is needed.
    fn run_to_end<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T, CallError>> + Send + 'static,
    ) -> PendingRequest<T> {
        // A permit may be dropped with the runtime itself.
        if tokio::runtime::Handle::try_current().is_err() {
            return PendingRequest::Answered(Err(shutting_down()));
        }
        let mut request = Box::pin(request.inspect_err(|error| {
            FAILURES.warn(None, "", || format!("the limiter failed: {}", error.message));
        }));
        match request.as_mut().now_or_never() {
            Some(outcome) => PendingRequest::Answered(outcome),
            None => PendingRequest::Running(self.tasks.spawn(request)),
        }
    }
}

pub async fn outcome<T>(request: PendingRequest<T>) -> Result<T, CallError> {
    match request {
        PendingRequest::Answered(outcome) => outcome,
        PendingRequest::Running(task) => task.await.map_err(|_| shutting_down())?,
    }
}

fn shutting_down() -> CallError {
    CallError::new(code::MODULE_ERROR, "lf is shutting down")
}

/// A grant from the limiter, which is released when this is dropped.
pub struct Permit {
    account: Arc<Account>,
    /// The limiter's name for the permit, until it is released.
    id: Option<String>,
    /// The permit's number in each rule's margin.
    numbers: Vec<Option<u64>>,
}

impl Permit {
    /// Releases the permit, for a caller that wants to wait until the limiter knows.
    pub fn release(&mut self) -> Option<PendingRequest<()>> {
        let (permit, account) = (self.id.take()?, Arc::clone(&self.account));
        account.rules.iter().zip(&self.numbers).for_each(|(rule, &number)| rule.answered(number));
        Some(self.account.run_to_end(async move {
            let released = account.limiter.release(Release { permit }).await;
            // A waiter is woken only after the release, so that it finds room in the limiter.
            account.rules.iter().for_each(Rule::released);
            released
        }))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.release();
    }
}
