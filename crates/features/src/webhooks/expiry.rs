//! When a subscription that expires is renewed. Free of I/O.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use lf_base::json;
use serde::{Deserialize, Serialize};

const MARGIN: SignedDuration = SignedDuration::from_hours(24);
/// Paces the renewals of a subscription that they do not extend.
const MIN_WAIT: SignedDuration = SignedDuration::from_millis(250);

/// Both times are on the wall clock, which is all that a provider knows.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Expiry {
    /// `None` after a refresh that gave no new time.
    pub at: Option<Timestamp>,
    renew_at: Timestamp,
}

impl Expiry {
    /// A day before `at`, or halfway there if under two days remain.
    pub fn new(at: Timestamp, now: Timestamp) -> Self {
        let left = at.duration_since(now);
        let wait = left.saturating_sub(MARGIN).max(left / 2).max(MIN_WAIT);
        Self { at: Some(at), renew_at: now.checked_add(wait).unwrap_or(at) }
    }

    /// Reads a module's `expiresAt`.
    pub fn parse(text: &str, now: Timestamp) -> Result<Self> {
        let shown = json::excerpt(&json::raw(text));
        let at = text.parse().ok().with_context(|| format!("`expiresAt` {shown} is no instant"))?;
        ensure!(at > now, "`expiresAt` {shown} has passed; check this machine's clock");
        Ok(Self::new(at, now))
    }

    /// After a refresh that gave no time, the subscription may or may not still expire. So it is
    /// ensured once more when it would have.
    pub fn unconfirmed(self) -> Self {
        Self { at: None, renew_at: self.at.unwrap_or(self.renew_at) }
    }

    pub fn is_due(self, now: Timestamp) -> bool {
        self.renew_at <= now || self.has_lapsed(now)
    }

    pub fn has_lapsed(self, now: Timestamp) -> bool {
        self.at.is_some_and(|at| at <= now)
    }

    /// The next time at which something is to be done. A failed renewal has its own retries.
    pub fn next_after(self, now: Timestamp) -> Option<Timestamp> {
        self.at.into_iter().chain([self.renew_at]).filter(|&time| time > now).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_is_a_day_early_or_halfway() {
        let hour = |hours: i64| Timestamp::from_second(hours * 3600).unwrap();
        let renewal = |expires| Expiry::new(hour(expires), hour(0)).renew_at;
        assert_eq!([168, 48, 46, 2].map(renewal), [144, 24, 23, 1].map(hour));
    }
}
