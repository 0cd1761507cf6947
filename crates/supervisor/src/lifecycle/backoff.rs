//! How long to wait before starting a service that keeps failing.

use std::time::Duration;

use lf_base::Backoff;
use tokio::time::Instant;

use super::events::Loss;

pub const MIN_PAUSE: Duration = Duration::from_millis(100);
pub const MAX_PAUSE: Duration = Duration::from_secs(30);
/// The loss of an instance that served this long begins a new count. runit and s6 use the same
/// value, which keeps a lasting crash loop to one turn a second.
pub const STABLE_UPTIME: Duration = Duration::from_secs(1);

/// The losses of the current generation's instances.
#[derive(Debug, Default)]
pub struct Losses {
    in_a_row: u32,
    pub paused_until: Option<Instant>,
    /// Lost instances whose replacements have not been launched yet.
    pub pending_restarts: usize,
    /// Lost instances that the restart policy does not replace.
    pub permanent: Vec<Loss>,
}

impl Losses {
    /// The pause after losing an instance. `uptime` is `None` if it was never ready. `jitter` is
    /// in `0..1`, and moves the pause by up to a fifth either way.
    pub fn next_pause(&mut self, uptime: Option<Duration>, jitter: f64) -> Duration {
        let earlier = match uptime {
            Some(uptime) if uptime >= STABLE_UPTIME => 0,
            Some(_) => self.in_a_row,
            None => self.in_a_row.max(1),
        };
        self.in_a_row = earlier.saturating_add(1);
        if earlier == 0 {
            return Duration::ZERO;
        }
        let base = Backoff::new(MIN_PAUSE, MAX_PAUSE).delay(earlier);
        let millis = base.mul_f64(0.8 + 0.4 * jitter).as_millis();
        Duration::from_millis(millis as u64).clamp(MIN_PAUSE, MAX_PAUSE)
    }
}
