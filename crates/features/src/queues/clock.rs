//! Time, for deadlines and schedules that outlast the process.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

/// The wall clock, except that time keeps moving forward when the wall clock is set back.
pub fn now() -> Timestamp {
    static LAST: Mutex<Option<(Timestamp, Instant)>> = Mutex::new(None);
    let (wall, mut last) = (Timestamp::now(), LAST.lock());
    let steady = last.map_or(wall, |(then, instant)| after(then, instant.elapsed()));
    if wall >= steady {
        *last = Some((wall, Instant::now()));
    }
    wall.max(steady)
}

pub fn after(start: Timestamp, span: Duration) -> Timestamp {
    start.checked_add(span).unwrap_or(Timestamp::MAX)
}

/// Zero if `then` has passed.
pub fn until(then: Timestamp, now: Timestamp) -> Duration {
    then.duration_since(now).try_into().unwrap_or_default()
}

/// Rounded up, so that no wait ends early.
pub fn millis(span: Duration) -> u64 {
    span.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}
