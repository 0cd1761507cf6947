//! The params that strict modules require, and that a caller often has nothing to put in.

use jiff::Timestamp;
use lf_base::json::{self, Object};
use lf_protocol::methods::{Fields, Position};
use serde_json::json;
use serde_json::value::RawValue;

#[derive(Clone, Copy)]
enum Filler {
    Json(&'static str),
    /// As `Json`, unless the call names an `edge`, which makes it a call of another shape.
    WithoutEdge(&'static str),
    MutationContext,
    Root,
    /// The key must be given. Only the `adapterType` in it is filled.
    Position,
}

/// The keys to fill for a method.
fn fillers(method: &str) -> &'static [(&'static str, Filler)] {
    use Filler::{Json, MutationContext, Position, Root, WithoutEdge};
    match method {
        "createRecord" | "updateRecord" | "deleteRecord" | "linkRecords" | "unlinkRecords" => {
            &[("mutationContext", MutationContext)]
        }
        "resolveEntity" => &[("candidates", Json("[]")), ("constraints", Json(r#"{"any":[]}"#))],
        "getRelated" | "iterateRelatedPage" | "iterateRelated" => {
            &[("position", Root), ("direction", Json(r#""outgoing""#))]
        }
        "edgesFrom" => &[("position", Root)],
        "getFieldValue" => &[("position", Position)],
        "invokePlugin" => &[("config", Json("{}")), ("extractedContext", Json("{}"))],
        "poll" => &[("config", WithoutEdge("{}"))],
        "ensureEventSubscription" => &[("events", WithoutEdge("[]"))],
        _ => &[],
    }
}

/// The `mutationContext` of a write that an application asks for now.
pub fn mutation_context() -> Fields {
    let source = json!({ "type": "structured_input" });
    let now = format!("{:.3}", Timestamp::now());
    Fields::from_iter([("source".into(), source), ("occurredAt".into(), now.into())])
}

/// The params with the missing keys added at the end, or `None` if they need none. The keys that
/// were given keep their order and their text.
pub fn filled(adapter_type: &str, method: &str, params: &str) -> Option<Box<RawValue>> {
    let fillers = fillers(method);
    if fillers.is_empty() {
        return None;
    }
    let mut params: Object = serde_json::from_str(params).ok()?;
    let mut is_changed = false;
    for &(key, filler) in fillers {
        let value = match (filler, params.get(key).is_some()) {
            (Filler::Root | Filler::Position, true) => {
                params.object(key).and_then(|position| with_adapter_type(position, adapter_type))
            }
            (_, true) | (Filler::Position, false) => None,
            (Filler::WithoutEdge(_), false) if params.get("edge").is_some() => None,
            (Filler::Json(text) | Filler::WithoutEdge(text), false) => {
                RawValue::from_string(text.into()).ok()
            }
            (Filler::MutationContext, false) => Some(json::raw(&mutation_context())),
            (Filler::Root, false) => Some(json::raw(&Position::root(adapter_type))),
        };
        if let Some(value) = value {
            params.set(key, value);
            is_changed = true;
        }
    }
    is_changed.then(|| json::raw(&params))
}

fn with_adapter_type(mut position: Object, adapter_type: &str) -> Option<Box<RawValue>> {
    position.get("adapterType").is_none().then(|| {
        position.set("adapterType", json::raw(adapter_type));
        json::raw(&position)
    })
}
