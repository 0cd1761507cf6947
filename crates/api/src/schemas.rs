//! Schemas for the bodies that `lf` reads and writes by hand, to leave payloads untouched.
//! These types only describe, and are never built.

use lf_protocol::CallError;
use lf_protocol::methods::Event;
use schemars::JsonSchema;
use serde_json::{Map, Value};

/// Any JSON object.
pub type Object = Map<String, Value>;

/// A number of seconds, or text such as `500ms` or `10m`.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Duration {
    Seconds(f64),
    Text(String),
}

/// A call in adapter protocol 2.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub method: String,
    pub params: Option<Value>,
    #[schemars(extend("enum" = ["2"]))]
    pub protocol_version: Option<String>,
    /// An opaque name that the module may scope a cache by.
    pub cache_scope_id: Option<String>,
}

/// An answer in adapter protocol 2. It has a `result` if `ok` is true, and else an `error`.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub ok: bool,
    pub result: Option<Value>,
    pub error: Option<CallError>,
    /// The seconds to wait before calling again.
    pub retry_after: Option<f64>,
    pub cost: Option<Vec<ReportedCost>>,
}

/// One thing that a call paid for, as its module reports it.
#[derive(JsonSchema)]
pub struct ReportedCost {
    pub microdollars: f64,
    pub label: String,
}

/// One operation on a module's state.
#[derive(JsonSchema)]
#[serde(tag = "op", rename_all = "camelCase")]
pub enum KvRequest {
    Get {
        key: String,
    },
    Set {
        key: String,
        value: Value,
    },
    Delete {
        key: String,
    },
    List {
        prefix: Option<String>,
        after: Option<String>,
        limit: Option<u32>,
    },
    /// Writes the key only if it holds `expected`. Without `expected`, the key must be unset.
    CompareAndSet {
        key: String,
        expected: Option<Value>,
        value: Value,
    },
}

/// `get` gives `found` and `value`, `delete` gives `deleted`, `list` gives `entries` and `next`,
/// and `compareAndSet` gives `wrote`.
#[derive(JsonSchema)]
pub struct KvAnswer {
    pub found: Option<bool>,
    pub value: Option<Value>,
    pub deleted: Option<bool>,
    pub entries: Option<Vec<lf_protocol::slots::KvEntry>>,
    pub next: Option<String>,
    pub wrote: Option<bool>,
}

/// The body of the `emit` door.
#[derive(JsonSchema)]
pub struct Events {
    pub events: Vec<Event>,
    /// The connection that the events belong to.
    pub using: Option<String>,
}

/// The body of the `wake` door, which has `keys`, `arrivals` or both.
#[derive(JsonSchema)]
pub struct WakeKeys {
    pub keys: Option<Vec<String>>,
    pub arrivals: Option<Vec<lf_protocol::methods::Arrival>>,
    /// The connection that the arrivals belong to. A module that has several must name it.
    pub using: Option<String>,
}
