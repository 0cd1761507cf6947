//! Lets one process at a time refresh a credential, among all that share a store.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::value::{RawValue, to_raw_value};
use tokio::time::{Instant, sleep};

use super::vault::Vault;

/// A holder rewrites its lease this often.
const RENEWAL: Duration = Duration::from_secs(2);
/// A lease that a waiter has seen unchanged for this long has lost its holder. Each waiter goes by
/// its own monotonic clock, so no two clocks need agree.
const LAPSE: Duration = Duration::from_secs(10);
/// No event tells of another process's release.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// Runs `work` while holding the lease at `place`.
pub async fn with_lease<T>(
    vault: &Vault,
    place: &str,
    work: impl Future<Output = T>,
) -> anyhow::Result<T> {
    let mut held = acquire(vault, place).await?;
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = renew(vault, place, &mut held) => match never {},
    };
    // If this fails, the lease lapses.
    let _ = vault.swap(place, Some(held), RawValue::NULL.to_owned()).await;
    Ok(outcome)
}

async fn acquire(vault: &Vault, place: &str) -> anyhow::Result<Box<RawValue>> {
    let (mut seen, mut since) = (String::new(), Instant::now());
    loop {
        let found = vault.get(place).await?;
        let holder = found.as_deref().unwrap_or(RawValue::NULL).get();
        if holder != seen {
            (seen, since) = (holder.to_owned(), Instant::now());
        }
        let mine = mark();
        if (holder == "null" || since.elapsed() >= LAPSE)
            && vault.swap(place, found, mine.clone()).await?
        {
            return Ok(mine);
        }
        sleep(LOOK_AGAIN).await;
    }
}

/// The work goes on even if the lease is lost: a token that has been rotated must be kept.
async fn renew(vault: &Vault, place: &str, held: &mut Box<RawValue>) -> Infallible {
    loop {
        sleep(RENEWAL).await;
        let next = mark();
        if let Ok(true) = vault.swap(place, Some(held.clone()), next.clone()).await {
            *held = next;
        }
    }
}

fn mark() -> Box<RawValue> {
    to_raw_value(&format!("{:032x}", rand::random::<u128>())).unwrap_or_default()
}
