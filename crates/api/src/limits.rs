//! The bodies of the `limits` door, which a module asks before each request to its provider.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(tag = "op", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum LimitsRequest {
    /// Asks for a permit to make one request.
    Acquire,
    /// Returns a permit once its request has ended.
    Release { permit: String },
    /// Reports that the provider asked for a pause.
    Throttle {
        #[serde(deserialize_with = "crate::time_formats::milliseconds")]
        #[cfg_attr(feature = "host", schemars(with = "f64"))]
        retry_after_ms: Duration,
    },
}

#[derive(Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(tag = "outcome", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum LimitsAnswer {
    /// The module may make the request.
    Granted { permit: String },
    /// The module must ask again later.
    Wait { retry_after_ms: u128 },
    /// The answer to `release` and `throttle`.
    #[serde(untagged)]
    Done {},
}
