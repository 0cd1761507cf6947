//! How long to wait before starting a service that keeps failing.

use std::time::Duration;

use lf_base::Backoff;

pub const MIN_PAUSE: Duration = Duration::from_millis(100);
pub const MAX_PAUSE: Duration = Duration::from_secs(30);
/// The loss of an instance that served this long begins a new count. runit and s6 use the same
/// value, which keeps a lasting crash loop to one turn a second.
pub const STABLE_UPTIME: Duration = Duration::from_secs(1);

/// The count of losses in a row.
#[derive(Debug, Default)]
pub struct RestartBackoff(u32);

impl RestartBackoff {
    /// The pause after losing an instance. `uptime` is `None` if it was never ready. `jitter` is
    /// in `0..1`, and moves the pause by up to a fifth either way.
    pub fn after_loss(&mut self, uptime: Option<Duration>, jitter: f64) -> Duration {
        let earlier = match uptime {
            Some(uptime) if uptime >= STABLE_UPTIME => 0,
            Some(_) => self.0,
            None => self.0.max(1),
        };
        self.0 = earlier.saturating_add(1);
        if earlier == 0 {
            return Duration::ZERO;
        }
        let base = Backoff::new(MIN_PAUSE, MAX_PAUSE).delay(earlier);
        let millis = base.mul_f64(0.8 + 0.4 * jitter).as_millis();
        Duration::from_millis(millis as u64).clamp(MIN_PAUSE, MAX_PAUSE)
    }
}
