//! Checks of an adapter's subscription, event types and reading of a delivery.

use lf_base::Secret;
use lf_base::json::raw;
use lf_protocol::SecretIssuer;
use lf_protocol::methods::{
    CurrentSubscription, EnsureEventSubscription, EventType, ListEventTypes, Method,
    PreprocessInbound, RemoveEventSubscription, WakeKeys,
};
use serde::Deserialize;
use serde_json::Value;

use super::catalog::Adapter;
use crate::client::{read, refused};
use crate::report::{CheckResult, ensure, fail};
use crate::run::random_name;

/// Subscribes twice, and then removes every subscription that was made.
pub async fn subscription(adapter: &Adapter<'_>) -> CheckResult {
    adapter.needs(EnsureEventSubscription::NAME)?;
    let slug = adapter.manifest.adapter_type.as_deref().unwrap_or_default();
    // No name under `.invalid` resolves, so nothing is delivered anywhere.
    let origin = "https://lf-conformance.invalid";
    let url = format!("{origin}/api/public/webhook-sync/{slug}/{}", random_name());
    let mut ids = Vec::new();
    let subscribed = subscribe_twice(adapter, &url, &mut ids).await;
    if !adapter.manifest.offers(RemoveEventSubscription::NAME) {
        return Ok(subscribed? + "; left in place, for want of `removeEventSubscription`");
    }
    ids.dedup();
    let mut removed = Ok(());
    for external_id in if ids.is_empty() { vec![None] } else { ids } {
        let params = RemoveEventSubscription {
            callback_url: url.clone(),
            external_id,
            ..Default::default()
        };
        removed = removed.and(adapter.client.call(params).await);
    }
    subscribed.and_then(|id| removed.map(|()| id + ", with a secret; withdrawn"))
}

/// Adds the id of each subscription to `ids`, even if the check then fails.
async fn subscribe_twice(
    Adapter { client, manifest, .. }: &Adapter<'_>,
    url: &str,
    ids: &mut Vec<Option<String>>,
) -> CheckResult {
    const NAME: &str = EnsureEventSubscription::NAME;
    let issuer = manifest.inbound.as_ref().map(|inbound| &inbound.secret_issued_by);
    let issues_secret = issuer.is_none_or(|issuer| *issuer == SecretIssuer::Provider);
    let mut params = EnsureEventSubscription { callback_url: url.into(), ..Default::default() };
    let mut first: Option<String> = None;
    for _ in 0..2 {
        let result = client.send(NAME, &params).await?.map_err(|error| refused(NAME, &error))?;
        // Mask the secret first, so that a report of another fault in the answer cannot show it.
        if let Some(secret) = Value::deserialize(&*result).unwrap_or_default()["secret"].as_str() {
            client.mask.learn(&[Secret::new(secret.into())]);
        }
        let given = read::<EnsureEventSubscription>(&result)?.unwrap_or_default();
        ids.push(given.external_id.clone());
        let has_secret = given.secret.as_ref().is_some_and(|secret| !secret.trim().is_empty());
        ensure(has_secret || !issues_secret, "a `secret` to verify deliveries with", "none")?;
        let Some(id) = given.external_id else { return fail("an `externalId`", "none") };
        let first = first.get_or_insert_with(|| id.clone());
        ensure(*first == id, format!("the externalId `{first}` again"), format!("`{id}`"))?;
        params.current = Some(CurrentSubscription { external_id: Some(id), events: Vec::new() });
    }
    Ok(first.unwrap_or_default())
}

pub async fn event_types(adapter: &Adapter<'_>) -> CheckResult {
    adapter.needs(ListEventTypes::NAME)?;
    let (types, catalog) = (adapter.client.call(ListEventTypes {}).await?, &adapter.catalog);
    catalog.listed()?;
    for EventType { tag, position_type, .. } in &types {
        let expected = format!("`{position_type}`, the type of `{tag}`, among the entry points");
        ensure(catalog.entry(position_type).is_some(), expected, catalog.type_ids())?;
    }
    Ok(raw(&types.iter().map(|event_type| &event_type.tag).collect::<Vec<_>>()).to_string())
}

pub async fn preprocess(adapter: &Adapter<'_>, sample: CheckResult<Value>) -> CheckResult {
    adapter.needs(PreprocessInbound::NAME)?;
    let params = PreprocessInbound { raw: sample?, checkpoint: None };
    Ok(format!("events: {}", adapter.client.call(params).await?.events.len()))
}

pub async fn wake_keys(adapter: &Adapter<'_>, sample: CheckResult<Value>) -> CheckResult {
    adapter.needs(WakeKeys::NAME)?;
    Ok(raw(&adapter.client.call(WakeKeys { raw: sample? }).await?).to_string())
}
