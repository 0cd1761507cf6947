//! Receipts for an application that fetches its own: `claim`, `ack` and `nack`.

use std::sync::Arc;
use std::time::Duration;

use lf_api::receipts::{ClaimRequest, Claims, Receipt};
use lf_protocol::slots::queue::{Claim, Fate, MAX_ITEMS, Settle, Settlement};
use tokio::time::{Instant, timeout};

use super::deliver::after_failure;
use super::duty::Duty;
use super::worker::Verdict;
use super::{EventError, Events, LONGEST_WAIT};

const DEFAULT_MAX: u32 = 100;
const DEFAULT_LEASE_MS: u64 = 30_000;
const LONGEST_LEASE_MS: u64 = 12 * 3_600_000;

impl Events {
    pub async fn claim(
        &self,
        listen: &str,
        terms: ClaimRequest,
    ) -> Result<Vec<Receipt>, EventError> {
        let max = within("max", terms.max.unwrap_or(DEFAULT_MAX), MAX_ITEMS)?;
        let lease_ms =
            within("leaseMs", terms.lease_ms.unwrap_or(DEFAULT_LEASE_MS), LONGEST_LEASE_MS)?;
        let until =
            Instant::now() + Duration::from_millis(terms.wait_ms.unwrap_or(0)).min(LONGEST_WAIT);
        let queue = self.queue_of(listen).await?;
        let mut ear = self.bells.listen(queue.clone());
        loop {
            if self.plan().listens.get(listen).is_some_and(|listen| listen.fire.is_some()) {
                return Err(EventError::Fires(listen.into()));
            }
            let mark = rand::random();
            let claimed =
                self.store.claim(Claim { queue: queue.clone(), max, lease_ms, mark }).await?;
            let (mut receipts, mut unreadable) = (Vec::with_capacity(claimed.items.len()), None);
            for item in &claimed.items {
                if !self.proves_echo(item).await {
                    let claim = Some(format!("{}.{}.{mark}", item.id, item.attempts));
                    match super::receipt::delivered(item) {
                        Ok(receipt) => receipts.push(Receipt { claim, ..receipt }),
                        Err(error) => unreadable = Some(error),
                    }
                }
            }
            // It comes due again with its lease, and must not hold back the others each time.
            match unreadable {
                Some(error) if receipts.is_empty() => return Err(error),
                Some(error) => tracing::error!("listen `{listen}`: {error}"),
                None => {}
            }
            let due = claimed.next_due_ms.map_or(LONGEST_WAIT, Duration::from_millis);
            let news = async { drop(timeout(due, ear.rung()).await) };
            // If all were echoes, there may be more behind them.
            if !receipts.is_empty() || (claimed.items.is_empty() && !self.hears(news, until).await)
            {
                return Ok(receipts);
            }
        }
    }

    /// Counts the claims that still stood.
    pub async fn ack(&self, listen: &str, claims: Claims) -> Result<u64, EventError> {
        let done = |_| Verdict { fate: Fate::Done, note: Some(String::new()) };
        self.settle_claims(listen, &claims.claims, done).await
    }

    pub async fn nack(self: &Arc<Self>, listen: &str, claims: Claims) -> Result<u64, EventError> {
        let (plan, error) = (self.plan(), claims.error.as_deref().unwrap_or("nacked"));
        // One jitter for all, so that they come back in their order.
        let jitter = rand::random();
        let failed =
            |attempts| after_failure(&plan.deliveries.retry_after, attempts, error, jitter);
        let settled = self.settle_claims(listen, &claims.claims, failed).await?;
        self.rouse(&Duty::Deliver(listen.into()));
        Ok(settled)
    }

    async fn settle_claims(
        &self,
        listen: &str,
        claims: &[String],
        verdict: impl Fn(u32) -> Verdict,
    ) -> Result<u64, EventError> {
        if claims.len() > MAX_ITEMS as usize {
            return Err(EventError::BadRequest(format!("`claims` holds more than {MAX_ITEMS}")));
        }
        let settlement = |claim: &String| {
            let (id, rest) = claim.split_once('.').filter(|(id, _)| super::history::is_id(id))?;
            let (attempts, mark) = rest.split_once('.')?;
            let Verdict { fate, note } = verdict(attempts.parse().ok()?);
            Some(Settlement { id: id.into(), mark: mark.parse().ok()?, fate, note })
        };
        let settlements = claims.iter().filter_map(settlement).collect();
        Ok(self.store.settle(Settle { queue: self.queue_of(listen).await?, settlements }).await?)
    }
}

fn within<T: Copy + Into<u64>>(key: &str, value: T, most: T) -> Result<T, EventError> {
    match (1..=most.into()).contains(&value.into()) {
        true => Ok(value),
        false => Err(EventError::BadRequest(format!("`{key}` must be from 1 to {}", most.into()))),
    }
}
