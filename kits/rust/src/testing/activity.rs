//! What a fake host keeps for a test to assert on.

use std::collections::BTreeMap;
use std::time::Duration;

use http::HeaderMap;
use lf_protocol::slots::CostLine;
use serde_json::Value;

/// What a module has done in all its calls so far. Lists are in order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Activity {
    /// The install's state.
    pub kv: BTreeMap<String, Value>,
    /// The events, each with `using` if that was given.
    pub emitted: Vec<Value>,
    /// The arrivals, each with `using` if that was given.
    pub arrived: Vec<Value>,
    /// The keys that were woken.
    pub woken: Vec<String>,
    /// The requests that came to a fake provider.
    pub requests: Vec<SentRequest>,
    /// How many permits were taken. They count only if the module declares `host_limits`.
    pub permits: usize,
    /// The pauses reported on permits. The fake host does not wait them out.
    pub throttles: Vec<Duration>,
    /// The cost lines of the answers.
    pub charges: Vec<CostLine>,
    /// The fields that each answer changed in the credential.
    pub credential_updates: Vec<BTreeMap<String, String>>,
    /// The pause that the latest answer asked for.
    pub retry_after: Option<Duration>,
    /// The `{plugin, args}` of each `invalidate_plugin`.
    pub invalidated: Vec<Value>,
    /// The lines of `ctx.log`.
    pub logs: Vec<String>,
}

/// A request that came to a fake provider.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SentRequest {
    /// Such as `GET`.
    pub method: String,
    /// The path, with any query.
    pub path: String,
    /// The headers.
    pub headers: HeaderMap,
    /// The whole body.
    pub body: Vec<u8>,
}
