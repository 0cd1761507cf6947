//! The CRM's events, and how they are sent to the host, if there is one. A failure to send is only
//! logged, because the write has committed and a caller who saw it fail would repeat it.

use lf_kit::Ctx;
use lf_kit::methods::{Event, EventType, Fields};
use serde_json::json;

use crate::schema::{Id, NAME, Type};

/// The trigger of `connector.yaml`.
const COMPANY_CREATED: &str = "company_created";

/// A unique idempotency key. A record's id would not do, as ids recur if the records are wiped.
pub(crate) fn new_event_key() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

pub(crate) fn event_type(kind: Type) -> EventType {
    EventType { tag: kind.event_tag(), position_type: kind.name().into(), r#match: None }
}

/// The wake key of the awaits on a company's comments.
pub(crate) fn thread_key(company: &str) -> String {
    format!("thread:{company}")
}

pub(crate) fn created(kind: Type, id: &str, fields: Fields) -> Event {
    let mut payload = Fields::from_iter([("id".into(), id.into())]);
    payload.extend(fields);
    Event {
        payload: payload.into(),
        external_id: Some(id.into()),
        tag: Some(kind.event_tag()),
        event_type: Some(kind.event_tag()),
        change_type: Some("create".into()),
        record_type: Some(kind.name().into()),
        ..Default::default()
    }
}

/// Emits the events for a new record. Repeats with the same `key` are delivered once.
pub(crate) async fn announce(ctx: &Ctx, id: Id, fields: Fields, key: &str) {
    let trigger = (id.kind == Type::Company).then(|| Event {
        payload: json!({"event_id": key, "id": id.to_string(), "name": fields.get(NAME)}),
        external_id: Some(id.to_string()),
        event_type: Some(COMPANY_CREATED.into()),
        ..Default::default()
    });
    let mut event = created(id.kind, &id.to_string(), fields);
    event.idempotency_key = Some(key.into());
    if ctx.has_host()
        && let Err(error) = ctx.emit(&Vec::from_iter([event].into_iter().chain(trigger))).await
    {
        ctx.log(format_args!("{id} is stored, but was not announced: {error}"));
    }
}

pub(crate) async fn wake_thread(ctx: &Ctx, company: Id) {
    if ctx.has_host()
        && let Err(error) = ctx.wake(&[thread_key(&company.to_string())]).await
    {
        ctx.log(format_args!("the waits on {company} were not woken: {error}"));
    }
}
