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
    let holder = format!("{:032x}", rand::random::<u128>());
    acquire(vault, path, &holder).await?;
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = renew(vault, path, &holder) => match never {},
    };
    // If the release fails, the lease times out.
    replace(vault, path, &holder, RawValue::NULL.to_owned()).await;
    Ok(outcome)
}

async fn acquire(vault: &Vault, path: &str, holder: &str) -> Result<()> {
    let (mut seen, mut since) = (String::new(), Instant::now());
    loop {
        let found = vault.kv.get(path).await?;
        let token = found.as_deref().unwrap_or(RawValue::NULL).get();
        if token != seen {
            (seen, since) = (token.to_owned(), Instant::now());
        }
        if (token == "null" || since.elapsed() >= LEASE_TIMEOUT)
            && vault.kv.compare_and_set(path, found, new_token(holder)).await?
        {
            return Ok(());
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// The work goes on even if the lease is lost: a token that has been rotated must be saved.
async fn renew(vault: &Vault, path: &str, holder: &str) -> Infallible {
    loop {
        sleep(RENEW_INTERVAL).await;
        replace(vault, path, holder, new_token(holder)).await;
    }
}

/// Writes `next` if `holder` still has the lease. The token is read first, because a renewal whose
/// answer was lost may have changed it.
async fn replace(vault: &Vault, path: &str, holder: &str, next: Box<RawValue>) {
    if let Ok(Some(token)) = vault.kv.get(path).await
        && token.get().contains(holder)
    {
        let _ = vault.kv.compare_and_set(path, Some(token), next).await;
    }
}

fn new_token(holder: &str) -> Box<RawValue> {
    json::raw(&format!("{holder}.{:08x}", rand::random::<u32>()))
}
