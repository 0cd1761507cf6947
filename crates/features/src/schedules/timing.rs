//! When a schedule last ran, and when it runs next.

use std::fmt::Display;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lf_base::{Backoff, clock};
use lf_config::CronSchedule;
use lf_protocol::slots::queue::Item;
use serde::{Deserialize, Serialize};

use crate::queues::stored;

const MIN_POLL_PAUSE: Duration = Duration::from_secs(1);
/// A failed run is retried after this delay, unless the next regular run comes sooner.
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(600));
/// After a smaller step back, a cron line just waits until the clock has caught up.
const MIN_REWIND: SignedDuration = SignedDuration::from_mins(1);

pub enum Cadence {
    /// The first run is at once. The interval is measured from the start of each run.
    Every(Duration),
    At(Box<CronSchedule>),
}

/// The note on a schedule's item. Its times are on the steady clock, except for `cursor`.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct LastRun {
    started: Option<Timestamp>,
    ended: Option<Timestamp>,
    pub error: Option<String>,
    pub failures: u32,
    /// The wall clock time up to which a cron line's ticks are done.
    #[serde(default)]
    cursor: Option<Timestamp>,
    /// How far the wall clock was ahead of the steady clock.
    #[serde(default)]
    skew: SignedDuration,
    /// How often the wall clock has been found behind the cursor.
    #[serde(default)]
    pub rewinds: u32,
    /// When the module has asked to be polled again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub again_at: Option<Timestamp>,
}

/// The time on the steady clock, and on the wall clock that cron lines follow.
#[derive(Clone, Copy)]
pub struct Now {
    steady: Timestamp,
    pub wall: Timestamp,
}

impl Now {
    pub fn read() -> Self {
        Self { steady: clock::now(), wall: Timestamp::now() }
    }
}

impl LastRun {
    /// A note that cannot be read counts as none.
    pub fn of(item: &Item) -> Self {
        let last = item.note.as_deref().and_then(|note| {
            let forget = |error: &_| tracing::warn!("{} forgets its last run: {error}", item.queue);
            stored::read(&item.id, note).inspect_err(forget).ok()
        });
        last.unwrap_or_default()
    }

    /// Takes note of a run that began at `start` and has just ended, and logs a new failure.
    pub fn record(&mut self, name: impl Display, start: Now, error: Option<String>) {
        if let Some(error) = error.as_ref().filter(|_| error != self.error) {
            tracing::warn!("{name} failed, and will be tried again: {error}");
        }
        (self.failures, self.cursor) = match error {
            Some(_) => (self.failures.saturating_add(1), self.cursor),
            None => (0, Some(start.wall)),
        };
        (self.started, self.ended, self.error) = (Some(start.steady), Some(clock::now()), error);
    }

    /// The time until the next poll of an edge.
    pub fn wait_to_poll(&self, interval: Duration, now: Now) -> Duration {
        let until = |time| clock::until(time, now.steady);
        let regular = self.wait(&Cadence::Every(interval), now);
        let earliest = self.ended.map(|ended| until(clock::after(ended, MIN_POLL_PAUSE)));
        regular.min(self.again_at.map_or(Duration::MAX, until)).max(earliest.unwrap_or_default())
    }

    /// Brings back the times that a wrong clock has left in the future, and returns the cursor.
    pub fn correct(&mut self, created: Timestamp, now: Now) -> Timestamp {
        let mut cursor = self.cursor.or(self.started).unwrap_or(created);
        if cursor.duration_since(now.wall) >= MIN_REWIND {
            self.rewinds = self.rewinds.saturating_add(1);
        }
        let skew = now.wall.duration_since(now.steady);
        let step = skew.saturating_sub(self.skew);
        if step.abs() >= clock::MIN_STEP {
            self.skew = skew;
            // A step forward may be a correction, so the ticks that it skips count as missed.
            if step.is_negative() && self.cursor > Some(now.wall) {
                cursor = cursor.checked_add(step).unwrap_or(cursor);
            }
        }
        self.started = self.started.map(|started| started.min(now.steady));
        self.ended = self.ended.map(|ended| ended.min(now.steady));
        *self.cursor.insert(cursor.min(now.wall))
    }

    /// The time until the next run.
    pub fn wait(&self, cadence: &Cadence, now: Now) -> Duration {
        let regular = match cadence {
            Cadence::Every(every) => self.started.map_or(Duration::ZERO, |started| {
                clock::until(clock::after(started, *every), now.steady)
            }),
            Cadence::At(cron) => {
                let tried = if self.failures > 0 { self.started_at() } else { self.cursor };
                let next = tried.and_then(|tried| cron.after(tried));
                clock::until(next.unwrap_or(Timestamp::MAX), now.wall)
            }
        };
        let Some(ended) = self.ended.filter(|_| self.failures > 0) else { return regular };
        regular.min(clock::until(clock::after(ended, BACKOFF.delay(self.failures)), now.steady))
    }

    /// When the last run started, by the wall clock.
    pub fn started_at(&self) -> Option<Timestamp> {
        self.started?.checked_add(self.skew).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_run_follows_the_last_start_or_a_short_pause_after_a_failure() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let wait = |failures, now| {
            let (started, ended) = (Some(at(100)), Some(at(110)));
            let last = LastRun { started, ended, failures, ..LastRun::default() };
            let now = Now { steady: at(now), wall: at(0) };
            last.wait(&Cadence::Every(Duration::from_secs(60)), now).as_secs()
        };
        let first = LastRun::default().wait(&Cadence::Every(Duration::MAX), Now::read());
        assert_eq!(first, Duration::ZERO);
        assert_eq!([wait(0, 110), wait(0, 160), wait(0, 9000)], [50, 0, 0]);
        assert_eq!([wait(1, 110), wait(3, 110), wait(30, 110)], [1, 4, 50]);
    }

    #[test]
    fn an_edge_is_polled_when_its_module_asks_but_not_within_a_second() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let wait = |again_at: Option<i64>| {
            let (started, ended, again_at) = (Some(at(100)), Some(at(110)), again_at.map(at));
            let last = LastRun { started, ended, again_at, ..LastRun::default() };
            last.wait_to_poll(Duration::from_secs(60), Now { steady: at(110), wall: at(0) })
                .as_secs()
        };
        assert_eq!([None, Some(900), Some(120), Some(0)].map(wait), [50, 50, 10, 1]);
    }
}
