//! Plays a module's provider: signs a delivery with its webhook's key, and hands it to the intake.
//!
//! The host signs, so that the key never leaves it.

use std::sync::Arc;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request, header};
use jiff::Timestamp;
use lf_api::webhooks::{ProviderReply, WebhookSend, WebhookSent};
use lf_base::{Secret, json};
use lf_call::modules::Module;
use lf_protocol::Scheme;
use serde::de::{Deserialize, IgnoredAny, IntoDeserializer, value};

use super::body::MAX_BODY;
use super::history::WebhookHistory;
use super::intake::{UNVERIFIED, WebhookResponse, Webhooks};
use super::reply::WebhookReply;
use super::signature;
use super::subscriptions::Subscriptions;
use super::webhook::{Verified, Webhook, WebhookRequest};
use crate::error::{EventError, Result};
use crate::listens::Connections;
use crate::queues::stored;
use crate::shared::Shared;

/// How many of a module's webhooks a refusal names.
const MAX_NAMED: usize = 10;
const HOW_TO_SIGN: &str = "with `scheme: module`, lf cannot know how the provider signs. Name a \
    scheme that fits with --scheme, give the signature with --header, or have the module skip its \
    check with --verified";

pub struct WebhookSender {
    pub(crate) shared: Shared,
    pub(crate) webhooks: Arc<Webhooks>,
    pub(crate) history: Arc<WebhookHistory>,
    pub(crate) subscriptions: Arc<Subscriptions>,
}

impl WebhookSender {
    pub async fn send(&self, module: &Arc<Module>, send: &WebhookSend) -> Result<WebhookSent> {
        let hook = self.choose(module, send).await?;
        let mut request = unsigned(&hook, send).map_err(bad_request)?;
        if request.body.len() > MAX_BODY {
            return Err(EventError::TooLarge(format!("the body is over {} MiB", MAX_BODY >> 20)));
        }
        // A handshake comes before there is a key.
        if let Some((scheme, names)) = scheme(&hook, send).map_err(bad_request)?
            && hook.intercept(&request).is_none()
        {
            let (key, WebhookRequest { head, body }) = (self.key(&hook).await?, &mut request);
            let now = Timestamp::now();
            signature::sign_delivery(scheme, &names, &mut head.headers, body, &key, now)
                .map_err(|error| bad_request(error.context("cannot sign the delivery")))?;
        }
        let (response, reply) = self.webhooks.receive_apart(&hook, &request).await?;
        self.describe(&hook, response, reply).await
    }

    /// The webhook that `send` names, or else the module's only one.
    async fn choose(&self, module: &Arc<Module>, send: &WebhookSend) -> Result<Webhook> {
        let (name, listens) = (module.name(), &self.shared.listens);
        let manifest = self.webhooks.manifest(module).await?;
        listens.created.load().await?;
        let mut entry = send.entry.clone();
        if let Some(wanted) = &send.listen {
            let listen = listens.find(wanted).await?.filter(|listen| listen.module == name);
            let hook = listen.and_then(|listen| Webhook::of_listen(module, listens, &listen));
            let why = format!("`{wanted}` is no listen that a webhook of `{name}` serves");
            let own = hook.ok_or_else(|| EventError::NotFound(why + "; see `lf status`"))?.entry;
            if entry.replace(own.clone()).is_some_and(|named| named != own) {
                return Err(EventError::BadRequest("give `entry` or `listen`, not both".into()));
            }
        }
        if let Some(hook) =
            entry.as_ref().and_then(|at| Webhook::at(module, &manifest, listens, at))
        {
            return Ok(hook);
        }
        let mut hooks = Webhook::all_of(module, &manifest, listens, &Connections::All);
        let named = Vec::from_iter(hooks.iter().take(MAX_NAMED).map(label)).join(", ");
        Err(match (entry, hooks.len()) {
            (_, 0) => EventError::NotFound(format!(
                "`{name}` has no webhook. A module has one if its manifest has `inbound` or its \
                 lf-external.yaml has `webhook`; a module that subscribes also needs a listen"
            )),
            (None, 1) => return Ok(hooks.remove(0)),
            (None, count) => EventError::BadRequest(format!(
                "`{name}` has {count} webhooks; choose one with --listen or --entry: {named}"
            )),
            (Some(entry), _) => {
                EventError::NotFound(format!("`{name}` has no webhook `{entry}`; it has {named}"))
            }
        })
    }

    async fn key(&self, hook: &Webhook) -> Result<Secret> {
        let key = self.subscriptions.signing_key(hook).await;
        key.map_err(|error| EventError::Store(format!("{error:#}")))?.ok_or_else(|| {
            let module = hook.module.name();
            let status = self.subscriptions.status_at(module, &hook.entry);
            let why = match (status.and_then(|status| status.error), hook.secret_field()) {
                (Some(error), _) => error,
                (None, Some(field)) if !hook.needs_issued_secret() => {
                    format!("the install has no `{field}`; run `lf connect {module}`")
                }
                (None, _) => "it is not subscribed yet; see `lf status`".into(),
            };
            let name = hook.name();
            EventError::BadRequest(format!("the webhook {name} has no key to sign with: {why}"))
        })
    }

    async fn describe(
        &self,
        hook: &Webhook,
        response: WebhookResponse,
        mut reply: Option<WebhookReply>,
    ) -> Result<WebhookSent> {
        let duplicate = matches!(response, WebhookResponse::Duplicate { .. });
        let delivery = match response {
            WebhookResponse::Read { id, .. }
            | WebhookResponse::Queued { id }
            | WebhookResponse::Duplicate { id } => match self.history.summary(&id).await {
                // A delivery that is done may have been deleted.
                Err(EventError::NotFound(_)) => None,
                kept => Some(kept?),
            },
            WebhookResponse::Unverified { reason, .. } => {
                let refusals = &self.history.refusals;
                let mut refused = refusals.record(Some(hook), &hook.path(), UNVERIFIED, &reason);
                if hook.is_checked_by_module() {
                    refused.error = Some(format!("{reason}; {HOW_TO_SIGN}"));
                }
                Some(refused)
            }
            WebhookResponse::Reply(only) => {
                reply = Some(only);
                None
            }
        };
        let reply = reply.map(|WebhookReply { status, body }| ProviderReply {
            status: status.as_u16(),
            body: body.map(|(_, text)| text).unwrap_or_default(),
        });
        Ok(WebhookSent { entry: hook.entry.clone(), delivery, duplicate, reply })
    }
}

/// The request as a provider would send it, apart from its signature.
fn unsigned(hook: &Webhook, send: &WebhookSend) -> anyhow::Result<WebhookRequest> {
    let body = Bytes::from(BASE64_STANDARD.decode(&send.body).context("`body` is not base64")?);
    let query = send.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
    let request = Request::post(hook.path() + &query).body(());
    let (mut head, ()) = request.context("the query is invalid; percent-encode it")?.into_parts();
    for (name, value) in &send.headers {
        let invalid = || format!("the header `{name}` is invalid");
        let value = HeaderValue::try_from(value).with_context(invalid)?;
        head.headers.append(HeaderName::try_from(name).with_context(invalid)?, value);
    }
    head.headers.insert(header::CONTENT_LENGTH, body.len().into());
    if serde_json::from_slice::<IgnoredAny>(json::without_bom(&body)).is_ok() {
        let json = HeaderValue::from_static("application/json");
        head.headers.entry(header::CONTENT_TYPE).or_insert(json);
    }
    if let Some(name) = hook.delivery_id_header() {
        head.headers.entry(name).or_insert(stored::fresh_name().try_into()?);
    }
    if send.verified {
        let needless = "--verified is for a module with `scheme: module`; lf signs for this one";
        anyhow::ensure!(hook.is_checked_by_module(), needless);
        head.extensions.insert(Verified);
    }
    Ok(WebhookRequest { head, body })
}

/// The scheme to sign with and the headers for its signature, unless only the module knows them.
fn scheme(hook: &Webhook, send: &WebhookSend) -> anyhow::Result<Option<(Scheme, Vec<String>)>> {
    let (mut scheme, names) = hook.scheme();
    if let Some(name) = &send.scheme {
        let named: Result<_, value::Error> = Scheme::deserialize(name.as_str().into_deserializer());
        scheme = named.context("there is no such scheme")?;
    }
    if scheme == Scheme::Module {
        anyhow::ensure!(send.signature_header.is_none(), "--signature-header needs --scheme");
        return Ok(None);
    }
    Ok(Some((scheme, send.signature_header.clone().map_or(names, |name| vec![name]))))
}

/// A webhook's entry, and what it is for.
fn label(hook: &Webhook) -> String {
    match (hook.feed(), hook.listens.first()) {
        (Some(feed), _) => format!("`{}` (the edge `{}`)", hook.entry, feed.edge),
        (None, Some(listen)) => format!("`{}` (the listen `{}`)", hook.entry, listen.name),
        (None, None) => format!("`{}`", hook.entry),
    }
}

fn bad_request(error: anyhow::Error) -> EventError {
    EventError::BadRequest(format!("{error:#}"))
}
