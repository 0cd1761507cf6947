//! Delivers a listen's receipts to the URL or the plugin that the listen fires.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use http::HeaderValue;
use jiff::Timestamp;
use lf_api::receipts::Receipt;
use lf_base::json;
use lf_call::modules::Supervisor;
use lf_call::path::CallPath;
use lf_config::{Fire, Listen};
use lf_http::{Endpoint, SendError};
use lf_protocol::slots::queue::{Fate, Item};
use lf_protocol::{display_duration, empty_params};
use parking_lot::Mutex;
use serde::de::IgnoredAny;

use super::retry::{after_failure, after_success};
use crate::error::EventError;
use crate::inbox::{EchoFilter, read_receipt};
use crate::listens::Listens;
use crate::queues::{Handler, Outcome, QueueName};
use crate::webhooks::signature;

/// This is the longest timeout that Standard Webhooks advises.
const POST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_SIZE: usize = 16 << 20;

pub struct Deliverer {
    listens: Arc<Listens>,
    echoes: Arc<EchoFilter>,
    calls: Arc<CallPath>,
    supervisor: Arc<Supervisor>,
    /// Each listen's pool of connections, and the `fire` that the pool was made for.
    endpoints: Mutex<HashMap<String, (Fire, Arc<Endpoint>)>>,
}

impl Handler for Deliverer {
    fn capacity(&self, queue: &QueueName) -> usize {
        self.firing_listen(queue).map_or(0, |listen| listen.concurrency)
    }

    async fn handle(&self, queue: &QueueName, item: &Item) -> Result<Outcome, EventError> {
        if self.echoes.is_dropped(item).await {
            return Ok(Outcome { fate: Fate::Done, note: None });
        }
        let receipt = read_receipt(item)?;
        let listen = self.firing_listen(queue);
        let delivered = match listen.as_ref().and_then(|listen| listen.fire.as_ref()) {
            Some(Fire::Plugin { module, plugin }) => self.invoke(module, plugin, &receipt).await,
            Some(fire) => self.post(fire, &receipt).await,
            None => return Ok(Outcome::wait(Duration::ZERO, None)),
        };
        let Err(error) = delivered else { return Ok(after_success()) };
        let error = format!("{error:#}");
        let delays = &self.listens.plan().deliveries.retry_after;
        let outcome = after_failure(delays, item.attempts, &error, rand::random());
        let Receipt { id, listen, .. } = receipt;
        match outcome.fate {
            Fate::Dead => tracing::error!(
                "listen `{listen}`: gave up on {id}: {error}; `lf events replay {id}` tries again"
            ),
            _ => tracing::warn!("listen `{listen}`: {id} will be tried again: {error}"),
        }
        Ok(outcome)
    }
}

impl Deliverer {
    pub fn new(
        listens: &Arc<Listens>,
        echoes: &Arc<EchoFilter>,
        calls: &Arc<CallPath>,
        supervisor: &Arc<Supervisor>,
    ) -> Arc<Self> {
        Arc::new(Self {
            listens: listens.clone(),
            echoes: echoes.clone(),
            calls: calls.clone(),
            supervisor: supervisor.clone(),
            endpoints: Mutex::default(),
        })
    }

    /// The queue's listen, if it has a `fire` that can work.
    fn firing_listen(&self, queue: &QueueName) -> Option<Arc<Listen>> {
        let QueueName::Receipts(name) = queue else { return None };
        let listen = self.listens.get(name)?;
        self.listens.check_fire(listen.fire.as_ref()?).is_ok().then_some(listen)
    }

    async fn invoke(&self, module: &str, plugin: &str, receipt: &Receipt) -> anyhow::Result<()> {
        let module = self.supervisor.module(module).context("its module has been removed")?;
        let params = json::object([
            ("name", &*json::raw(plugin)),
            ("config", &receipt.event),
            ("extractedContext", empty_params()),
        ]);
        self.calls.caller(&module, None).ask::<IgnoredAny>("invokePlugin", &params).await?;
        Ok(())
    }

    async fn post(&self, fire: &Fire, receipt: &Receipt) -> anyhow::Result<()> {
        let endpoint = self.endpoint(&receipt.listen, fire)?;
        let body = Bytes::from(serde_json::to_vec(receipt)?);
        let now = Timestamp::now();
        let mut headers = vec![
            ("user-agent", concat!("lf/", env!("CARGO_PKG_VERSION")).to_owned()),
            ("webhook-id", receipt.id.clone()),
            ("webhook-timestamp", now.as_second().to_string()),
        ];
        if let Some(key) = fire.signing_key()? {
            headers.push(("webhook-signature", signature::sign(&key, &receipt.id, now, &body)));
        }
        let mut request = endpoint.post(body);
        for (name, value) in headers {
            request.headers_mut().insert(name, HeaderValue::try_from(value)?);
        }
        let send = endpoint.send(|| request.clone(), MAX_ANSWER_SIZE);
        let timed_out = |_| anyhow!("no answer within {}", display_duration(POST_TIMEOUT));
        let status = match tokio::time::timeout(POST_TIMEOUT, send).await.map_err(timed_out)? {
            Err(SendError::Connect(error)) => return Err(error).context("cannot connect"),
            reply => reply?.status,
        };
        ensure!(status.is_success(), "the URL answered {status}");
        Ok(())
    }

    fn endpoint(&self, listen: &str, fire: &Fire) -> anyhow::Result<Arc<Endpoint>> {
        let Fire::Url { address, ca, .. } = fire else { anyhow::bail!("it fires no URL") };
        let mut endpoints = self.endpoints.lock();
        if let Some((_, endpoint)) = endpoints.get(listen).filter(|(known, _)| known == fire) {
            return Ok(Arc::clone(endpoint));
        }
        let endpoint = Arc::new(Endpoint::new(address.clone(), ca.as_deref())?);
        endpoints.insert(listen.to_owned(), (fire.clone(), Arc::clone(&endpoint)));
        Ok(endpoint)
    }
}
