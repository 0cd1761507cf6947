//! `deliveries:`, which bounds what the store keeps and paces retries.

use std::time::Duration;

use lf_yaml::{Value, quoted};

use super::supervision::number;
use super::timeouts::above_zero;

const DAY: Duration = Duration::from_secs(86_400);
const MAX_RETAIN_DAYS: f64 = 3650.0;
/// In seconds. Together they come to about a day.
const RETRY_AFTER: [u64; 10] = [2, 10, 30, 120, 600, 1_800, 3_600, 10_800, 21_600, 43_200];

/// What holds for every listen's receipts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deliveries {
    /// How long settled receipts and idempotency keys stay.
    pub retain: Duration,
    /// The most pending and dead items in the whole store, past which the doors refuse events.
    pub max_waiting: u64,
    /// The pause after each failed delivery. One that fails after the last is dead.
    pub retry_after: Vec<Duration>,
}

impl Default for Deliveries {
    fn default() -> Self {
        let retry_after = RETRY_AFTER.map(Duration::from_secs).into();
        Self { retain: 14 * DAY, max_waiting: 5_000_000, retry_after }
    }
}

impl Deliveries {
    pub(super) fn read(value: &Value<'_>) -> Option<Self> {
        let (mut table, usual) = (value.table()?, Self::default());
        let retain = table.take("retainDays").and_then(|it| it.parse(days));
        let max_waiting = table.take("maxWaiting");
        let max_waiting = max_waiting.and_then(|it| it.parse(|it| number(it, 1, u32::MAX.into())));
        let retry_after = table.take("retryAfter").map(|it| it.items());
        let pauses = |it: Vec<Value<'_>>| it.iter().filter_map(|it| it.parse(above_zero)).collect();
        table.finish();
        Some(Self {
            retain: retain.unwrap_or(usual.retain),
            max_waiting: max_waiting.unwrap_or(usual.max_waiting),
            retry_after: retry_after.map_or(usual.retry_after, pauses),
        })
    }
}

fn days(text: &str) -> Result<Duration, String> {
    match text.parse::<f64>() {
        Ok(days) if (0.0..=MAX_RETAIN_DAYS).contains(&days) => Ok(DAY.mul_f64(days.abs())),
        _ => Err(format!(
            "expected a number of days from 0 to {MAX_RETAIN_DAYS}, such as 14 or 0.5, found {}",
            quoted(text)
        )),
    }
}
