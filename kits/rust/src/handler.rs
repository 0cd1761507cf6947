//! Typed handlers, erased to functions from JSON to JSON.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::ctx::Call;
use crate::decode::decode;
use crate::{Ctx, Result};

/// Decodes the params at once, so that the returned future borrows nothing. The future gives the
/// answer's body.
pub(crate) type Handler =
    Box<dyn Fn(Call, &RawValue) -> Result<BoxFuture<'static, Result<Vec<u8>>>> + Send + Sync>;

/// `root` is the key of the params that holds the handler's input, or `None` for all of them.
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
