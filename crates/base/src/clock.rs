//! The steady clock, for deadlines and ages that outlast the process.
//!
//! It starts at the wall clock's time, and from then on counts the time that really passes,
//! including a suspend. Setting the wall clock does not move it. A stored [`Reading`] carries it
//! over to the next process.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use nix::time::{ClockId, clock_gettime};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// A smaller difference between two clocks is taken for noise.
pub const MIN_STEP: SignedDuration = SignedDuration::from_secs(1);
/// The most time that is lost if the machine reboots with its wall clock behind.
const MAX_READING_AGE: Duration = Duration::from_secs(60);

/// The steady time at which the uptime was zero.
static BOOTED_AT: LazyLock<Mutex<Timestamp>> =
    LazyLock::new(|| Mutex::new(before(Timestamp::now(), uptime())));
static BOOT_ID: LazyLock<Option<String>> = LazyLock::new(|| {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(id.trim().to_owned())
});

pub fn now() -> Timestamp {
    let booted_at = *BOOTED_AT.lock();
    after(booted_at, uptime())
}

/// Sets the steady clock of the whole process. Call it before any time is stored.
pub fn set(now: Timestamp) {
    *BOOTED_AT.lock() = before(now, uptime());
}

/// How far the wall clock is ahead of the steady clock.
pub fn skew() -> SignedDuration {
    let now = now();
    Timestamp::now().duration_since(now)
}

/// A steady time as the wall clock has it. The two are equal unless the wall clock has been set.
pub fn to_wall(time: Timestamp) -> Timestamp {
    shifted(time, skew())
}

pub fn from_wall(time: Timestamp) -> Timestamp {
    shifted(time, -skew())
}

fn shifted(time: Timestamp, step: SignedDuration) -> Timestamp {
    time.checked_add(step).ok().filter(|_| step.abs() >= MIN_STEP).unwrap_or(time)
}

/// The time since the machine booted. Unlike an `Instant`, it goes on during a suspend.
pub fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;
    // The call fails only for a clock that the system does not have.
    clock_gettime(CLOCK).map(Duration::from).unwrap_or_default()
}

pub fn after(start: Timestamp, span: Duration) -> Timestamp {
    start.checked_add(span).unwrap_or(Timestamp::MAX)
}

fn before(end: Timestamp, span: Duration) -> Timestamp {
    end.checked_sub(span).unwrap_or(Timestamp::MIN)
}

/// Zero if `then` has passed.
pub fn until(then: Timestamp, now: Timestamp) -> Duration {
    then.duration_since(now).try_into().unwrap_or_default()
}

/// Rounded up, so that no wait ends early.
pub fn millis(span: Duration) -> u64 {
    span.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

/// The machine's clocks at one moment, from which a later process can tell how long ago that was.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Reading {
    boot: Option<String>,
    uptime: Duration,
    wall: Timestamp,
}

impl Reading {
    pub fn take() -> Self {
        Self { boot: BOOT_ID.clone(), uptime: uptime(), wall: Timestamp::now() }
    }

    /// Exact within one boot. Across a reboot there is only the wall clock to go by.
    pub fn elapsed(&self) -> Duration {
        self.elapsed_until(&Self::take())
    }

    /// Whether to store a new reading, because this one would mislead after a reboot.
    pub fn is_stale(&self) -> bool {
        let elapsed = self.elapsed();
        let step = Timestamp::now().duration_since(after(self.wall, elapsed));
        elapsed >= MAX_READING_AGE || step.abs() >= MIN_STEP
    }

    fn elapsed_until(&self, later: &Self) -> Duration {
        let is_same_boot = self.boot.is_some() && self.boot == later.boot;
        let by_uptime = later.uptime.checked_sub(self.uptime).filter(|_| is_same_boot);
        by_uptime.unwrap_or_else(|| until(later.wall, self.wall))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wall_clock_counts_only_across_a_reboot_and_only_forwards() {
        let reading = |boot: &str, uptime, wall| Reading {
            boot: Some(boot.into()),
            uptime: Duration::from_secs(uptime),
            wall: Timestamp::from_second(wall).unwrap(),
        };
        let elapsed = |later| reading("a", 10, 1000).elapsed_until(&later).as_secs();
        assert_eq!([reading("a", 15, 9000), reading("a", 15, 0)].map(elapsed), [5, 5]);
        assert_eq!([reading("b", 15, 9000), reading("b", 15, 0)].map(elapsed), [8000, 0]);
    }
}
