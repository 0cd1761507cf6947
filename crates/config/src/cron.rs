//! When a cron line ticks in a time zone, including where the zone's clocks change.
//!
//! A line that ticks in every hour keeps its rhythm in real time. Any other line names times of
//! day, and each of those comes once: at its first occurrence if the clocks repeat it, and at the
//! change itself if they skip it.

use anyhow::{Result, anyhow, ensure};
use croner::Cron;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

const SECOND: SignedDuration = SignedDuration::from_secs(1);
const MAX_FIELDS: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub struct CronSchedule {
    cron: Cron,
    zone: TimeZone,
}

impl CronSchedule {
    /// An error completes a sentence that begins with the name of the key that holds `line`.
    pub fn parse(line: &str, zone: TimeZone) -> Result<Self> {
        let invalid = "is not a cron expression such as `0 9 * * 1`";
        let cron: Cron = line.parse().map_err(|error| anyhow!("{invalid}: {error}"))?;
        // A line with a year would be valid today, and keep the host from starting some day.
        let has_year = line.split_whitespace().nth(MAX_FIELDS).is_some_and(|year| year != "*");
        ensure!(!has_year, "names a year; use five fields, or six with seconds first");
        let epoch = TimeZone::UTC.to_datetime(Timestamp::UNIX_EPOCH);
        ensure!(
            cron.find_next_occurrence(&epoch, true).is_ok(),
            "can never fire, since no date has that day and month; correct one of them"
        );
        Ok(Self { cron, zone })
    }

    /// Whether the line ticks in every hour of its days, and so names no time of day.
    pub fn is_hourly(&self) -> bool {
        (0..24).all(|hour| self.cron.pattern.hour_match(hour).unwrap_or(false))
    }

    /// The first tick after `time`, if there ever is one.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let time = Timestamp::from_second(time.as_second()).ok()?;
        if self.is_hourly() {
            return self.first_match_from(time.checked_add(SECOND).ok()?);
        }
        let mut local = self.zone.to_datetime(time);
        loop {
            local = self.cron.find_next_occurrence(&local, false).ok()?;
            if let tick = self.only_instant(local)?
                && tick > time
            {
                return Some(tick);
            }
        }
    }

    /// The last tick that is not after `time`, among those after `since`.
    pub fn latest(&self, since: Timestamp, time: Timestamp) -> Option<Timestamp> {
        let is_due = |tick: &Timestamp| *tick <= time;
        let mut latest = self.after(since).filter(is_due)?;
        // Bisects, since a long stop may have missed millions of ticks. None lies past `end`.
        let mut end = time;
        while latest < end && self.after(latest).is_some_and(|tick| is_due(&tick)) {
            let middle =
                Timestamp::from_second(latest.as_second().midpoint(end.as_second())).ok()?;
            match self.after(middle).filter(is_due) {
                Some(tick) => latest = tick,
                None => end = middle,
            }
        }
        Some(latest)
    }

    /// The first instant from `start` on at which the zone's clocks show a matching time.
    fn first_match_from(&self, mut start: Timestamp) -> Option<Timestamp> {
        loop {
            let offset = self.zone.to_offset(start);
            let local = self.cron.find_next_occurrence(&offset.to_datetime(start), true).ok()?;
            let tick = offset.to_timestamp(local).ok()?;
            match self.next_change(start) {
                Some(change) if change <= tick => start = change,
                _ => return Some(tick),
            }
        }
    }

    fn only_instant(&self, local: DateTime) -> Option<Timestamp> {
        let instants = self.zone.to_ambiguous_timestamp(local);
        let is_skipped = matches!(instants.offset(), AmbiguousOffset::Gap { .. });
        let earlier = instants.earlier().ok()?;
        if is_skipped { self.next_change(earlier) } else { Some(earlier) }
    }

    fn next_change(&self, time: Timestamp) -> Option<Timestamp> {
        self.zone.following(time).next().map(|change| change.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_tick_is_the_last_that_stepping_forwards_finds() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for line in ["30 2 * * *", "*/20 2,3 * * *", "15 * * * *"] {
            for start in ["2027-03-27T00:00:00Z", "2027-10-30T00:00:00Z"] {
                let cron = CronSchedule::parse(line, zone.clone()).unwrap();
                let since: Timestamp = start.parse().unwrap();
                let (mut last, mut next) = (None, cron.after(since).unwrap());
                for _ in 0..60 {
                    assert_eq!(cron.latest(since, next - SECOND), last, "{line}");
                    assert_eq!(cron.latest(since, next), Some(next), "{line}");
                    (last, next) = (Some(next), cron.after(next).unwrap());
                }
            }
        }
    }
}
