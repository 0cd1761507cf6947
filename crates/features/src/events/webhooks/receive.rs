//! One delivery: verified, read by its module, and committed before it is answered.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use jiff::Timestamp;
use lf_base::Secret;
use lf_call::path::Caller;
use lf_protocol::methods::InboundRequest;
use lf_protocol::{CallError, Intercept, Scheme};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::Webhook;
use super::subscriptions::hide;
use crate::events::checkpoint::Checkpoint;
use crate::events::intake::{Way, seen, wakes};
use crate::events::{EventError, Events, signature, stored};

/// The most deliveries of one webhook whose wakes are remembered as owed.
const MAX_UNWOKEN: usize = 1000;

/// A provider's request.
pub struct WebhookRequest {
    pub head: Parts,
    pub body: Bytes,
}

/// What the provider is told.
pub enum WebhookResponse {
    Accepted { events: usize },
    Duplicate,
    Refused(StatusCode),
    Reply { status: StatusCode, text: Option<String>, json: Option<Box<RawValue>> },
}

/// A module's answer to `checkInbound` or `preprocessInbound`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reading {
    events: Option<Vec<Box<RawValue>>>,
    checkpoint: Option<Box<RawValue>>,
    wake_keys: Option<Vec<String>>,
    delivery_id: Option<String>,
}

impl Webhook {
    fn verifies(&self, WebhookRequest { head, body }: &WebhookRequest, key: &Secret) -> bool {
        let (scheme, names) = match (&self.manifest.inbound, &self.module.spec().webhook) {
            (Some(inbound), _) => (inbound.scheme, inbound.signature_headers.clone()),
            (None, Some(webhook)) => (Scheme::HmacSha256Hex, vec![webhook.header.to_string()]),
            (None, None) => (Scheme::Remote, Vec::new()),
        };
        signature::verify(scheme, &names, &head.headers, body, key, Timestamp::now())
    }

    fn delivery_id<'a>(&self, arrival: &'a WebhookRequest) -> Option<&'a [u8]> {
        let value = match (&self.manifest.inbound, &self.module.spec().webhook) {
            (Some(inbound), _) => arrival.head.headers.get(&inbound.delivery_id.as_ref()?.header),
            (None, webhook) => {
                arrival.head.headers.get(webhook.as_ref()?.delivery_id_header.as_ref()?)
            }
        };
        Some(value?.as_bytes())
    }

    /// The id of the item that marks a delivery as seen.
    fn marker(&self, delivery_id: &[u8]) -> Option<String> {
        let name = stored::name_for(&[self.name().as_bytes(), delivery_id]);
        (!delivery_id.is_empty()).then(|| format!("dlv_{name}"))
    }

    fn challenge(&self, arrival: &WebhookRequest) -> Option<Box<RawValue>> {
        let intercepts = &self.manifest.inbound.as_ref()?.intercepts;
        intercepts.contains(&Intercept::SlackUrlVerification).then_some(())?;
        to_raw_value(&BTreeMap::from([("challenge", signature::slack_challenge(&arrival.body)?)]))
            .ok()
    }
}

impl Events {
    pub async fn receive(
        self: &Arc<Self>,
        hook: &Webhook,
        arrival: &WebhookRequest,
    ) -> Result<WebhookResponse, EventError> {
        if let Some(json) = hook.challenge(arrival) {
            return Ok(WebhookResponse::Reply {
                status: StatusCode::OK,
                text: None,
                json: Some(json),
            });
        }
        let key =
            self.key_of(hook).await.map_err(|error| EventError::Store(format!("{error:#}")))?;
        let is_signed = || key.as_ref().is_some_and(|key| hook.verifies(arrival, key));
        if !hook.is_checked_by_module() && !is_signed() {
            if key.is_none() {
                let module = hook.module.name();
                tracing::warn!(
                    "a webhook for `{module}` was refused, since it has no key; see `lf status`, or run `lf connect {module}`"
                );
            }
            return Ok(WebhookResponse::Refused(StatusCode::UNAUTHORIZED));
        }
        hide(&hook.module, key.as_slice()).await.map_err(EventError::Module)?;
        let (caller, mut turn) = (self.calls.caller(&hook.module, hook.using()), None);
        loop {
            let checkpoint =
                Checkpoint::read(&*self.store, format!("webhook/{}", hook.name())).await?;
            // Each delivery starts from the last one's checkpoint. Without any, they run side by side.
            if checkpoint.progress.checkpoint.is_some() && turn.is_none() {
                let turns = Arc::clone(self.hooks.turns.lock().entry(hook.name()).or_default());
                turn = Some(turns.lock_owned().await);
                continue;
            }
            let reception = match hook.is_checked_by_module() {
                true => self.have_checked(hook, arrival, &caller, key.as_ref(), checkpoint).await?,
                false => self.have_read(hook, arrival, &caller, checkpoint).await?,
            };
            if let Some(reception) = reception {
                return Ok(reception);
            }
        }
    }

    /// A delivery that the host has verified. Like the next two, it gives `None` if another delivery
    /// moved the checkpoint first.
    async fn have_read(
        self: &Arc<Self>,
        hook: &Webhook,
        arrival: &WebhookRequest,
        caller: &Caller,
        mut checkpoint: Checkpoint,
    ) -> Result<Option<WebhookResponse>, EventError> {
        #[derive(Serialize)]
        struct Raw<'a> {
            raw: &'a RawValue,
            #[serde(skip_serializing_if = "Option::is_none")]
            checkpoint: Option<&'a RawValue>,
        }

        let raw = serde_json::from_slice(lf_base::json::without_bom(&arrival.body))
            .map_err(|error| EventError::BadRequest(format!("the body is not JSON: {error}")))?;
        let marker = hook.delivery_id(arrival).and_then(|id| hook.marker(id));
        let name = marker.clone().unwrap_or_else(|| stored::name_for(&[&arrival.body]));
        let progress = &mut checkpoint.progress;
        let was_unwoken = progress.unwoken.extract_if(.., |it| *it == name).count() > 0;
        let mut reading = Reading::default();
        if !was_unwoken {
            if let Some(marker) = &marker
                && self.item(marker).await?.is_some()
            {
                return Ok(Some(WebhookResponse::Duplicate));
            }
            let params = Raw { raw, checkpoint: progress.checkpoint.as_deref() };
            reading = caller.ask("preprocessInbound", &params).await.map_err(EventError::Module)?;
        }
        let woken: Result<_, CallError> = match hook.manifest.offers("wakeKeys") {
            true => caller.ask("wakeKeys", &Raw { raw, checkpoint: None }).await,
            false => Ok(None),
        };
        // The events are kept even so, and the provider's resend then brings only the wakes.
        if woken.is_err() {
            progress.unwoken.insert(0, name);
            progress.unwoken.truncate(MAX_UNWOKEN);
        }
        reading.wake_keys = woken.clone().unwrap_or_default();
        let marker = marker.filter(|_| !was_unwoken);
        let reception = self.take_in(hook, reading, marker, checkpoint).await?;
        reception.map(|it| woken.map(|_| it).map_err(EventError::Module)).transpose()
    }

    /// A request that only its module can judge.
    async fn have_checked(
        self: &Arc<Self>,
        hook: &Webhook,
        arrival: &WebhookRequest,
        caller: &Caller,
        key: Option<&Secret>,
        checkpoint: Checkpoint,
    ) -> Result<Option<WebhookResponse>, EventError> {
        #[derive(Serialize)]
        struct Check<'a> {
            request: InboundRequest,
            #[serde(skip_serializing_if = "Option::is_none")]
            secret: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            checkpoint: Option<&'a RawValue>,
        }
        #[derive(Deserialize)]
        struct Outcome {
            outcome: String,
            status: Option<u16>,
            text: Option<String>,
            json: Option<Box<RawValue>>,
        }

        let params = Check {
            request: arrival.to_wire(),
            secret: key.map(Secret::expose),
            checkpoint: checkpoint.progress.checkpoint.as_deref(),
        };
        let answer: Box<RawValue> =
            caller.ask("checkInbound", &params).await.map_err(EventError::Module)?;
        let invalid_result =
            |error| EventError::Module(caller.invalid_result("checkInbound", error));
        let Outcome { outcome, status, text, json } =
            Outcome::deserialize(&*answer).map_err(invalid_result)?;
        let status =
            status.and_then(|it| StatusCode::from_u16(it).ok()).unwrap_or(StatusCode::UNAUTHORIZED);
        match outcome.as_str() {
            "accepted" => {
                let reading = Reading::deserialize(&*answer).map_err(invalid_result)?;
                let id =
                    reading.delivery_id.as_deref().map(str::as_bytes).or(hook.delivery_id(arrival));
                let marker = id.and_then(|id| hook.marker(id));
                if let Some(marker) = &marker
                    && self.item(marker).await?.is_some()
                {
                    return Ok(Some(WebhookResponse::Duplicate));
                }
                self.take_in(hook, reading, marker, checkpoint).await
            }
            "reply" => Ok(Some(WebhookResponse::Reply { status, text, json })),
            _ => Ok(Some(WebhookResponse::Refused(status))),
        }
    }

    async fn take_in(
        self: &Arc<Self>,
        hook: &Webhook,
        reading: Reading,
        marker: Option<String>,
        mut checkpoint: Checkpoint,
    ) -> Result<Option<WebhookResponse>, EventError> {
        let events =
            crate::events::intake::read_events(reading.events.as_deref().unwrap_or_default())?;
        let way = Way::Delivered(marker.as_deref());
        let mut commit = self.intake(&hook.module, &hook.listens, &events, way).await?;
        let has_marker = marker.is_some();
        commit.pushes.extend(marker.map(seen));
        checkpoint.advance(reading.checkpoint);
        commit.wakes.extend(wakes(hook.module.name(), &reading.wake_keys.unwrap_or_default()));
        commit.swaps.extend(checkpoint.swap()?);
        let added = self.commit(commit).await?;
        Ok(added.map(|added| match added.last() {
            Some(false) if has_marker => WebhookResponse::Duplicate,
            _ => WebhookResponse::Accepted { events: events.len() },
        }))
    }
}

impl WebhookRequest {
    fn to_wire(&self) -> InboundRequest {
        let (head, mut headers) = (&self.head, BTreeMap::new());
        for (name, value) in &head.headers {
            let value = || String::from_utf8_lossy(value.as_bytes()).into_owned();
            headers.entry(name.to_string()).or_insert_with(value);
        }
        InboundRequest {
            method: head.method.to_string(),
            path: head.uri.path().into(),
            query: head.uri.query().unwrap_or_default().into(),
            headers,
            body: BASE64_STANDARD.encode(&self.body),
        }
    }
}
