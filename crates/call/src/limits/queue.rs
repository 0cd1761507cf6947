//! Where one caller's calls wait: in order, in bounded number, and only while they can still pass
//! before their deadline.

use std::sync::Arc;
use std::time::Duration;

use lf_protocol::{CallError, code, display_duration};
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::Instant;

use crate::dispatch::{overloaded, refusal, unavailable};
use crate::modules::Module;

const MAX_WAITING: usize = 1024;
/// A shorter wait is not worth waking the whole queue for. Each call learns of it in its turn.
const MIN_ANNOUNCED_WAIT: Duration = Duration::from_millis(100);

pub struct WaitQueue {
    places: Semaphore,
    /// Held by the first call in line. Tokio's mutex is handed over in order of arrival.
    turn: Mutex<()>,
    /// Held for one request to the limiter, so that each request sees what the last was granted.
    pub limiter_lock: Arc<Mutex<()>>,
    throttled_until: parking_lot::Mutex<Instant>,
    /// No call in the queue can pass before this.
    not_before: watch::Sender<Instant>,
}

impl Default for WaitQueue {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            places: Semaphore::new(MAX_WAITING),
            turn: Mutex::default(),
            limiter_lock: Arc::default(),
            throttled_until: now.into(),
            not_before: watch::Sender::new(now),
        }
    }
}

impl WaitQueue {
    /// Waits to be first in line, and then runs `acquire`.
    pub async fn run_in_turn<T>(
        &self,
        module: &Module,
        deadline: Instant,
        acquire: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let Ok(_place) = self.places.try_acquire() else {
            let name = module.name();
            let message = format!(
                "{MAX_WAITING} calls are already waiting for module `{name}`; send fewer at once"
            );
            return Err(overloaded(message));
        };
        let _turn = tokio::select! {
            biased;
            turn = self.turn.lock() => turn,
            until = self.blocked_past(deadline) => return Err(rate_limited(module, until)),
        };
        // The first in line ignores what earlier calls learnt, since the limits may have changed.
        self.announce(*self.throttled_until.lock());
        tokio::select! {
            biased;
            acquired = acquire => acquired,
            until = self.blocked_past(deadline) => Err(rate_limited(module, until)),
            error = module.refusing() => Err(unavailable(error)),
        }
    }

    pub fn throttled_until(&self, now: Instant) -> Option<Instant> {
        Some(*self.throttled_until.lock()).filter(|&until| now < until)
    }

    pub fn throttle(&self, until: Instant) {
        let mut throttled_until = self.throttled_until.lock();
        *throttled_until = until.max(*throttled_until);
        self.announce(*throttled_until);
    }

    /// Tells the waiting calls that none can pass before `until`.
    pub fn announce(&self, until: Instant) {
        self.not_before.send_if_modified(|known| {
            *known = until;
            until > Instant::now() + MIN_ANNOUNCED_WAIT
        });
    }

    /// Waits until it is known that no call can pass by `deadline`, and returns when one can.
    async fn blocked_past(&self, deadline: Instant) -> Instant {
        let too_late = |&until: &Instant| until > deadline;
        self.not_before.subscribe().wait_for(too_late).await.map_or(deadline, |until| *until)
    }
}

pub fn rate_limited(module: &Module, until: Instant) -> CallError {
    let wait = until.saturating_duration_since(Instant::now());
    let wait = Duration::from_millis(wait.as_millis() as u64 + 1);
    let rounded = if wait.as_secs() < 10 { wait } else { Duration::from_secs(wait.as_secs() + 1) };
    let (name, shown) = (module.name(), display_duration(rounded));
    let message = format!(
        "module `{name}` may not be called for another {shown}, which is past this call's deadline"
    );
    CallError { retryable: true, retry_after: Some(wait), ..refusal(code::RATE_LIMITED, message) }
}
