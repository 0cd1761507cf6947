//! Reads a request's JSON into a handler's types.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Error, Result};

/// Reads `json` as a `T`, with every digit that a `T` can hold.
///
/// With exact numbers, serde cannot read a float from text into a flattened struct or a tagged enum.
/// It can from a `Value`, if the number is spelled as a float prints, so both are tried next.
pub(crate) fn from_json<'a, T: Deserialize<'a>>(json: &'a RawValue) -> serde_json::Result<T> {
    T::deserialize(json).or_else(|error| {
        let Ok(mut value) = Value::deserialize(json) else { return Err(error) };
        T::deserialize(value.clone()).or_else(|_| {
            round_to_floats(&mut value);
            T::deserialize(value).map_err(|_| error)
        })
    })
}

fn round_to_floats(value: &mut Value) {
    match value {
        Value::Number(number) if !number.is_i64() && !number.is_u64() => {
            if let Some(float) = number.as_f64() {
                *value = float.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(round_to_floats),
        Value::Object(fields) => fields.values_mut().for_each(round_to_floats),
        _ => {}
    }
}

/// Fails with a `bad_request` that names the path of the fault, below the key `root`.
///
/// Tracking the path allocates for every key, so only input that has failed is read that way.
pub(crate) fn decode<'a, T: Deserialize<'a>>(root: Option<&str>, json: &'a RawValue) -> Result<T> {
    from_json(json).or_else(|_| serde_path_to_error::deserialize(json)).map_err(|error| {
        let problem = error.inner().to_string();
        // Lines and columns would count from the middle of the request.
        let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
        let missing = problem.strip_prefix("missing field `").and_then(|key| key.strip_suffix('`'));
        let below = error.path().iter().next().map(|_| error.path().to_string());
        let path: Vec<_> = [root, below.as_deref(), missing].into_iter().flatten().collect();
        let path = if path.is_empty() { "params".into() } else { path.join(".") };
        Error::bad_request(path, missing.map_or(problem, |_| "missing"))
    })
}
