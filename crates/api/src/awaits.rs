//! An await, as an application asks for it and as it is told of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A wait for a record to arrive along an edge of another, or for an event of a connector's trigger.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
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
    /// An object of field names, and the values that a landing's must equal.
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<Box<RawValue>>,
    /// In place of a record and its edge: the trigger's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    /// An object of the trigger's `correlate_on` fields, and the values that an event's must equal.
    #[serde(default, rename = "match", skip_serializing_if = "Option::is_none")]
    pub matching: Option<Box<RawValue>>,
    /// How long to wait. Without one, for ever.
    #[serde(default, with = "crate::wire::json_duration", skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

impl AwaitRequest {
    /// A wait for a record along `edge` of the record whose `externalId` is `record_id`.
    pub fn on_edge(module: &str, record_id: &str, edge: &str) -> Self {
        Self {
            module: module.into(),
            record_id: record_id.into(),
            edge: edge.into(),
            ..Self::default()
        }
    }
}

/// How an await stands.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Await {
    /// What it is looked up and cancelled by.
    pub id: String,
    /// Whether it has ended, and how.
    pub status: AwaitState,
    /// What arrived: `{recordId, recordType?, fields}`, as the module gave it, or a trigger's payload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landing: Option<Box<RawValue>>,
    /// Why it failed; or, while it is pending, why the module could not be asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Whether an await has ended, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum AwaitState {
    /// Nothing that suits has arrived yet.
    #[default]
    Pending,
    /// Something has.
    Landed,
    /// Nothing ever will.
    Empty,
    /// Nothing did in time.
    TimedOut,
    /// It was cancelled.
    Cancelled,
    /// The module refused it, or broke the protocol.
    Failed,
}
