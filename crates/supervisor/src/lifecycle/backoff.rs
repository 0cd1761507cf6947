//! How long to wait before starting a module that keeps failing.

use std::time::Duration;

pub const SHORTEST: Duration = Duration::from_millis(100);
pub const LONGEST: Duration = Duration::from_secs(30);
/// A copy that served this long had been up, and its loss begins a new count. With runit's and
/// s6's value, no crash loop turns faster than once a second for long.
pub const STABLE: Duration = Duration::from_secs(1);

/// The count of losses in a row.
#[derive(Debug, Default)]
pub struct Backoff(u32);

impl Backoff {
    /// The pause after losing a copy that was ready for `uptime`, or never. `jitter` is in `0..1`.
    pub fn after_loss(&mut self, uptime: Option<Duration>, jitter: f64) -> Duration {
        let earlier = match uptime {
            Some(uptime) if uptime >= STABLE => 0,
            Some(_) => self.0,
            None => self.0.max(1),
        };
        self.0 = earlier.saturating_add(1);
        let Some(doublings) = earlier.checked_sub(1) else { return Duration::ZERO };
        let base = SHORTEST.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST);
        let millis = base.mul_f64(0.8 + 0.4 * jitter).as_millis();
        Duration::from_millis(millis as u64).clamp(SHORTEST, LONGEST)
    }
}
