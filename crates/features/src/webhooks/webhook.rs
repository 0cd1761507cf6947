//! Which webhooks a module has, and what its manifest says about their requests. Free of I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, header};
use jiff::Timestamp;
use lf_api::catalog::TriggerKind;
use lf_base::{Secret, json};
use lf_call::modules::Module;
use lf_call::path::webhook_path;
use lf_config::Listen;
use lf_protocol::methods::InboundRequest;
use lf_protocol::{Intercept, Manifest, Scheme, SecretIssuer};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::subscription::{Topic, connections_of, is_among};
use super::{body, signature};
use crate::listens::{Connections, Feed, Listens, Need, Transport, chosen_events};
use crate::queues::QueueName;

/// A provider's test of a URL is small, and a larger body is not parsed before it is verified.
const MAX_INTERCEPTED_SIZE: usize = 64 << 10;
/// Slack waits three seconds for an answer, and other providers wait at least five.
const SLACK_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);

pub struct WebhookRequest {
    pub head: Parts,
    pub body: Bytes,
}

/// A request's extension, by which the operator vouches for it to a module that verifies its own.
#[derive(Clone)]
pub(super) struct Verified;

impl WebhookRequest {
    pub(super) fn header(&self, name: HeaderName) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub(super) fn to_wire(&self) -> InboundRequest {
        let mut headers = BTreeMap::new();
        for (name, value) in &self.head.headers {
            let value = || String::from_utf8_lossy(value.as_bytes()).into_owned();
            headers.entry(name.to_string()).or_insert_with(value);
        }
        InboundRequest {
            method: self.head.method.to_string(),
            path: self.head.uri.path().into(),
            query: self.head.uri.query().unwrap_or_default().into(),
            headers,
            body: BASE64_STANDARD.encode(&self.body),
        }
    }
}

/// The webhook for one of a module's entries.
pub struct Webhook {
    pub(super) module: Arc<Module>,
    pub(super) manifest: Arc<Manifest>,
    pub(super) entry: String,
    pub(super) listens: Vec<Arc<Listen>>,
    /// What pending awaits need of the webhook.
    pub(super) needs: Vec<Need>,
    pub(super) topic: Option<Topic>,
}

impl Webhook {
    /// The webhooks whose entries belong to these connections.
    pub(super) fn all_of(
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        listens: &Listens,
        connections: &Connections,
    ) -> Vec<Self> {
        // Where an await's need goes depends on the webhooks of the pinned connection.
        let mut deciding = Connections::of(listens.interests.pinned(module.name()));
        deciding.add(connections.clone());
        let (own, needs) = (listens.on(module, &deciding), listens.interests.needs(module.name()));
        let mut hooks = Self::serving(module, manifest, listens, own, needs);
        hooks.retain(|hook| is_among(&hook.entry, connections));
        hooks
    }

    pub(super) fn at(
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        listens: &Listens,
        entry: &str,
    ) -> Option<Self> {
        let hooks = Self::all_of(module, manifest, listens, &connections_of(entry));
        hooks.into_iter().find(|hook| hook.entry == entry)
    }

    /// The listen's webhook, as it would be if it served nothing else.
    pub(super) fn of_listen(
        module: &Arc<Module>,
        listens: &Listens,
        listen: &Arc<Listen>,
    ) -> Option<Self> {
        let hooks = Self::serving(
            module,
            &module.manifest()?,
            listens,
            vec![listen.clone()],
            BTreeSet::new(),
        );
        hooks.into_iter().find(|hook| !hook.listens.is_empty() || hook.feed().is_some())
    }

    /// A module has a webhook for each entry that a listen or a pending await acts as, and for each
    /// topic of that. A webhook that is registered by hand is always open, for the provider's
    /// handshake and for wakes.
    fn serving(
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        listens: &Listens,
        served: Vec<Arc<Listen>>,
        needs: BTreeSet<Need>,
    ) -> Vec<Self> {
        let subscribes = manifest.offers("ensureEventSubscription");
        let is_declared = manifest.inbound.is_some() || module.spec().webhook.is_some();
        let new = |using: Option<&str>, topic: Option<Topic>| {
            let (entry, listens, needs) = (entry(module, using, topic.as_ref()), vec![], vec![]);
            Self {
                module: module.clone(),
                manifest: manifest.clone(),
                entry,
                listens,
                needs,
                topic,
            }
        };
        let for_feed = |feed: Feed| new(feed.using.clone().as_deref(), Some(Topic::Feed(feed)));
        let mut hooks = BTreeMap::new();
        if is_declared && !subscribes {
            new(None, None).among(&mut hooks);
        }
        let takes_deliveries = is_declared || subscribes || manifest.offers("preprocessInbound");
        for listen in served {
            if let Some((feed, Transport::Subscription)) = listens.feeds.get(&listen) {
                for_feed(feed).among(&mut hooks);
            } else if takes_deliveries
                && (listen.comes_by(TriggerKind::External)
                    || (listen.edge.is_some() && !subscribes))
                && listens.is_active(&listen, manifest)
            {
                let hook = new(listen.using.as_deref(), scope_of(&listen, manifest));
                hook.among(&mut hooks).listens.push(listen);
            }
        }
        let pinned = listens.interests.pinned(module.name());
        for need in needs.into_iter().filter(|_| subscribes) {
            // An await shares the webhook that already acts as its connection.
            let own = need.using.as_deref();
            let own = own.filter(|name| hooks.contains_key(*name) || need.using != pinned);
            let hook = need.feed.clone().map_or_else(|| new(own, None), for_feed);
            hook.among(&mut hooks).needs.push(need);
        }
        hooks.into_values().collect()
    }

    /// The webhook of this entry in `hooks`, which is this one if there is none yet.
    fn among(self, hooks: &mut BTreeMap<String, Self>) -> &mut Self {
        hooks.entry(self.entry.clone()).or_insert(self)
    }

    /// The feed that it is subscribed to, unless it is for events.
    pub(super) fn feed(&self) -> Option<&Feed> {
        self.topic.as_ref()?.feed()
    }

    /// Whether the module verifies its own requests, which may then be GETs too.
    pub fn is_checked_by_module(&self) -> bool {
        self.manifest.inbound.as_ref().is_some_and(|inbound| inbound.scheme == Scheme::Module)
    }

    pub(super) fn provider(&self) -> &str {
        self.manifest.inbound.as_ref().map_or(self.module.name(), |inbound| &inbound.provider_key)
    }

    /// The connection that calls about the webhook act as.
    pub(super) fn connection(&self, listens: &Listens) -> Option<String> {
        if let Some(feed) = self.feed() {
            return feed.using.clone();
        }
        let named = self.listens.iter().find_map(|listen| listen.using.clone());
        let pinned = || listens.interests.pinned(self.module.name()).filter(|_| self.is_unnamed());
        named.or_else(pinned).or_else(|| self.needs.iter().find_map(|need| need.using.clone()))
    }

    /// Whether it serves a listen or an await that has no `using`.
    pub(super) fn is_unnamed(&self) -> bool {
        self.listens.iter().any(|listen| listen.using.is_none())
            || self.needs.iter().any(|need| need.using.is_none())
    }

    /// The webhook's name in the store.
    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.module.name(), self.entry)
    }

    pub(super) fn queue(&self) -> QueueName {
        QueueName::Deliveries { module: self.module.name().into(), entry: self.entry.clone() }
    }

    /// How long the answer to a stored delivery may wait for the module to read it.
    pub(super) fn answer_timeout(&self) -> Duration {
        match self.manifest.inbound.as_ref().map(|inbound| inbound.scheme) {
            Some(Scheme::SlackV0) => SLACK_ANSWER_TIMEOUT,
            _ => ANSWER_TIMEOUT,
        }
    }

    pub(super) fn path(&self) -> String {
        webhook_path(self.provider(), &self.entry)
    }

    /// The event types to subscribe to. An empty list means all of them.
    pub(super) fn event_types(&self) -> Vec<String> {
        if self.feed().is_some() {
            return Vec::new();
        }
        let chosen = self.listens.iter().map(|listen| chosen_events(listen, &self.manifest));
        let all = Some(&*self.manifest.subscribable_events).filter(|all| !all.is_empty());
        let awaited = self.needs.iter().map(|need| need.trigger.as_ref().map(slice::from_ref));
        let chosen = chosen.chain(awaited.map(|trigger| trigger.or(all)));
        let chosen: Vec<_> = chosen.collect::<Option<_>>().unwrap_or_default();
        BTreeSet::from_iter(chosen.into_iter().flatten().cloned()).into_iter().collect()
    }

    /// The install's field that holds the signing key, unless only the provider issues keys.
    pub(super) fn secret_field(&self) -> Option<String> {
        match (&self.manifest.inbound, &self.module.spec().webhook) {
            (Some(inbound), _) if inbound.secret_issued_by == SecretIssuer::Provider => None,
            (None, Some(webhook)) => Some(webhook.secret_field.clone()),
            _ => Some("webhook_secret".into()),
        }
    }

    /// Whether deliveries can be verified only with a secret that the subscription returns.
    pub(super) fn needs_issued_secret(&self) -> bool {
        let is_undeclared = self.manifest.inbound.is_none() && self.module.spec().webhook.is_none();
        is_undeclared || self.secret_field().is_none()
    }

    /// How deliveries are signed, and the headers that may hold the signature in place of the
    /// scheme's own.
    pub(super) fn scheme(&self) -> (Scheme, Vec<String>) {
        match (&self.manifest.inbound, &self.module.spec().webhook) {
            (Some(inbound), _) => (inbound.scheme, inbound.signature_headers.clone()),
            (None, Some(webhook)) => (Scheme::HmacSha256Hex, webhook.headers.clone()),
            (None, None) => (Scheme::Remote, Vec::new()),
        }
    }

    pub(super) fn verify(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        key: &Secret,
    ) -> anyhow::Result<()> {
        let (scheme, names) = self.scheme();
        signature::verify(scheme, &names, headers, body, key, Timestamp::now())
    }

    pub(super) fn delivery_id_header(&self) -> Option<HeaderName> {
        match (&self.manifest.inbound, &self.module.spec().webhook) {
            (Some(inbound), _) => inbound.delivery_id.as_ref()?.header.parse().ok(),
            (None, webhook) => webhook.as_ref()?.delivery_id_header.clone(),
        }
    }

    pub(super) fn delivery_id<'a>(&self, request: &'a WebhookRequest) -> Option<&'a [u8]> {
        Some(request.head.headers.get(self.delivery_id_header()?)?.as_bytes())
    }

    /// The JSON to send back, if the request is the provider's test of the URL.
    pub(super) fn intercept(&self, request: &WebhookRequest) -> Option<Box<RawValue>> {
        let intercepts = &self.manifest.inbound.as_ref()?.intercepts;
        let is_slack = intercepts.contains(&Intercept::SlackUrlVerification);
        let raw = || body::raw(&request.body, request.header(header::CONTENT_TYPE));
        (is_slack && request.body.len() <= MAX_INTERCEPTED_SIZE).then(|| answer_slack(&raw()))?
    }
}

/// Slack tests a URL for events with a challenge, and the certificate of any other with `ssl_check`.
fn answer_slack(raw: &RawValue) -> Option<Box<RawValue>> {
    let request = json::Object::deserialize(raw).ok()?;
    if request.text("type").is_some_and(|kind| kind == "url_verification") {
        return Some(json::object([("challenge", &*json::raw(&request.text("challenge")?))]));
    }
    request.text("ssl_check").map(|_| json::object([]))
}

/// Whether the webhook `entry` may be the one that `listen` needs.
pub(super) fn may_serve(entry: &str, listen: &Listen, module: &Module) -> bool {
    let (using, stem) = (listen.using.as_deref(), Topic::stem(entry));
    let of = |using, topic: Option<Topic>| self::entry(module, using, topic.as_ref()) == entry;
    match (&listen.edge, module.manifest()) {
        (Some(edge), _) => of(using.or(Some(stem)), Some(Topic::Feed(Feed::of(edge, None)))),
        _ if !listen.comes_by(TriggerKind::External) => false,
        (None, Some(manifest)) => of(using, scope_of(listen, &manifest)),
        (None, None) => of(using, None) || self::entry(module, using, None) == stem,
    }
}

fn entry(module: &Module, using: Option<&str>, topic: Option<&Topic>) -> String {
    let stem = using.map_or_else(|| install_entry(module), str::to_owned);
    topic.map(|topic| topic.entry(&stem)).unwrap_or(stem)
}

/// The listen's values for the manifest's `subscriptionScopeKeys`, if it has any.
fn scope_of(listen: &Listen, manifest: &Manifest) -> Option<Topic> {
    let value = |key: &String| Some((key.clone(), listen.config.get(key)?.clone()));
    let scope =
        serde_json::Map::from_iter(manifest.subscription_scope_keys.iter().filter_map(value));
    let is_scoped = !scope.is_empty() && manifest.offers("ensureEventSubscription");
    is_scoped.then(|| Topic::Scope(scope.into()))
}

pub(super) fn install_entry(module: &Module) -> String {
    module.spec().install_name().into()
}
