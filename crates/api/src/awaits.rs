//! A request to wait for a record or an event, and the state of that await.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A wait for a record to arrive along another's edge, or for an event of a connector's trigger.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct AwaitRequest {
    /// The module that holds the record.
    pub module: String,
    /// The connection to act as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub using: Option<String>,
    /// The record's `externalId`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub record_id: String,
    /// The edge's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub edge: String,
    /// The record's type, where several types have an edge of that name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_type: Option<String>,
    /// The data that the record was returned with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head_data: Option<Box<RawValue>>,
    /// The id of the record that the edge's webhook or poll is for, if that is not `recordId`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// An object of field names and the values that the arriving record must have.
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<crate::schemas::Object>"))]
    pub filter: Option<Box<RawValue>>,
    /// The name of the trigger to wait for, in place of a record and an edge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    /// An object of the trigger's `correlate_on` fields and the values that the event must have.
    #[serde(default, rename = "match", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<crate::schemas::Object>"))]
    pub matching: Option<Box<RawValue>>,
    /// How long to wait. By default there is no limit.
    #[serde(default, with = "crate::time_formats::json_duration")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<crate::schemas::Duration>"))]
    pub timeout: Option<Duration>,
    /// Up to 255 bytes. A repeat of the request with this key answers the await that it first made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
}

impl AwaitRequest {
    /// A wait for a record along `edge` of the record whose `externalId` is `record_id`.
    pub fn on_edge(module: &str, record_id: &str, edge: &str) -> Self {
        let [module, record_id, edge] = [module, record_id, edge].map(str::to_owned);
        Self { module, record_id, edge, ..Self::default() }
    }
}

/// The state of an await.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Await {
    /// The id by which to look up or cancel the await.
    pub id: String,
    /// Whether the await has ended, and how.
    pub status: AwaitState,
    /// What arrived: the module's `{recordId, recordType?, fields}`, or a trigger's payload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<crate::schemas::Object>"))]
    pub landing: Option<Box<RawValue>>,
    /// Why the await failed or, while it is pending, why the module could not be asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What it waits for. Only a listed await has this, unless it is damaged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<AwaitRequest>,
    /// When it began. Only a listed await has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<String>", extend("format" = "date-time")))]
    pub created_at: Option<Timestamp>,
}

/// Which awaits to list.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AwaitsQuery {
    /// Only this module's.
    pub module: Option<String>,
    /// Only this connection's.
    pub using: Option<String>,
    /// Only those with this status.
    pub status: Option<AwaitState>,
    /// Only those that follow the page whose `next` this is.
    pub after: Option<u64>,
    /// At most this many, up to 1,000. The default is 100.
    pub limit: Option<usize>,
}

/// Some awaits, oldest first.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct AwaitPage {
    /// The awaits. A page may be short, or empty, and still have a `next`.
    pub awaits: Vec<Await>,
    /// If more may follow, the `after` of the next page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
}

/// Whether an await has ended, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum AwaitState {
    /// Nothing that matches has arrived yet.
    #[default]
    Pending,
    /// A matching record or event has arrived.
    Landed,
    /// Nothing will ever arrive.
    Empty,
    /// Nothing arrived in time.
    TimedOut,
    /// The await was cancelled.
    Cancelled,
    /// The module refused the await, or broke the protocol.
    Failed,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct AwaitQuery {
    /// How long to wait for the await to end, up to a minute.
    #[serde(default, with = "crate::time_formats::query_duration")]
    #[cfg_attr(feature = "host", schemars(with = "String"))]
    pub wait: Duration,
}
