//! The checks of an adapter's subscriptions, by events and by edge.

use lf_base::Secret;
use lf_protocol::SecretIssuer;
use lf_protocol::methods::{
    EdgeDelivery, EnsureEventSubscription, Method, RefreshEventSubscription,
    RemoveEventSubscription,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::arrivals::instant;
use super::catalog::Adapter;
use super::edges::{Edge, has_only_arrivals, listenable};
use super::scratch::Scratch;
use crate::client::{read, refused};
use crate::report::{CheckError, CheckResult, ensure, skip, skip_if};
use crate::run::random_name;

const ENSURE: &str = EnsureEventSubscription::NAME;
const SECRET: &str = "a `secret` to verify deliveries with, unless the manifest's `inbound` or the \
    project's `webhook` says that the installer sets it";

pub async fn by_events(adapter: &Adapter<'_>) -> CheckResult {
    adapter.needs(ENSURE)?;
    let has_edges = listenable(adapter).iter().any(Edge::is_subscribed);
    skip_if(has_edges && has_only_arrivals(adapter), "it subscribes by edge")?;
    let may_refuse = has_edges || !adapter.manifest.subscription_scope_keys.is_empty();
    Trial::new(adapter, None, None).run(may_refuse).await
}

pub async fn by_edge(adapter: &Adapter<'_>, scratch: &Scratch<'_>) -> CheckResult {
    let mut edges = listenable(adapter);
    edges.retain(Edge::is_subscribed);
    skip_if(edges.is_empty(), "no edge is delivered by webhook")?;
    adapter.needs(ENSURE)?;
    let mut made = Vec::new();
    for edge in edges {
        let is_scoped = edge.delivery == Some(&EdgeDelivery::Scope);
        let parent = edge.scoped_by.and_then(|name| adapter.catalog.target_of(name)).or(edge.owner);
        let scope = scratch.id_of_type(parent).filter(|_| is_scoped);
        if is_scoped && scope.is_none() {
            continue;
        }
        match Trial::new(adapter, Some(edge.name), scope).run(edge.is_unbounded).await {
            Ok(detail) => made.push(format!("`{}`: {detail}", edge.name)),
            Err(CheckError::Skip(_)) => {}
            Err(error) => return Err(error.with_clause(&format!("on `{}`", edge.name))),
        }
    }
    skip_if(made.is_empty(), "each such edge needs a filter, or a record of --scratch-type")?;
    Ok(made.join(". "))
}

/// One subscription, from its making to its removal.
struct Trial<'a> {
    adapter: &'a Adapter<'a>,
    edge: Option<&'a str>,
    scope: Option<String>,
    url: String,
    /// The id of each subscription that was made, even in an answer that was otherwise wrong.
    ids: Vec<Option<String>>,
}

impl<'a> Trial<'a> {
    fn new(adapter: &'a Adapter<'a>, edge: Option<&'a str>, scope: Option<String>) -> Self {
        let slug = adapter.manifest.adapter_type.as_deref().unwrap_or_default();
        // No name under `.invalid` resolves, so nothing is delivered anywhere.
        let origin = "https://lf-conformance.invalid";
        let url = format!("{origin}/api/public/webhook-sync/{slug}/{}", random_name());
        Self { adapter, edge, scope, url, ids: Vec::new() }
    }

    /// `may_refuse` says that the module may need a scope or a filter that the check lacks.
    async fn run(mut self, may_refuse: bool) -> CheckResult {
        let subscribed = self.subscribe(may_refuse).await;
        if matches!(subscribed, Err(CheckError::Skip(_))) {
            return subscribed;
        }
        if !self.adapter.manifest.offers(RemoveEventSubscription::NAME) {
            return Ok(subscribed? + "; left in place, for want of `removeEventSubscription`");
        }
        self.ids.dedup();
        let mut removed = Ok(());
        for external_id in if self.ids.is_empty() { vec![None] } else { self.ids.clone() } {
            let params = RemoveEventSubscription {
                callback_url: self.url.clone(),
                external_id,
                edge: self.edge.map(Into::into),
                scope: self.scope.clone().map(Into::into),
                filter: None,
            };
            removed = removed.and(self.adapter.client.call(params).await);
        }
        subscribed.and_then(|detail| removed.map(|()| detail + "; withdrawn"))
    }

    /// Subscribes twice, and refreshes a subscription that expires.
    async fn subscribe(&mut self, may_refuse: bool) -> CheckResult {
        let Adapter { client, manifest, spec, .. } = self.adapter;
        let issues_secret = match &manifest.inbound {
            Some(inbound) => inbound.secret_issued_by == SecretIssuer::Provider,
            None => spec.is_none_or(|spec| spec.webhook.is_none()),
        };
        let mut current = if self.edge.is_some() { json!({}) } else { json!({ "events": [] }) };
        let mut params = self.edge.map_or(current.clone(), |edge| json!({ "edge": edge }));
        params["callbackUrl"] = json!(self.url);
        self.scope.iter().for_each(|scope| params["scope"] = json!(scope));
        let mut expires = false;
        for is_first in [true, false] {
            let result = match client.send(ENSURE, &params).await? {
                Err(error) if is_first && may_refuse => {
                    return skip(format_args!("it needs an edge or a scope: {error}"));
                }
                outcome => outcome.map_err(|error| refused(ENSURE, &error))?,
            };
            // The secret is masked first, so that a report of another fault cannot show it.
            let answer = Value::deserialize(&*result).unwrap_or_default();
            if let Some(secret) = answer["secret"].as_str() {
                client.mask.learn(&[Secret::new(secret.into())]);
            }
            let given = match read::<EnsureEventSubscription>(&result)? {
                None if !is_first => break,
                given => given.unwrap_or_default(),
            };
            self.ids.push(given.external_id.clone());
            let has_secret = given.secret.is_some_and(|secret| !secret.trim().is_empty());
            let needs_secret = is_first && issues_secret;
            ensure(has_secret || !needs_secret, SECRET, "none")?;
            if let (Some(first), Some(id)) = (&self.ids[0], &given.external_id) {
                ensure(first == id, format!("the externalId `{first}` again"), format!("`{id}`"))?;
                current["externalId"] = json!(id);
            }
            expires |= check_expiry(given.expires_at.as_deref())?;
            params["current"] = current.clone();
        }
        let id = self.ids[0].clone();
        let can_refresh = manifest.offers(RefreshEventSubscription::NAME);
        let renewal = match id.clone().filter(|_| can_refresh) {
            _ if !expires => "",
            Some(id) => self.refresh(id).await.map(|()| "; refreshed")?,
            None => "; cannot be refreshed, so lf renews it by subscribing again",
        };
        Ok(id.unwrap_or("subscribed".into()) + renewal)
    }

    async fn refresh(&self, external_id: String) -> CheckResult<()> {
        let (edge, scope) = (self.edge.map(Into::into), self.scope.clone().map(Into::into));
        let params = RefreshEventSubscription { external_id, edge, scope, filter: None };
        let refreshed = self.adapter.client.call(params).await?.unwrap_or_default();
        check_expiry(refreshed.expires_at.as_deref()).map(drop)
    }
}

/// Returns whether the subscription expires.
fn check_expiry(expires_at: Option<&str>) -> CheckResult<bool> {
    let Some(at) = instant("expiresAt", expires_at)? else { return Ok(false) };
    ensure(at > jiff::Timestamp::now(), "an `expiresAt` that is still to come", at).map(|()| true)
}
