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

/// An instant as the protocol writes it: UTC, with milliseconds.
pub fn instant<S: serde::Serializer>(at: &jiff::Timestamp, json: S) -> Result<S::Ok, S::Error> {
    json.collect_str(&format_args!("{at:.3}"))
}

/// An optional duration in JSON: a number of seconds, or text such as `500ms`.
pub mod json_duration {
    use serde::{Serialize, Serializer};
    use serde_json::Value;

    use super::{Deserialize, Deserializer, Duration, Error};

    pub fn serialize<S: Serializer>(span: &Option<Duration>, json: S) -> Result<S::Ok, S::Error> {
        span.map(|span| span.as_secs_f64()).serialize(json)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Duration>, D::Error> {
        let text = match Value::deserialize(json)? {
            Value::Null => return Ok(None),
            Value::String(text) => text,
            other => other.to_string(),
        };
        lf_protocol::parse_duration(&text).map(Some).map_err(D::Error::custom)
    }
}
