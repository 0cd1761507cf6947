//! The listens that an application creates while the host runs.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::status::WebhookStatus;

/// A listen to create. Its keys mean what they do in `lf.yaml`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ListenRequest {
    /// Up to 100 letters, digits, `_` and `-`. By default the host makes one up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The module whose events or arrivals it takes.
    pub module: String,
    /// The connection that it acts as. By default, the one that a call would choose now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub using: Option<String>,
    /// The event types to receive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<String>>,
    /// The connector's trigger to receive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trigger: Option<String>,
    /// The edge whose arrivals to receive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edge: Option<String>,
    /// The landings' type, where several types have an edge of that name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_type: Option<String>,
    /// The id of the record whose edge it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// Any value, for the module to apply to the edge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Value>,
    /// Field names, and the values that a landing's fields must equal.
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Map<String, Value>>,
    /// What the module's `listenConfig`, or the trigger's input, asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Map<String, Value>>,
    /// The time between polls.
    #[serde(default, with = "crate::time_formats::json_duration")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "host", schemars(with = "Option<crate::schemas::Duration>"))]
    pub every: Option<Duration>,
    /// Where receipts are sent. Without it, the application claims them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fire: Option<FireTarget>,
    /// How many receipts are fired at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u32>,
    /// One of the project's `listenGroups`, under whose name the receipts are then claimed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

impl ListenRequest {
    /// A listen for the default events of `module`, as the connection `using`.
    pub fn new(module: &str, using: Option<&str>) -> Self {
        Self { module: module.into(), using: using.map(Into::into), ..Self::default() }
    }
}

/// Where a listen's receipts are sent: to a `url`, or to a `module`'s `plugin`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct FireTarget {
    /// The address that each receipt is posted to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The host's environment variable that holds the signing key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_env: Option<String>,
    /// The module that has the plugin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// The plugin that is called with each event or arrival.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
}

/// A listen that an application has created.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CreatedListen {
    /// The listen's name.
    pub name: String,
    /// What was asked for, with the connection that was chosen. Its own `name` is not set.
    #[serde(flatten)]
    pub request: ListenRequest,
    /// When it was created. A replacement keeps that time.
    #[serde(serialize_with = "crate::time_formats::instant")]
    #[cfg_attr(feature = "host", schemars(with = "String", extend("format" = "date-time")))]
    pub created_at: Timestamp,
    /// The webhook that it is served by, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookStatus>,
    /// What keeps it from working.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Which created listens to list.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ListenQuery {
    /// Only this module's.
    pub module: Option<String>,
    /// Only this connection's.
    pub using: Option<String>,
    /// Only those that follow the page whose `next` this is.
    pub after: Option<String>,
    /// At most this many, up to 1,000. The default is 100.
    pub limit: Option<usize>,
}

/// Some created listens, in order of name.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ListenPage {
    /// The listens.
    pub listens: Vec<CreatedListen>,
    /// If more follow, the `after` of the next page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct ListenDeleted {
    /// Whether there was such a listen.
    pub deleted: bool,
}
