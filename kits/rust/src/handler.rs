//! Typed handlers, erased to functions from JSON to JSON.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::ctx::Call;
use crate::{Ctx, Error, Result};

/// Reads the params at once, so that its future, which gives the answer's body, borrows nothing.
pub(crate) type Handler =
    Box<dyn Fn(Call, &RawValue) -> Result<BoxFuture<'static, Result<Vec<u8>>>> + Send + Sync>;

/// `root` is the key of the params that holds the handler's input, unless it takes them whole.
pub(crate) fn erase<P, R, F>(
    root: Option<&'static str>,
    handler: impl Fn(Ctx, P) -> F + Send + Sync + 'static,
) -> Handler
where
    P: DeserializeOwned,
    R: Serialize,
    F: Future<Output = Result<R>> + Send + 'static,
{
    Box::new(move |call, input| {
        let running = handler(Ctx(Arc::new(call)), decode(root, input)?);
        Ok(Box::pin(async { success(running.await?) }))
    })
}

fn success(result: impl Serialize) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Success<R> {
        ok: bool,
        result: R,
    }
    Ok(serde_json::to_vec(&Success { ok: true, result })?)
}

/// Tracking the path allocates for every key, so only input that has failed is read that way.
pub(crate) fn decode<'a, T: Deserialize<'a>>(root: Option<&str>, json: &'a RawValue) -> Result<T> {
    T::deserialize(json).or_else(|_| serde_path_to_error::deserialize(json)).map_err(|error| {
        let problem = error.inner().to_string();
        // Lines and columns would count from the middle of the request.
        let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
        let missing = problem.strip_prefix("missing field `").and_then(|key| key.strip_suffix('`'));
        let below = error.path().iter().next().map(|_| error.path().to_string());
        let path: Vec<_> = [root, below.as_deref(), missing].into_iter().flatten().collect();
        Error::bad_request(
            if path.is_empty() { "params".into() } else { path.join(".") },
            missing.map_or(problem, |_| "missing"),
        )
    })
}
