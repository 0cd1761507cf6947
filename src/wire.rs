//! Readers for values that several routes share.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// A duration in a query string: a number of seconds, or text such as `500ms`.
pub fn optional_duration<'de, D: Deserializer<'de>>(
    query: D,
) -> Result<Option<Duration>, D::Error> {
    lf_protocol::parse_duration(&String::deserialize(query)?).map(Some).map_err(D::Error::custom)
}

/// A number of milliseconds in JSON.
pub fn milliseconds<'de, D: Deserializer<'de>>(json: D) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(json)? / 1000.0).map_err(D::Error::custom)
}
