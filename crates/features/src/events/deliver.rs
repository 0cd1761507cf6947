//! Hands a listen's receipts to the URL or the plugin that it fires.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use http::{HeaderName, HeaderValue, header};
use jiff::Timestamp;
use lf_api::receipts::Receipt;
use lf_config::{Fire, Listen};
use lf_http::{Endpoint, SendError};
use lf_protocol::slots::queue::{Fate, Item};
use lf_protocol::{display_duration, empty_params};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::worker::Verdict;
use super::{EventError, Events, signature};

/// The longest that Standard Webhooks advises.
const POST_TIMEOUT: Duration = Duration::from_secs(30);
/// Only an answer's status counts.
const MAX_ANSWER: usize = 16 << 20;
const MAX_ERROR: usize = 1000;

/// Each listen's pool of connections, and the `fire` that it was made for.
pub type Endpoints = Mutex<HashMap<String, (Fire, Arc<Endpoint>)>>;

/// What becomes of a receipt whose `attempts`-th delivery has failed. `jitter` is in `0..1`.
pub fn after_failure(pauses: &[Duration], attempts: u32, error: &str, jitter: f64) -> Verdict {
    let note = Some(error[..error.floor_char_boundary(MAX_ERROR)].to_owned());
    match pauses.get(attempts.saturating_sub(1) as usize) {
        // Spread out, so that what failed together does not come back together.
        Some(pause) => Verdict::wait(pause.mul_f64(1.0 + 0.1 * jitter), note),
        None => Verdict { fate: Fate::Dead, note },
    }
}

impl Events {
    /// The listen of this name, if it fires something that can be fired.
    pub(super) fn fired(&self, name: &str) -> Option<Arc<Listen>> {
        let listen = self.plan.borrow().listens.get(name).cloned()?;
        self.check_fire(listen.fire.as_ref()?).is_ok().then_some(listen)
    }

    pub(super) async fn deliver(&self, name: &str, item: &Item) -> Result<Verdict, EventError> {
        if self.proves_echo(item).await {
            return Ok(Verdict { fate: Fate::Done, note: None });
        }
        let (receipt, listen) = (super::receipt::delivered(item)?, self.fired(name));
        let delivered = match listen.as_ref().and_then(|listen| listen.fire.as_ref()) {
            Some(Fire::Plugin { module, plugin }) => self.invoke(module, plugin, &receipt).await,
            Some(fire) => self.post(name, fire, &receipt).await,
            None => return Ok(Verdict::wait(Duration::ZERO, None)),
        };
        let Err(error) = delivered.map_err(|error| format!("{error:#}")) else {
            return Ok(Verdict { fate: Fate::Done, note: Some(String::new()) });
        };
        let pauses = &self.plan().deliveries.retry_after;
        let verdict = after_failure(pauses, item.attempts, &error, rand::random());
        match verdict.fate {
            Fate::Dead => tracing::error!(
                "listen `{name}`: gave up on {0}: {error}; `lf events replay {0}` tries again",
                item.id
            ),
            _ => tracing::warn!("listen `{name}`: {} will be tried again: {error}", item.id),
        }
        Ok(verdict)
    }

    async fn invoke(&self, module: &str, plugin: &str, receipt: &Receipt) -> anyhow::Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Invoke<'a> {
            name: &'a str,
            config: &'a RawValue,
            extracted_context: &'a RawValue,
        }

        let module = self.supervisor.module(module).context("its module has been removed")?;
        let params =
            Invoke { name: plugin, config: &receipt.event, extracted_context: empty_params() };
        self.calls.caller(&module, None).ask::<IgnoredAny>("invokePlugin", &params).await?;
        Ok(())
    }

    async fn post(&self, listen: &str, fire: &Fire, receipt: &Receipt) -> anyhow::Result<()> {
        let (endpoint, body) =
            (self.endpoint(listen, fire)?, Bytes::from(serde_json::to_vec(receipt)?));
        let (key, now) = (fire.signing_key()?, Timestamp::now());
        let mut headers = vec![
            (header::USER_AGENT, concat!("lf/", env!("CARGO_PKG_VERSION")).to_owned()),
            (HeaderName::from_static("webhook-id"), receipt.id.clone()),
            (HeaderName::from_static("webhook-timestamp"), now.as_second().to_string()),
        ];
        let signature = key.map(|key| signature::sign(&key, &receipt.id, now, &body));
        headers.extend(signature.map(|it| (HeaderName::from_static("webhook-signature"), it)));
        let mut request = endpoint.post(body);
        for (name, value) in headers {
            request.headers_mut().insert(name, HeaderValue::try_from(value)?);
        }
        let send = async {
            match endpoint.send(|| request.clone(), MAX_ANSWER).await {
                Err(SendError::Connect(error)) => Err(error).context("cannot connect"),
                reply => Ok(reply?.status),
            }
        };
        let silent = |_| anyhow!("no answer within {}", display_duration(POST_TIMEOUT));
        let status = tokio::time::timeout(POST_TIMEOUT, send).await.map_err(silent)??;
        ensure!(status.is_success(), "the URL answered {status}");
        Ok(())
    }

    fn endpoint(&self, listen: &str, fire: &Fire) -> anyhow::Result<Arc<Endpoint>> {
        let Fire::Url { address, ca, .. } = fire else { anyhow::bail!("it fires no URL") };
        let mut endpoints = self.endpoints.lock();
        if let Some((_, endpoint)) = endpoints.get(listen).filter(|(made_for, _)| made_for == fire)
        {
            return Ok(Arc::clone(endpoint));
        }
        let endpoint = Arc::new(Endpoint::new(address.clone(), ca.as_deref())?);
        endpoints.insert(listen.to_owned(), (fire.clone(), Arc::clone(&endpoint)));
        Ok(endpoint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pause_is_used_once_and_then_the_receipt_is_dead() {
        let pauses = [Duration::from_secs(2), Duration::from_secs(10)];
        let fate = |attempts, jitter| after_failure(&pauses, attempts, "no", jitter).fate;
        assert_eq!(fate(1, 0.0), Fate::Wait { ms: 2000, key: None });
        assert_eq!(fate(2, 0.5), Fate::Wait { ms: 10_500, key: None });
        assert_eq!(fate(3, 0.0), Fate::Dead);
    }
}
