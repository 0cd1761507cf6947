//! Reads a request's JSON into a handler's types.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Error, Result};

/// Fails with a `bad_request` that names the path of the fault, below the key `root`.
///
/// Tracking the path allocates for every key, so only input that has failed is read that way.
pub(crate) fn decode<'a, T: Deserialize<'a>>(root: Option<&str>, json: &'a RawValue) -> Result<T> {
    T::deserialize(json).or_else(|_| serde_path_to_error::deserialize(json)).map_err(|error| {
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
