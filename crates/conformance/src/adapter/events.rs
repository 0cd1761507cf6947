//! Checks of an adapter's event types, and of its reading of a delivery.

use base64::prelude::{BASE64_STANDARD, Engine};
use lf_base::json::raw;
use lf_protocol::methods::{
    CheckInbound, EventType, InboundRequest, ListEventTypes, Method, PreprocessInbound,
    TypeDescriptor, Verdict, WakeKeys,
};
use serde_json::Value;

use super::catalog::Adapter;
use super::edges::check_arrivals;
use crate::client::{read, refused};
use crate::report::{CheckResult, ensure, skip};

pub async fn event_types(adapter: &Adapter<'_>) -> CheckResult {
    adapter.needs(ListEventTypes::NAME)?;
    let (types, catalog) = (adapter.client.call(ListEventTypes {}).await?, &adapter.catalog);
    catalog.listed()?;
    for EventType { tag, position_type, .. } in &types {
        let expected = format!(
            "`{position_type}`, the type of `{tag}`, among the entry points or the types that edges lead to"
        );
        let is_named =
            |found: &TypeDescriptor| [&found.type_id, &found.display_name].contains(&position_type);
        let is_known = catalog.entry(position_type).is_some() || catalog.types.iter().any(is_named);
        ensure(is_known, expected, catalog.type_ids())?;
    }
    Ok(raw(&types.iter().map(|event_type| &event_type.tag).collect::<Vec<_>>()).to_string())
}

pub async fn preprocess(adapter: &Adapter<'_>, sample: CheckResult<Value>) -> CheckResult {
    const NAME: &str = PreprocessInbound::NAME;
    adapter.needs(NAME)?;
    let params = PreprocessInbound { raw: sample?, checkpoint: None };
    let answer =
        adapter.client.send(NAME, &params).await?.map_err(|error| refused(NAME, &error))?;
    let arrivals = check_arrivals(adapter, &answer)?;
    let events = read::<PreprocessInbound>(&answer)?.events.len();
    Ok(format!("events: {events}, arrivals: {arrivals}"))
}

/// The check cannot sign as the provider does, so it sends the sample as a replay.
pub async fn check_inbound(adapter: &Adapter<'_>, sample: CheckResult<Value>) -> CheckResult {
    adapter.needs(CheckInbound::NAME)?;
    let provider = adapter.manifest.inbound.as_ref().map_or("", |inbound| &inbound.provider_key);
    let request = InboundRequest {
        method: "POST".into(),
        path: format!("/api/public/webhook-sync/{provider}/lf-conformance"),
        headers: [("content-type".into(), "application/json".into())].into(),
        body: BASE64_STANDARD.encode(sample?.to_string()),
        query: String::new(),
    };
    let params = CheckInbound { request, replayed: Some(true), ..CheckInbound::default() };
    let unread = "it does not take the sample as a replay, and may need a provider's headers";
    let Ok(answer) = adapter.client.send(CheckInbound::NAME, &params).await? else {
        return skip(unread);
    };
    let arrivals = check_arrivals(adapter, &answer)?;
    let Verdict::Accepted { events, .. } = read::<CheckInbound>(&answer)? else {
        return skip(unread);
    };
    Ok(format!("events: {}, arrivals: {arrivals}", events.len()))
}

pub async fn wake_keys(adapter: &Adapter<'_>, sample: CheckResult<Value>) -> CheckResult {
    adapter.needs(WakeKeys::NAME)?;
    Ok(raw(&adapter.client.call(WakeKeys { raw: sample? }).await?).to_string())
}
