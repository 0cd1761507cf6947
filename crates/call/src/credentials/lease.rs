//! A lock that one process at a time can hold, among all the processes that share a store.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use lf_base::json;
use lf_protocol::slots::KvClient;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::vault::Vault;

/// A holder rewrites its lease this often.
pub const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// A lease that a waiter has seen unchanged for this long has lost its holder. Each waiter goes by
/// its own monotonic clock, so no two clocks need agree.
pub const LEASE_TIMEOUT: Duration = Duration::from_secs(10);
/// A waiter polls, because no event announces another process's release.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `work` while holding the lease at `path`.
pub async fn with_lease<F: Future>(vault: &Vault, path: &str, work: F) -> Result<F::Output> {
    let mut held = acquire(vault, path).await?;
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = renew(vault, path, &mut held) => match never {},
    };
    // If the release fails, the lease times out.
    let _ = vault.kv.compare_and_set(path, Some(held), RawValue::NULL.to_owned()).await;
    Ok(outcome)
}

async fn acquire(vault: &Vault, path: &str) -> Result<Box<RawValue>> {
    let (mut seen, mut since) = (String::new(), Instant::now());
    loop {
        let found = vault.kv.get(path).await?;
        let holder = found.as_deref().unwrap_or(RawValue::NULL).get();
        if holder != seen {
            (seen, since) = (holder.to_owned(), Instant::now());
        }
        let mine = new_token();
        if (holder == "null" || since.elapsed() >= LEASE_TIMEOUT)
            && vault.kv.compare_and_set(path, found, mine.clone()).await?
        {
            return Ok(mine);
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// The work goes on even if the lease is lost: a token that has been rotated must be saved.
async fn renew(vault: &Vault, path: &str, held: &mut Box<RawValue>) -> Infallible {
    loop {
        sleep(RENEW_INTERVAL).await;
        let next = new_token();
        if let Ok(true) = vault.kv.compare_and_set(path, Some(held.clone()), next.clone()).await {
            *held = next;
        }
    }
}

fn new_token() -> Box<RawValue> {
    json::raw(&format!("{:032x}", rand::random::<u128>()))
}
