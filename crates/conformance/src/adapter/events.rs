//! The host door's methods: the subscription, the event types, and the reading of a delivery.

use lf_base::Secret;
use lf_protocol::SecretIssuer;
use lf_protocol::methods::{
    CurrentSubscription, EnsureEventSubscription, EventType, ListEventTypes, Method,
    PreprocessInbound, RemoveEventSubscription, Subscription, WakeKeys,
};
use serde::Deserialize;
use serde_json::Value;

use super::Adapter;
use crate::made_up;
use crate::report::{Checked, Miss, ensure};
use crate::wire::{check_result, raw, read, refused};

/// Subscribes twice, and withdraws whatever came of it.
pub async fn subscription(adapter: &Adapter<'_>) -> Checked {
    adapter.needs(EnsureEventSubscription::NAME)?;
    let slug = adapter.manifest.adapter_type.as_deref().unwrap_or_default();
    // No name under `.invalid` resolves, so nothing is delivered anywhere.
    let url =
        format!("https://lf-conformance.invalid/api/public/webhook-sync/{slug}/{}", made_up());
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
        removed = removed.and(adapter.wire.ask(params).await);
    }
    let id = subscribed?;
    removed.map(|()| format!("{id}, with a secret; withdrawn"))
}

async fn subscribe_twice(
    adapter: &Adapter<'_>,
    url: &str,
    ids: &mut Vec<Option<String>>,
) -> Checked {
    let inbound = adapter.manifest.inbound.as_ref();
    let issues_secret = inbound.is_none_or(|it| it.secret_issued_by == SecretIssuer::Provider);
    let mut first: Option<String> = None;
    for _ in 0..2 {
        let current = first
            .clone()
            .map(|id| CurrentSubscription { external_id: Some(id), events: Vec::new() });
        let given = subscribe(adapter, url, current).await?;
        ids.push(given.external_id.clone());
        let has_secret = given.secret.as_ref().is_some_and(|it| !it.trim().is_empty());
        ensure(has_secret || !issues_secret, "a `secret` to verify deliveries with", "none")?;
        let id = given.external_id.ok_or_else(|| Miss::fail("an `externalId`", "none"))?;
        let first = first.get_or_insert_with(|| id.clone());
        ensure(
            *first == id,
            format_args!("the externalId `{first}` again"),
            format_args!("`{id}`"),
        )?;
    }
    Ok(first.unwrap_or_default())
}

/// The secret is masked before a fault elsewhere in the answer can show it.
async fn subscribe(
    adapter: &Adapter<'_>,
    url: &str,
    current: Option<CurrentSubscription>,
) -> Checked<Subscription> {
    const NAME: &str = EnsureEventSubscription::NAME;
    let params =
        EnsureEventSubscription { callback_url: url.into(), current, ..Default::default() };
    let outcome = adapter.wire.send(lf_protocol::Request::new(NAME, &raw(&params))).await?;
    let result = outcome.map_err(|error| refused(NAME, &error))?;
    if let Some(secret) = Value::deserialize(&*result).unwrap_or_default()["secret"].as_str() {
        adapter.wire.mask.learn(&[Secret::new(secret.into())]);
    }
    check_result(NAME, &result)?;
    Ok(read::<EnsureEventSubscription>(&result)?.unwrap_or_default())
}

pub async fn event_types(adapter: &Adapter<'_>) -> Checked {
    adapter.needs(ListEventTypes::NAME)?;
    let (types, catalog) = (adapter.wire.ask(ListEventTypes {}).await?, &adapter.catalog);
    catalog.listed()?;
    for EventType { tag, position_type, .. } in &types {
        let expected =
            format_args!("`{position_type}`, the type of `{tag}`, among the entry points");
        ensure(catalog.entry(position_type).is_some(), expected, catalog.type_ids())?;
    }
    Ok(raw(&types.iter().map(|it| &it.tag).collect::<Vec<_>>()).to_string())
}

fn delivery(sample: Option<&Value>) -> Checked<Value> {
    sample.cloned().ok_or_else(|| Miss::skip("needs --sample-delivery"))
}

pub async fn preprocess(adapter: &Adapter<'_>, sample: Option<&Value>) -> Checked {
    adapter.needs(PreprocessInbound::NAME)?;
    let params = PreprocessInbound { raw: delivery(sample)?, checkpoint: None };
    Ok(format!("events: {}", adapter.wire.ask(params).await?.events.len()))
}

pub async fn wake_keys(adapter: &Adapter<'_>, sample: Option<&Value>) -> Checked {
    adapter.needs(WakeKeys::NAME)?;
    Ok(raw(&adapter.wire.ask(WakeKeys { raw: delivery(sample)? }).await?).to_string())
}
