//! Deadlines for requests, and repeating those that are safe to repeat while the host is away.

use std::time::Duration;

use lf_base::Backoff;
use lf_protocol::display_duration;

use crate::error::{Error, Result};

/// For a request that a working host answers at once.
pub const QUICK_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one request waits for a receipt, or for the end of an await.
pub const LONG_POLL: Duration = Duration::from_secs(30);
const AFTER_OUTAGE: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(5));

pub async fn within<T>(limit: Duration, request: impl Future<Output = Result<T>>) -> Result<T> {
    let timed_out = |_| Error::Lost(format!("it was silent for {}", display_duration(limit)));
    tokio::time::timeout(limit, request).await.map_err(timed_out)?
}

/// Repeats `request` until the host answers it. `wait` is how long the host may hold its answer.
/// The request must do no harm if it takes effect twice.
pub async fn through_outages<T, F: Future<Output = Result<T>>>(
    wait: Duration,
    request: impl Fn() -> F,
) -> Result<T> {
    let mut failures = 0_u32;
    loop {
        match within(wait + QUICK_TIMEOUT, request()).await {
            Err(error) if is_transient(&error) => {
                if failures == 0 {
                    tracing::warn!("{error}; trying again until it answers");
                }
            }
            outcome => return outcome,
        }
        failures = failures.saturating_add(1);
        tokio::time::sleep(AFTER_OUTAGE.jittered(failures)).await;
    }
}

fn is_transient(error: &Error) -> bool {
    matches!(
        error,
        Error::Unreachable { .. }
            | Error::Lost(_)
            | Error::Refused { status: 408 | 429 | 500.., .. }
    )
}
