//! The store's time: microseconds since 1970 by the wall clock, but never running back.

use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;

/// A century. Longer durations are capped, so that no sum overflows.
const MAX_DURATION_MS: u64 = 100 * 365 * 24 * 60 * 60 * 1000;

pub(crate) fn now() -> i64 {
    static CLOCK: Mutex<Clock> = Mutex::new(Clock(None));
    let mut clock = CLOCK.lock();
    // 0 stands for "due" in the file.
    clock.read(Timestamp::now().as_microsecond().max(1), Instant::now())
}

/// Converts milliseconds to the clock's unit.
pub(crate) fn micros(ms: u64) -> i64 {
    (ms.min(MAX_DURATION_MS) * 1000).cast_signed()
}

/// Rounds up, so that whoever sleeps this long does not wake early.
pub(crate) fn ms_until(at: i64, now: i64) -> u64 {
    u64::try_from(at.saturating_sub(now)).unwrap_or(0).div_ceil(1000)
}

/// The last wall clock reading that was accepted, and when it was taken.
struct Clock(Option<(i64, Instant)>);

impl Clock {
    fn read(&mut self, wall: i64, instant: Instant) -> i64 {
        let projected = self.0.map(|(then, taken)| then + (instant - taken).as_micros() as i64);
        projected.filter(|&projected| projected >= wall).unwrap_or_else(|| {
            self.0 = Some((wall, instant));
            wall
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_follows_a_step_forward_and_keeps_running_after_a_step_back() {
        let (mut clock, start) = (Clock(None), Instant::now());
        let readings = [(1000, 0), (5000, 10), (200, 20), (210, 30), (6000, 40)]
            .map(|(wall, elapsed)| clock.read(wall, start + Duration::from_micros(elapsed)));
        assert_eq!(readings, [1000, 5000, 5010, 5020, 6000]);
    }
}
