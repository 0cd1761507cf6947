//! `deliveries:`, which bounds what the store keeps and paces retries.

use std::time::Duration;

use anyhow::{Result, bail};
use lf_yaml::{Value, quoted};

use crate::scalars::{number, positive_duration};

const DAY: Duration = Duration::from_secs(86_400);
const MAX_RETAIN_DAYS: f64 = 3650.0;
/// The default delays, in seconds. Together they come to about a day.
const RETRY_AFTER: [u64; 10] = [2, 10, 30, 120, 600, 1_800, 3_600, 10_800, 21_600, 43_200];

/// The delivery settings that all listens share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deliveries {
    /// How long settled receipts and idempotency keys stay.
    pub retain: Duration,
    /// The most pending and dead items in the whole store, past which the doors refuse events.
    pub max_waiting: u64,
    /// The delay after each failed delivery. A receipt that fails after the last delay is dead.
    pub retry_after: Vec<Duration>,
}

impl Default for Deliveries {
    fn default() -> Self {
        let retry_after = RETRY_AFTER.map(Duration::from_secs).into();
        Self { retain: 14 * DAY, max_waiting: 5_000_000, retry_after }
    }
}

impl Deliveries {
    pub(crate) fn read(value: &Value<'_>) -> Option<Self> {
        let (mut table, defaults) = (value.table()?, Self::default());
        let retain = table.parse("retainDays", days);
        let max_waiting = table.parse("maxWaiting", |text| number(text, 1, u32::MAX.into()));
        let retry_after = table.take("retryAfter").map(|list| list.parse_items(positive_duration));
        table.finish();
        Some(Self {
            retain: retain.unwrap_or(defaults.retain),
            max_waiting: max_waiting.unwrap_or(defaults.max_waiting),
            retry_after: retry_after.unwrap_or(defaults.retry_after),
        })
    }
}

fn days(text: &str) -> Result<Duration> {
    match text.parse::<f64>() {
        Ok(days) if (0.0..=MAX_RETAIN_DAYS).contains(&days) => Ok(DAY.mul_f64(days.abs())),
        _ => bail!(
            "expected a number of days from 0 to {MAX_RETAIN_DAYS}, such as 14 or 0.5, found {}",
            quoted(text)
        ),
    }
}
