//! What a caller may say about a call, beside its envelope.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The header, and its value, with which a caller asks the host to add the params that strict
/// modules require.
pub const PREFER_FILL: (&str, &str) = ("prefer", "fill");

/// The query of a route that calls a module.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct CallQuery {
    /// The connection to act as.
    pub using: Option<String>,
    /// The run that the call is part of.
    pub run: Option<String>,
    /// How long to wait, such as `500ms`, if that is less than the module's `callTimeout`.
    #[serde(default, with = "crate::time_formats::query_duration")]
    #[cfg_attr(feature = "host", schemars(with = "String"))]
    pub timeout: Option<Duration>,
}
