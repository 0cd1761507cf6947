//! Delivers a listen's receipts to the URL or the plugin that the listen fires.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use jiff::Timestamp;
use lf_api::receipts::Receipt;
use lf_base::{Backoff, json};
use lf_call::history::LastCall;
use lf_config::{Fire, Listen};
use lf_http::{Endpoint, Reply, SendError, retry_after};
use lf_protocol::slots::queue::{Disposition, Item, ItemState};
use lf_protocol::{display_duration, empty_params};
use lf_trace::Span;
use parking_lot::Mutex;
use serde::de::IgnoredAny;

use super::failure::{Rejection, heed};
use super::pauses::Pauses;
use super::signing_keys::SigningKeys;
use super::span;
use crate::error::Result;
use crate::inbox::{EchoFilter, RecordedReceipts, read_receipt};
use crate::queues::{Handler, Outcome, QueueName};
use crate::shared::Shared;
use crate::webhooks::signature;

/// This is the longest timeout that Standard Webhooks advises.
const POST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_SIZE: usize = 16 << 20;
/// The key is polled, because no event announces that its file or its store is back.
const KEY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));

/// Past this many, the pools that no post is using are closed.
const MAX_IDLE_POOLS: usize = 256;

type Target = (String, Option<PathBuf>);

pub struct Deliverer {
    shared: Shared,
    echoes: Arc<EchoFilter>,
    signing_keys: Arc<SigningKeys>,
    pauses: Arc<Pauses>,
    recorded: Arc<RecordedReceipts>,
    /// A pool of connections for each address and its roots, which many listens may share.
    endpoints: Mutex<HashMap<Target, Arc<Endpoint>>>,
}

impl Handler for Deliverer {
    fn capacity(&self, queue: &QueueName) -> usize {
        self.firing_listen(queue).map_or(0, |listen| listen.concurrency)
    }

    fn paused_for(&self, queue: &QueueName) -> Option<Duration> {
        let QueueName::Receipts(listen) = queue else { return None };
        self.pauses.left(listen)
    }

    async fn handle(&self, queue: &QueueName, item: &Item) -> Result<Outcome> {
        if self.echoes.is_dropped(item).await {
            return Ok(Outcome { fate: Disposition::Done, note: None });
        }
        self.recorded.note(item);
        let mut receipt = read_receipt(item)?;
        let span = span::start(&mut receipt, "deliver");
        let Some((fired, delivered)) = span.scope(self.attempt(queue, &receipt)).await else {
            return Ok(Outcome::wait(Duration::ZERO, None));
        };
        let Err(error) = delivered else { return Ok(after_success()) };
        span::fail(&span, &error);
        let (cause, error) = (&error, format!("{error:#}"));
        let delays = &self.shared.listens.plan().deliveries.retry_after;
        let Outcome { fate, note } = after_failure(delays, item.attempts, &error, rand::random());
        let (fate, pause) = heed(cause, fate);
        if let Some(length) = pause {
            self.pauses.begin(&fired, length, &Outcome::shorten(&error)).await;
        }
        let Receipt { id, listen, .. } = receipt;
        match fate {
            Disposition::Dead => tracing::error!(
                "listen `{listen}`: gave up on {id}: {error}; `lf events replay {id}` tries again"
            ),
            _ => tracing::warn!("listen `{listen}`: {id} will be tried again: {error}"),
        }
        Ok(Outcome { fate, note })
    }
}

impl Deliverer {
    pub fn new(
        shared: Shared,
        echoes: Arc<EchoFilter>,
        signing_keys: Arc<SigningKeys>,
        pauses: Arc<Pauses>,
        recorded: Arc<RecordedReceipts>,
    ) -> Self {
        Self { shared, echoes, signing_keys, pauses, recorded, endpoints: Mutex::default() }
    }

    /// Makes one attempt, and returns it with the listen as it was then. Returns `None` if the
    /// receipt is no longer this worker's to deliver.
    ///
    /// A post waits here for its key, under its claim, so that the wait uses up no retries.
    async fn attempt(
        &self,
        queue: &QueueName,
        receipt: &Receipt,
    ) -> Option<(Arc<Listen>, anyhow::Result<()>)> {
        let (queues, mut failures) = (&self.shared.queues, 0);
        loop {
            let listen = self.firing_listen(queue)?;
            let fire = listen.fire.as_ref()?;
            if let Fire::Plugin { module, plugin } = fire {
                return Some((Arc::clone(&listen), self.invoke(module, plugin, receipt).await));
            }
            if let Some(key) = self.signing_keys.for_post(&listen.name, fire).await {
                let is_discarded = failures > 0
                    && queues.item(&receipt.id).await.ok()??.state != ItemState::Pending;
                return if is_discarded {
                    None
                } else {
                    Some((Arc::clone(&listen), self.post(fire, &key, receipt).await))
                };
            }
            failures += 1;
            let pause = tokio::time::sleep(KEY_BACKOFF.delay(failures));
            queues.stopping.run_until_cancelled(pause).await?;
        }
    }

    /// The queue's listen, if it has a `fire` that can work.
    fn firing_listen(&self, queue: &QueueName) -> Option<Arc<Listen>> {
        let QueueName::Receipts(name) = queue else { return None };
        let listen = self.shared.listens.get(name)?;
        self.shared.listens.check_fire(listen.fire.as_ref()?).is_ok().then_some(listen)
    }

    async fn invoke(&self, module: &str, plugin: &str, receipt: &Receipt) -> anyhow::Result<()> {
        let mut caller = self.shared.caller(module, None).context("its module has been removed")?;
        // The call is the host's own, so no recording has it.
        if caller.module.spec().is_replay() {
            return Ok(());
        }
        caller.options.logs_failure = true;
        let params = json::object([
            ("name", &*json::raw(plugin)),
            ("config", receipt.content()),
            ("extractedContext", empty_params()),
        ]);
        let call = LastCall::default();
        let invoked = call.track(caller.patient().ask::<IgnoredAny>("invokePlugin", &params)).await;
        invoked.map(drop).map_err(|mut error| {
            error.message.extend(call.take().map(|id| format!(" ({id})")));
            error.into()
        })
    }

    async fn post(&self, fire: &Fire, key: &[u8], receipt: &Receipt) -> anyhow::Result<()> {
        let endpoint = self.endpoint(fire)?;
        let body = Bytes::from(serde_json::to_vec(receipt)?);
        let now = Timestamp::now();
        let mut request = endpoint.post(body.clone());
        let headers = request.headers_mut();
        headers.extend(Span::current().headers().unwrap_or_default());
        headers.insert("user-agent", concat!("lf/", env!("CARGO_PKG_VERSION")).try_into()?);
        headers.insert("webhook-id", receipt.id.as_str().try_into()?);
        headers.insert("webhook-timestamp", now.as_second().into());
        headers
            .insert("webhook-signature", signature::sign(key, &receipt.id, now, &body).try_into()?);
        let send = endpoint.send(|| request.clone(), MAX_ANSWER_SIZE);
        let timed_out = |_| anyhow!("no answer within {}", display_duration(POST_TIMEOUT));
        let Reply { status, headers, .. } =
            match tokio::time::timeout(POST_TIMEOUT, send).await.map_err(timed_out)? {
                Err(SendError::Connect(error)) => return Err(error).context("cannot connect"),
                reply => reply?,
            };
        ensure!(status.is_success(), Rejection { status, retry_after: retry_after(&headers) });
        Ok(())
    }

    fn endpoint(&self, fire: &Fire) -> anyhow::Result<Arc<Endpoint>> {
        let Fire::Url { address, ca, .. } = fire else { anyhow::bail!("it fires no URL") };
        let (mut endpoints, target) = (self.endpoints.lock(), (address.to_string(), ca.clone()));
        if let Some(endpoint) = endpoints.get(&target) {
            return Ok(Arc::clone(endpoint));
        }
        if endpoints.len() >= MAX_IDLE_POOLS {
            endpoints.retain(|_, endpoint| Arc::strong_count(endpoint) > 1);
        }
        let endpoint = Arc::new(Endpoint::new(address.clone(), ca.as_deref())?);
        endpoints.insert(target, Arc::clone(&endpoint));
        Ok(endpoint)
    }
}

/// The empty note clears the error of an earlier attempt.
pub fn after_success() -> Outcome {
    Outcome { fate: Disposition::Done, note: Some(String::new()) }
}

/// `jitter` is in `0..1`. It spreads out the retries of receipts that failed together.
pub fn after_failure(delays: &[Duration], attempts: u32, error: &str, jitter: f64) -> Outcome {
    let note = Some(Outcome::shorten(error));
    match delays.get(attempts.saturating_sub(1) as usize) {
        Some(delay) => Outcome::wait(delay.mul_f64(1.0 + 0.1 * jitter), note),
        None => Outcome { fate: Disposition::Dead, note },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_delay_is_used_once_and_then_the_receipt_is_dead() {
        let delays = [Duration::from_secs(2), Duration::from_secs(10)];
        let fate = |attempts, jitter| after_failure(&delays, attempts, "no", jitter).fate;
        assert_eq!(fate(1, 0.0), Disposition::Wait { ms: 2000, key: None });
        assert_eq!(fate(2, 0.5), Disposition::Wait { ms: 10_500, key: None });
        assert_eq!(fate(3, 0.0), Disposition::Dead);
    }
}
