//! The URLs that providers deliver events to, and the subscriptions that point providers at them.
//!
//! A delivery is verified and read by its module, and its events are committed before the answer.

pub mod signature;
mod subscriptions;
mod webhook;

use std::collections::HashMap;
use std::sync::Arc;

use http::StatusCode;
use lf_base::{Secret, json};
use lf_call::dispatch::unavailable;
use lf_call::path::Caller;
use lf_protocol::{CallError, Kind};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
pub use subscriptions::Subscriptions;
use subscriptions::start_and_mask;
use webhook::install_entry;
pub use webhook::{Webhook, WebhookRequest};

use crate::awaits::wakes;
use crate::error::{EventError, Result};
use crate::inbox::{Inbox, read_events};
use crate::listens::{Batch, Channel};
use crate::queues::{Checkpoint, marker, stored};
use crate::shared::{Shared, params};

/// Bounds how many of a webhook's deliveries are remembered as still needing their wakes.
const MAX_UNWOKEN: usize = 1000;

pub enum WebhookResponse {
    Accepted { events: usize },
    Duplicate,
    Refused(StatusCode),
    Reply { status: StatusCode, text: Option<String>, json: Option<Box<RawValue>> },
}

/// What a module found in a delivery: its answer to `checkInbound` or `preprocessInbound`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Contents {
    events: Option<Vec<Box<RawValue>>>,
    checkpoint: Option<Box<RawValue>>,
    wake_keys: Option<Vec<String>>,
    delivery_id: Option<String>,
}

/// A request that the host has verified, or that its module is to verify with `key`.
struct Delivery<'a> {
    hook: &'a Webhook,
    request: &'a WebhookRequest,
    caller: Caller,
    key: Option<Secret>,
}

/// There is no response if another delivery moved the checkpoint first.
type Attempt = Result<Option<WebhookResponse>>;

pub struct Webhooks {
    shared: Shared,
    inbox: Arc<Inbox>,
    subscriptions: Arc<Subscriptions>,
    /// A lock for each webhook whose deliveries pass a checkpoint from one to the next.
    locks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Webhooks {
    pub(crate) fn new(
        shared: Shared,
        inbox: Arc<Inbox>,
        subscriptions: Arc<Subscriptions>,
    ) -> Self {
        Self { shared, inbox, subscriptions, locks: Mutex::default() }
    }

    /// The webhook that these two segments of a URL name.
    pub async fn find(&self, provider: &str, entry: &str) -> Result<Webhook> {
        let mut refusal = EventError::NoSubscription;
        for module in self.shared.supervisor.modules() {
            let is_install =
                module.spec().kind != Some(Kind::Core) && install_entry(&module) == entry;
            let listens = self.shared.listens.all_on(&module);
            if !is_install && !listens.iter().any(|listen| listen.using.as_deref() == Some(entry)) {
                continue;
            }
            let manifest = match module.manifest() {
                Some(manifest) => manifest,
                None => match module.ready().await {
                    Ok(instance) => Arc::clone(&instance.manifest),
                    Err(error) => {
                        refusal = EventError::Module(unavailable(error));
                        continue;
                    }
                },
            };
            let hooks = Webhook::all_of(&module, &manifest, &self.shared.listens);
            match hooks.into_iter().find(|hook| hook.entry == entry) {
                Some(hook) if hook.provider() == provider => return Ok(hook),
                Some(_) if matches!(refusal, EventError::NoSubscription) => {
                    refusal = EventError::ProviderMismatch;
                }
                _ => {}
            }
        }
        Err(refusal)
    }

    pub async fn receive(
        &self,
        hook: &Webhook,
        request: &WebhookRequest,
    ) -> Result<WebhookResponse> {
        if let Some(challenge) = hook.challenge(request) {
            let json = Some(json::object([("challenge", &*json::raw(&challenge))]));
            return Ok(WebhookResponse::Reply { status: StatusCode::OK, text: None, json });
        }
        let key = self.subscriptions.signing_key(hook).await;
        let key = key.map_err(|error| EventError::Store(format!("{error:#}")))?;
        let is_signed = || key.as_ref().is_some_and(|key| hook.verifies(request, key));
        if !hook.is_checked_by_module() && !is_signed() {
            if key.is_none() {
                let module = hook.module.name();
                tracing::warn!(
                    "a webhook for `{module}` was refused, since it has no key; see `lf status`, or run `lf connect {module}`"
                );
            }
            return Ok(WebhookResponse::Refused(StatusCode::UNAUTHORIZED));
        }
        start_and_mask(&hook.module, key.as_slice()).await.map_err(EventError::Module)?;
        let caller = self.shared.calls.caller(&hook.module, hook.using());
        let delivery = Delivery { hook, request, caller, key };
        let mut guard = None;
        loop {
            let name = format!("webhook/{}", hook.name());
            let checkpoint = Checkpoint::read(&self.shared.queues.store, name).await;
            let unreadable = checkpoint
                .as_ref()
                .err()
                .filter(|error| matches!(error, EventError::Checkpoint(..)));
            self.subscriptions.note_unreadable(hook, unreadable.map(EventError::to_string));
            let checkpoint = checkpoint?;
            // Each delivery starts from the previous one's checkpoint, so they take turns. If the
            // module keeps no checkpoint, they run side by side.
            if checkpoint.progress.checkpoint.is_some() && guard.is_none() {
                let lock = Arc::clone(self.locks.lock().entry(hook.name()).or_default());
                guard = Some(lock.lock_owned().await);
                continue;
            }
            let response = match hook.is_checked_by_module() {
                true => self.check_inbound(&delivery, checkpoint).await?,
                false => self.preprocess(&delivery, checkpoint).await?,
            };
            if let Some(response) = response {
                return Ok(response);
            }
        }
    }

    /// Handles a delivery that the host has verified.
    async fn preprocess(&self, delivery: &Delivery<'_>, mut checkpoint: Checkpoint) -> Attempt {
        let Delivery { hook, request, caller, .. } = delivery;
        let raw = serde_json::from_slice(json::without_bom(&request.body))
            .map_err(|error| EventError::BadRequest(format!("the body is not JSON: {error}")))?;
        let marker_id = hook.marker_id(hook.delivery_id(request));
        let name = marker_id.clone().unwrap_or_else(|| stored::name_for([&request.body]));
        let progress = &mut checkpoint.progress;
        let was_unwoken = progress.unwoken.extract_if(.., |other| *other == name).count() > 0;
        let mut contents = Contents::default();
        if !was_unwoken {
            if self.shared.queues.contains(marker_id.as_deref()).await? {
                return Ok(Some(WebhookResponse::Duplicate));
            }
            let params =
                params([("raw", Some(raw)), ("checkpoint", progress.checkpoint.as_deref())]);
            contents =
                caller.ask("preprocessInbound", &params).await.map_err(EventError::Module)?;
        }
        let woken: Result<_, CallError> = match hook.manifest.offers("wakeKeys") {
            true => caller.ask("wakeKeys", &json::object([("raw", raw)])).await,
            false => Ok(None),
        };
        // If `wakeKeys` fails, the events are still committed, and the resend adds only the wakes.
        if woken.is_err() {
            progress.unwoken.insert(0, name);
            progress.unwoken.truncate(MAX_UNWOKEN);
        }
        contents.wake_keys = woken.clone().unwrap_or_default();
        let marker_id = marker_id.filter(|_| !was_unwoken);
        match (self.commit(hook, contents, marker_id, checkpoint).await?, woken) {
            (Some(_), Err(error)) => Err(EventError::Module(error)),
            (response, _) => Ok(response),
        }
    }

    /// Handles a request that only its module can verify.
    async fn check_inbound(&self, delivery: &Delivery<'_>, checkpoint: Checkpoint) -> Attempt {
        #[derive(Deserialize)]
        struct Outcome {
            outcome: String,
            status: Option<u16>,
            text: Option<String>,
            json: Option<Box<RawValue>>,
        }

        let Delivery { hook, request, caller, key } = delivery;
        let params = params([
            ("request", Some(&json::raw(&request.to_wire()))),
            ("secret", key.as_ref().map(|key| json::raw(key.expose())).as_deref()),
            ("checkpoint", checkpoint.progress.checkpoint.as_deref()),
        ]);
        let answer: Box<RawValue> =
            caller.ask("checkInbound", &params).await.map_err(EventError::Module)?;
        let invalid = |error| EventError::Module(caller.invalid_result("checkInbound", error));
        let Outcome { outcome, status, text, json } =
            Outcome::deserialize(&*answer).map_err(invalid)?;
        let status = status.and_then(|status| StatusCode::from_u16(status).ok());
        let status = status.unwrap_or(StatusCode::UNAUTHORIZED);
        match outcome.as_str() {
            "accepted" => {
                let contents = Contents::deserialize(&*answer).map_err(invalid)?;
                let delivery_id = contents.delivery_id.as_deref().map(str::as_bytes);
                let marker_id = hook.marker_id(delivery_id.or(hook.delivery_id(request)));
                if self.shared.queues.contains(marker_id.as_deref()).await? {
                    return Ok(Some(WebhookResponse::Duplicate));
                }
                self.commit(hook, contents, marker_id, checkpoint).await
            }
            "reply" => Ok(Some(WebhookResponse::Reply { status, text, json })),
            _ => Ok(Some(WebhookResponse::Refused(status))),
        }
    }

    async fn commit(
        &self,
        hook: &Webhook,
        contents: Contents,
        marker_id: Option<String>,
        checkpoint: Checkpoint,
    ) -> Attempt {
        let events = &read_events(contents.events.as_deref().unwrap_or_default());
        let channel = Channel::Webhook(marker_id.as_deref());
        let batch = Batch { module: &hook.module, listens: &hook.listens, events, channel };
        let mut commit = self.inbox.prepare(&batch).await?;
        commit.pushes.extend(marker_id.clone().map(marker));
        commit.wakes.extend(wakes(&hook.module, &contents.wake_keys.unwrap_or_default()));
        commit.swaps.extend(checkpoint.advance(contents.checkpoint)?);
        Ok(self.inbox.commit(commit).await?.map(|added| match added.last() {
            Some(false) if marker_id.is_some() => WebhookResponse::Duplicate,
            _ => WebhookResponse::Accepted { events: events.len() },
        }))
    }
}
