//! How long to wait before trying again.

use std::time::Duration;

/// A delay that doubles after each failure, from `first` up to `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub first: Duration,
    pub max: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, max: Duration) -> Self {
        Self { first, max }
    }

    /// The delay after this many failures in a row, counted from 1.
    pub fn delay(self, failures: u32) -> Duration {
        self.first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(self.max)
    }

    /// A random delay between half of [`delay`](Self::delay) and all of it, so that callers that
    /// failed together do not try again together.
    pub fn jittered(self, failures: u32) -> Duration {
        let half = self.delay(failures) / 2;
        half + half.mul_f64(rand::random())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));

    #[test]
    fn the_delay_doubles_up_to_the_maximum() {
        let seconds = [1, 2, 3, 4, u32::MAX].map(|failures| BACKOFF.delay(failures).as_secs());
        assert_eq!(seconds, [1, 2, 4, 5, 5]);
    }

    #[test]
    fn jitter_takes_off_at_most_half() {
        let range = Duration::from_secs(2)..=Duration::from_secs(4);
        assert!((0..1000).all(|_| range.contains(&BACKOFF.jittered(3))));
    }
}
