//! `@lf/memory-limiter`: the `limiter` slot, kept in one process's memory.
//!
//! `LimiterState` makes every decision, from monotonic times that it is given. This file reads the
//! clocks, and converts between those times and the protocol's timestamps.

mod expiring;
mod state;
#[cfg(test)]
mod tests;
mod usage;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lf_kit::Module;
use lf_kit::protocol::slots::{Acquire, Grant, Limiter, Outcome, Release, Settings, Throttle};
use parking_lot::Mutex;
use uuid::Uuid;

use self::state::LimiterState;

/// A limiter with nothing counted yet.
pub fn limiter() -> Arc<dyn Limiter> {
    Arc::new(MemoryLimiter::new(Timestamp::now))
}

/// The limiter as a standalone module.
pub fn module() -> Module {
    Module::limiter("memory-limiter", limiter())
        .about("Memory limiter", "Holds calls within their limits. A restart forgets the counts.")
}

struct MemoryLimiter {
    state: Mutex<LimiterState>,
    started: Instant,
    wall_clock: fn() -> Timestamp,
    /// Starts every permit's id, so that a permit from before a restart releases nothing.
    prefix: String,
}

impl MemoryLimiter {
    fn new(wall_clock: fn() -> Timestamp) -> Self {
        let prefix = format!("{}-", Uuid::new_v4().simple());
        Self { state: Mutex::default(), started: Instant::now(), wall_clock, prefix }
    }

    /// The time is read under the lock, so the state never sees time run backwards.
    fn apply<T>(&self, event: impl FnOnce(&mut LimiterState, Duration) -> T) -> T {
        let mut state = self.state.lock();
        event(&mut state, self.started.elapsed())
    }
}

impl Limiter for MemoryLimiter {
    fn open(&self, _: Settings) -> Outcome<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    fn acquire(&self, request: Acquire) -> Outcome<'_, Grant> {
        Box::pin(async move {
            request.check()?;
            match self.apply(|state, now| state.acquire(&request, now).map_err(|at| at - now)) {
                Ok(permit) => Ok(Grant::Granted { permit: format!("{}{permit}", self.prefix) }),
                Err(wait) => {
                    let retry_at = (self.wall_clock)().checked_add(wait).unwrap_or(Timestamp::MAX);
                    Ok(Grant::Denied { retry_at })
                }
            }
        })
    }

    fn release(&self, Release { permit }: Release) -> Outcome<'_, ()> {
        Box::pin(async move {
            if let Some(Ok(permit)) = permit.strip_prefix(&self.prefix).map(str::parse) {
                self.apply(|state, now| state.release(permit, now));
            }
            Ok(())
        })
    }

    fn throttle(&self, Throttle { key, until }: Throttle) -> Outcome<'_, ()> {
        Box::pin(async move {
            if let Ok(wait) = Duration::try_from(until.duration_since((self.wall_clock)())) {
                self.apply(|state, now| state.throttle(&key, now.saturating_add(wait), now));
            }
            Ok(())
        })
    }
}
