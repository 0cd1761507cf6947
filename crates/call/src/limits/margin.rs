//! Room for the time that a request takes to reach its provider.
//!
//! The limiter counts a request when it is granted, and the provider when it arrives. If one
//! request is slow to arrive and the one that takes its place in the window is quick, the provider
//! sees both in one window. A request has surely arrived once it is answered, so its place is kept
//! a little longer: until a window after its answer, or after [`slack`] if that comes first.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// The share of a window that may be given up, which is also the most of a limit that goes unused.
const MAX_SLACK_SHARE: f64 = 0.08;
const MAX_SLACK: Duration = Duration::from_secs(2);

/// The latest arrival of each of a bucket's recent requests, in the order of their grants.
#[derive(Debug, Default)]
pub struct Margin {
    arrivals: VecDeque<Instant>,
    /// The number of the first request in `arrivals`.
    first: u64,
}

fn slack(window: Duration) -> Duration {
    window.mul_f64(MAX_SLACK_SHARE).min(MAX_SLACK)
}

impl Margin {
    /// Until when the next request should hold back, if only the margin stands in its way. A wait
    /// for the window itself is left to the limiter.
    pub fn hold_until(&self, calls: u64, window: Duration, now: Instant) -> Option<Instant> {
        self.full_until(calls, window, now).filter(|&free| free - now <= 2 * slack(window))
    }

    /// Until when this host's own requests fill the window, if they do.
    pub fn full_until(&self, calls: u64, window: Duration, now: Instant) -> Option<Instant> {
        let predecessor = self.arrivals.len().checked_sub(usize::try_from(calls).ok()?)?;
        Some(*self.arrivals.get(predecessor)? + window).filter(|&free| now < free)
    }

    /// How many requests, up to `most`, can go now without waiting for this host's earlier ones.
    pub fn room(&self, calls: u64, window: Duration, now: Instant, most: usize) -> usize {
        let (calls, taken) = (usize::try_from(calls).unwrap_or(usize::MAX), self.arrivals.len());
        let unused = calls.saturating_sub(taken).min(most);
        let predecessors = self.arrivals.iter().skip(taken.saturating_sub(calls));
        unused + predecessors.take(most - unused).take_while(|&&at| at + window <= now).count()
    }

    /// Records a grant, and returns its number.
    pub fn granted(&mut self, calls: u64, window: Duration, now: Instant) -> u64 {
        while self.arrivals.len() as u64 >= calls.max(1)
            || self.arrivals.front().is_some_and(|&arrival| arrival + window <= now)
        {
            self.arrivals.pop_front();
            self.first += 1;
        }
        self.arrivals.push_back(now + slack(window));
        self.first + self.arrivals.len() as u64 - 1
    }

    pub fn answered(&mut self, number: u64, now: Instant) {
        let index = number.checked_sub(self.first).and_then(|index| usize::try_from(index).ok());
        if let Some(arrival) = index.and_then(|index| self.arrivals.get_mut(index)) {
            *arrival = now.min(*arrival);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_kept_until_a_window_after_its_answer_or_its_slack() {
        let (start, window) = (Instant::now(), Duration::from_secs(1));
        let at = |millis| start + Duration::from_millis(millis);
        let mut margin = Margin::default();
        let quick = margin.granted(2, window, at(0));
        assert_eq!(margin.hold_until(2, window, at(0)), None);
        let slow = margin.granted(2, window, at(0));
        margin.answered(quick, at(30));
        margin.answered(slow, at(600));

        assert_eq!(margin.hold_until(2, window, at(700)), None, "that wait is the limiter's");
        assert_eq!(margin.hold_until(2, window, at(1000)), Some(at(1030)));
        assert_eq!(margin.hold_until(2, window, at(1030)), None);
        assert_eq!([1000, 1030, 1080].map(|now| margin.room(2, window, at(now), 9)), [0, 1, 2]);
        assert_eq!([1, 9].map(|most| margin.room(5, window, at(1030), most)), [1, 4]);
        margin.granted(2, window, at(1030));
        assert_eq!(margin.hold_until(2, window, at(1030)), Some(at(1080)));
    }
}
