//! `@lf/memory-limiter`: the `limiter` slot, kept in one process's memory.
//!
//! The ledger makes every decision, on a monotonic clock that it is handed. This file is its boundary:
//! it reads the clocks, and translates between the ledger's times and the wire's instants.

mod expiring;
mod ledger;
#[cfg(test)]
mod tests;
mod usage;

use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use lf_kit::Module;
use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::{Acquire, Grant, Limiter, Outcome, Release, Settings, Throttle};
use parking_lot::Mutex;
use uuid::Uuid;

use self::ledger::Ledger;

/// A limiter with nothing counted yet.
pub fn limiter() -> Arc<dyn Limiter> {
    Arc::new(MemoryLimiter::new(Timestamp::now))
}

/// The limiter as a module of its own.
pub fn module() -> Module {
    Module::limiter("memory-limiter", limiter())
        .about("Memory limiter", "Holds calls within their limits. A restart forgets the counts.")
}

struct MemoryLimiter {
    ledger: Mutex<Ledger>,
    started: Instant,
    wall_clock: fn() -> Timestamp,
    /// Leads every permit, so that one from before a restart releases nothing after it.
    prefix: String,
}

impl MemoryLimiter {
    fn new(wall_clock: fn() -> Timestamp) -> Self {
        let prefix = format!("{}-", Uuid::new_v4().simple());
        Self { ledger: Mutex::default(), started: Instant::now(), wall_clock, prefix }
    }

    /// The time is read under the lock, so the ledger never sees it run backwards.
    fn apply<T>(&self, event: impl FnOnce(&mut Ledger, Duration) -> T) -> T {
        let mut ledger = self.ledger.lock();
        event(&mut ledger, self.started.elapsed())
    }

    fn decide(&self, request: &Acquire) -> Result<Grant, CallError> {
        request.check()?;
        Ok(match self.apply(|ledger, now| ledger.acquire(request, now).map_err(|at| at - now)) {
            Ok(permit) => Grant::Granted { permit: format!("{}{permit}", self.prefix) },
            Err(wait) => {
                let retry_at = (self.wall_clock)().checked_add(wait).unwrap_or(Timestamp::MAX);
                Grant::Denied { retry_at }
            }
        })
    }
}

impl Limiter for MemoryLimiter {
    fn open(&self, _: Settings) -> Outcome<'_, ()> {
        Box::pin(ready(Ok(())))
    }

    fn acquire(&self, request: Acquire) -> Outcome<'_, Grant> {
        Box::pin(async move { self.decide(&request) })
    }

    fn release(&self, Release { permit }: Release) -> Outcome<'_, ()> {
        Box::pin(async move {
            if let Some(Ok(permit)) = permit.strip_prefix(&self.prefix).map(str::parse) {
                self.apply(|ledger, now| ledger.release(permit, now));
            }
            Ok(())
        })
    }

    fn throttle(&self, Throttle { key, until }: Throttle) -> Outcome<'_, ()> {
        Box::pin(async move {
            if let Ok(wait) = Duration::try_from(until.duration_since((self.wall_clock)())) {
                self.apply(|ledger, now| ledger.throttle(&key, now.saturating_add(wait), now));
            }
            Ok(())
        })
    }
}
