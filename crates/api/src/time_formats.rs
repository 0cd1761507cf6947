//! How durations and instants are written in queries and bodies, for serde's `with` attributes.

use std::time::Duration;

use lf_protocol::{display_duration, parse_duration};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Number, Value};

/// Reads a number of milliseconds.
pub fn milliseconds<'de, D: Deserializer<'de>>(json: D) -> Result<Duration, D::Error> {
    // Within a tagged enum, only a `Number` can be read from an exact number.
    let millis = Number::deserialize(json)?.as_f64().unwrap_or(f64::INFINITY);
    Duration::try_from_secs_f64(millis / 1000.0).map_err(D::Error::custom)
}

/// Writes an instant as the protocol does: in UTC, with milliseconds.
pub fn instant<S: Serializer>(at: &jiff::Timestamp, json: S) -> Result<S::Ok, S::Error> {
    json.collect_str(&format_args!("{at:.3}"))
}

/// A duration in a query: a number of seconds, or text such as `500ms`. The field is a `Duration`
/// or an `Option` of one.
pub mod query_duration {
    use super::*;

    pub fn serialize<S: Serializer>(
        duration: &(impl Copy + Into<Option<Duration>>),
        query: S,
    ) -> Result<S::Ok, S::Error> {
        (*duration).into().map(|duration| display_duration(duration).to_string()).serialize(query)
    }

    pub fn deserialize<'de, T: From<Duration>, D: Deserializer<'de>>(
        text: D,
    ) -> Result<T, D::Error> {
        parse_duration(&String::deserialize(text)?).map(T::from).map_err(D::Error::custom)
    }
}

/// An optional duration in JSON: a number of seconds, or text such as `500ms`.
pub mod json_duration {
    use super::*;

    pub fn serialize<S: Serializer>(span: &Option<Duration>, json: S) -> Result<S::Ok, S::Error> {
        span.map(|span| span.as_secs_f64()).serialize(json)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Duration>, D::Error> {
        let text = match Value::deserialize(json)? {
            Value::Null => return Ok(None),
            Value::String(text) => text,
            other => other.to_string(),
        };
        parse_duration(&text).map(Some).map_err(D::Error::custom)
    }
}
