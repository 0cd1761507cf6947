//! The CRM's events, and how they are sent to the host.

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

/// The tag of the event for a new record of this type.
pub(crate) fn tag(kind: Type) -> String {
    format!("{}.created", kind.slug())
}

pub(crate) fn event_type(kind: Type) -> EventType {
    EventType { tag: tag(kind), position_type: kind.name().into(), r#match: None }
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
        tag: Some(tag(kind)),
        event_type: Some(tag(kind)),
        change_type: Some("create".into()),
        record_type: Some(kind.name().into()),
        ..Default::default()
    }
}

/// Tells the host, if there is one, about committed writes. A failure is only logged, because a
/// caller who saw the write fail would repeat it.
pub(crate) struct HostNotifier(pub Ctx);

impl HostNotifier {
    /// Emits the events for a new record. Repeats with the same `key` are delivered once.
    pub async fn created(&self, id: Id, fields: Fields, key: &str) {
        let Self(ctx) = self;
        let trigger = (id.kind == Type::Company).then(|| Event {
            payload: json!({"event_id": key, "id": id.to_string(), "name": fields.get(NAME)}),
            external_id: Some(id.to_string()),
            event_type: Some(COMPANY_CREATED.into()),
            ..Default::default()
        });
        let event = Event {
            idempotency_key: Some(key.into()),
            ..created(id.kind, &id.to_string(), fields)
        };
        if ctx.has_host()
            && let Err(error) = ctx.emit(&Vec::from_iter([event].into_iter().chain(trigger))).await
        {
            ctx.log(format_args!("{id} is stored, but was not announced: {error}"));
        }
    }

    pub async fn thread_changed(&self, company: Id) {
        let Self(ctx) = self;
        if ctx.has_host()
            && let Err(error) = ctx.wake(&[thread_key(&company.to_string())]).await
        {
            ctx.log(format_args!("the waits on {company} were not woken: {error}"));
        }
    }
}
