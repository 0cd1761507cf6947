//! Checks of an adapter's subscription, event types and reading of a delivery.

use lf_base::Secret;
use lf_base::json::raw;
use lf_protocol::SecretIssuer;
use lf_protocol::methods::{
    CurrentSubscription, EnsureEventSubscription, EventType, ListEventTypes, Method,
    PreprocessInbound, RemoveEventSubscription, Subscription, WakeKeys,
};
use serde::Deserialize;
use serde_json::Value;

use super::context::Adapter;
use crate::client::{check_result, read, refused};
use crate::report::{CheckError, CheckResult, ensure};
use crate::run::random_name;

/// Subscribes twice, and then removes every subscription that was made.
pub async fn subscription(adapter: &Adapter<'_>) -> CheckResult {
    adapter.needs(EnsureEventSubscription::NAME)?;
    let slug = adapter.manifest.adapter_type.as_deref().unwrap_or_default();
    // No name under `.invalid` resolves, so nothing is delivered anywhere.
    let url =
        format!("https://lf-conformance.invalid/api/public/webhook-sync/{slug}/{}", random_name());
    let mut ids = Vec::new();
    let subscribed = subscribe_twice(adapter, &url, &mut ids).await;
    if !adapter.manifest.offers(RemoveEventSubscription::NAME) {
        return subscribed
            .map(|id| format!("{id}; left in place, for want of `removeEventSubscription`"));
    }
    ids.dedup();
    let mut removed = Ok(());
    for external_id in if ids.is_empty() { vec![None] } else { ids } {
        let params =
            RemoveEventSubscription { callback_url: url.clone(), external_id, scope: None };
        removed = removed.and(adapter.client.call(params).await);
    }
    let id = subscribed?;
    removed.map(|()| format!("{id}, with a secret; withdrawn"))
}

async fn subscribe_twice(
    adapter: &Adapter<'_>,
    url: &str,
    ids: &mut Vec<Option<String>>,
) -> CheckResult {
    let inbound = adapter.manifest.inbound.as_ref();
    let issues_secret =
        inbound.is_none_or(|inbound| inbound.secret_issued_by == SecretIssuer::Provider);
    let mut first: Option<String> = None;
    for _ in 0..2 {
        let current = first
            .clone()
            .map(|id| CurrentSubscription { external_id: Some(id), events: Vec::new() });
        let given = subscribe(adapter, url, current).await?;
        ids.push(given.external_id.clone());
        let has_secret = given.secret.as_ref().is_some_and(|secret| !secret.trim().is_empty());
        ensure(has_secret || !issues_secret, "a `secret` to verify deliveries with", "none")?;
        let id = given.external_id.ok_or_else(|| CheckError::fail("an `externalId`", "none"))?;
        let first = first.get_or_insert_with(|| id.clone());
        let expected = format!("the externalId `{first}` again");
        ensure(*first == id, expected, format_args!("`{id}`"))?;
    }
    Ok(first.unwrap_or_default())
}

/// Masks the secret first, so that a report of a fault elsewhere in the answer cannot show it.
async fn subscribe(
    adapter: &Adapter<'_>,
    url: &str,
    current: Option<CurrentSubscription>,
) -> CheckResult<Subscription> {
    const NAME: &str = EnsureEventSubscription::NAME;
    let params =
        EnsureEventSubscription { callback_url: url.into(), current, ..Default::default() };
    let outcome = adapter.client.send(lf_protocol::Request::new(NAME, &raw(&params))).await?;
    let result = outcome.map_err(|error| refused(NAME, &error))?;
    if let Some(secret) = Value::deserialize(&*result).unwrap_or_default()["secret"].as_str() {
        adapter.client.mask.learn(&[Secret::new(secret.into())]);
    }
    check_result(NAME, &result)?;
    Ok(read::<EnsureEventSubscription>(&result)?.unwrap_or_default())
}

pub async fn event_types(adapter: &Adapter<'_>) -> CheckResult {
    adapter.needs(ListEventTypes::NAME)?;
    let (types, catalog) = (adapter.client.call(ListEventTypes {}).await?, &adapter.catalog);
    catalog.listed()?;
    for EventType { tag, position_type, .. } in &types {
        let expected =
            format_args!("`{position_type}`, the type of `{tag}`, among the entry points");
        ensure(catalog.entry(position_type).is_some(), expected, catalog.type_ids())?;
    }
    Ok(raw(&types.iter().map(|event_type| &event_type.tag).collect::<Vec<_>>()).to_string())
}

fn delivery(sample: Option<&Value>) -> CheckResult<Value> {
    sample.cloned().ok_or_else(|| CheckError::skip("needs --sample-delivery"))
}

pub async fn preprocess(adapter: &Adapter<'_>, sample: Option<&Value>) -> CheckResult {
    adapter.needs(PreprocessInbound::NAME)?;
    let params = PreprocessInbound { raw: delivery(sample)?, checkpoint: None };
    Ok(format!("events: {}", adapter.client.call(params).await?.events.len()))
}

pub async fn wake_keys(adapter: &Adapter<'_>, sample: Option<&Value>) -> CheckResult {
    adapter.needs(WakeKeys::NAME)?;
    Ok(raw(&adapter.client.call(WakeKeys { raw: delivery(sample)? }).await?).to_string())
}
