//! Where one caller's calls wait: in order, in bounded number, and only while there is hope.

use std::sync::Arc;
use std::time::Duration;

use lf_protocol::{CallError, code, display_duration};
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::account::{Account, Permit, Verdict};
use crate::dispatch::{refusal, unavailable};
use crate::modules::Module;

const MAX_WAITING: usize = 1024;
/// A shorter wait is not worth waking the whole queue for: each learns of it in its turn.
const WORTH_TELLING: Duration = Duration::from_millis(100);

pub struct Gate {
    /// The limiter's name for the caller.
    pub caller: String,
    /// Held for one question to the limiter, so that each sees what the last was granted.
    pub asking: Arc<Mutex<()>>,
    places: Semaphore,
    /// Held by the first in line. Tokio's mutex is handed over in order of arrival.
    turn: Mutex<()>,
    quiet_until: parking_lot::Mutex<Instant>,
    /// No call in the queue can pass before this.
    not_before: watch::Sender<Instant>,
}

impl Gate {
    pub fn new(caller: String) -> Arc<Self> {
        let now = Instant::now();
        Arc::new(Self {
            caller,
            asking: Arc::default(),
            places: Semaphore::new(MAX_WAITING),
            turn: Mutex::default(),
            quiet_until: now.into(),
            not_before: watch::Sender::new(now),
        })
    }

    pub fn quiet_until(&self, now: Instant) -> Option<Instant> {
        Some(*self.quiet_until.lock()).filter(|&until| now < until)
    }

    pub fn throttle(&self, until: Instant) {
        let mut quiet_until = self.quiet_until.lock();
        *quiet_until = until.max(*quiet_until);
        self.announce(*quiet_until);
    }

    fn announce(&self, until: Instant) {
        self.not_before.send_if_modified(|known| {
            *known = until;
            until > Instant::now() + WORTH_TELLING
        });
    }

    /// Returns, with the instant, once it is known that no call can pass by `deadline`.
    async fn hopeless(&self, deadline: Instant) -> Instant {
        let too_late = |&until: &Instant| until > deadline;
        self.not_before.subscribe().wait_for(too_late).await.map_or(deadline, |until| *until)
    }
}

/// Queues for a permit. Dropping the future leaves the queue.
pub async fn pass(
    account: &Arc<Account>,
    module: &Module,
    deadline: Instant,
) -> Result<Permit, CallError> {
    let gate = &account.gate;
    let Ok(_place) = gate.places.try_acquire() else {
        let message = format!(
            "{MAX_WAITING} calls are already waiting for module `{}`; send fewer at once",
            module.name()
        );
        return Err(CallError { retryable: true, ..refusal(code::OVERLOADED, message) });
    };
    // Only those behind the first go by what it has learnt, which may be of limits since changed.
    let _turn = tokio::select! {
        biased;
        turn = gate.turn.lock() => turn,
        until = gate.hopeless(deadline) => return Err(rate_limited(module, until)),
    };
    gate.announce(*gate.quiet_until.lock());
    tokio::select! {
        biased;
        permit = await_permit(account, module, deadline) => permit,
        until = gate.hopeless(deadline) => Err(rate_limited(module, until)),
        error = module.refusing() => Err(unavailable(error)),
    }
}

async fn await_permit(
    account: &Arc<Account>,
    module: &Module,
    deadline: Instant,
) -> Result<Permit, CallError> {
    loop {
        // Permits that were granted during a restart would all be used at its end.
        module.ready().await.map_err(unavailable)?;
        let verdict = account.ask().await.map_err(|error| {
            unavailable(format_args!(
                "the limiter failed, so the call was not sent: {}",
                error.message
            ))
        });
        match verdict? {
            Verdict::Granted(permit) => return Ok(permit),
            Verdict::NotBefore(until) => {
                account.gate.announce(until);
                if until > deadline {
                    return Err(rate_limited(module, until));
                }
                sleep_until(until).await;
            }
            Verdict::Busy { until, full: Some(rule) } => {
                drop(timeout_at(until, rule.has_room()).await)
            }
            Verdict::Busy { until, full: None } => sleep_until(until).await,
        }
    }
}

fn rate_limited(module: &Module, until: Instant) -> CallError {
    let wait = until.saturating_duration_since(Instant::now());
    let wait = Duration::from_millis(wait.as_millis() as u64 + 1);
    let rounded = if wait.as_secs() < 10 { wait } else { Duration::from_secs(wait.as_secs() + 1) };
    let message = format!(
        "module `{}` may not be called for another {}, which is past this call's deadline",
        module.name(),
        display_duration(rounded)
    );
    CallError { retryable: true, retry_after: Some(wait), ..refusal(code::RATE_LIMITED, message) }
}
