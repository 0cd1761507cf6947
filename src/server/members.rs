//! Refuses a member that a door would not act on, since what it asks for would be lost.

use std::collections::BTreeMap;

use lf_api::limits::LimitsRequest;
use lf_protocol::slots::KvOp;
use serde::de::IgnoredAny;

use super::response::ApiError;

/// An `expected` on a `set`, for one, would otherwise make a conditional write unconditional.
pub fn check_kv(body: &[u8], op: &KvOp) -> Result<(), ApiError> {
    let known: &[_] = match op {
        KvOp::Get { .. } | KvOp::Delete { .. } => &["op", "key"],
        KvOp::Set { .. } => &["op", "key", "value"],
        KvOp::List { .. } => &["op", "prefix", "after", "limit"],
        KvOp::CompareAndSet { .. } => &["op", "key", "expected", "value"],
    };
    check(body, known)
}

pub fn check_limits(body: &[u8], request: &LimitsRequest) -> Result<(), ApiError> {
    let known: &[_] = match request {
        LimitsRequest::Acquire => &["op"],
        LimitsRequest::Release { .. } => &["op", "permit"],
        LimitsRequest::Throttle { .. } => &["op", "retryAfterMs"],
    };
    check(body, known)
}

/// A member that is `null` counts as absent.
fn check(body: &[u8], known: &[&str]) -> Result<(), ApiError> {
    let members: BTreeMap<String, Option<IgnoredAny>> =
        serde_json::from_slice(lf_base::json::without_bom(body)).map_err(ApiError::bad_request)?;
    let mut given = members.iter().filter(|(_, value)| value.is_some()).map(|(name, _)| name);
    let Some(name) = given.find(|name| !known.contains(&name.as_str())) else { return Ok(()) };
    let (name, known) = (&name[..name.floor_char_boundary(100)], known.join("`, `"));
    Err(ApiError::bad_request(format!("{name}: unknown key; this operation takes `{known}`")))
}
