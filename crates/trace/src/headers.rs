//! The W3C trace headers of a request, as far as they may be passed on.

use http::{HeaderMap, HeaderName, HeaderValue};

pub const PARENT: &str = "traceparent";
pub const STATE: &str = "tracestate";
/// The header length that the trace standard asks every party to carry.
const MAX_TRACE: usize = 512;

/// There are none unless `traceparent` is well formed. `values` gives the values of a header.
pub fn trace_headers<'a, I: Iterator<Item = &'a [u8]>>(
    values: impl Fn(&'static str) -> I,
) -> HeaderMap {
    let mut parents = values(PARENT);
    let (Some(parent), None) = (parents.next(), parents.next()) else { return HeaderMap::new() };
    let (true, Ok(parent)) = (is_traceparent(parent), HeaderValue::from_bytes(parent)) else {
        return HeaderMap::new();
    };
    let state = join_state(values(STATE)).map(|state| (STATE, state));
    let headers = [(PARENT, parent)].into_iter().chain(state);
    headers.map(|(name, value)| (HeaderName::from_static(name), value)).collect()
}

/// Joins the `tracestate` headers. As the standard asks, a long list loses whole entries from its end.
fn join_state<'a>(values: impl Iterator<Item = &'a [u8]>) -> Option<HeaderValue> {
    let mut joined = values.filter(|value| !value.is_empty()).collect::<Vec<_>>().join(&b',');
    if let Some(start) = joined.get(..=MAX_TRACE) {
        let end = start.iter().rposition(|&byte| byte == b',')?;
        joined.truncate(end);
    }
    HeaderValue::from_bytes(joined.trim_ascii()).ok().filter(|state| !state.is_empty())
}

/// The fields are version, trace, span and flags. Only a version after `00` may add more.
fn is_traceparent(value: &[u8]) -> bool {
    let fields: Vec<_> = value.splitn(5, |&byte| byte == b'-').collect();
    let [version, trace, span, flags, more @ ..] = &fields[..] else { return false };
    let is_hex = |field: &[u8], length| {
        field.len() == length && field.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id =
        |field: &[u8], length| is_hex(field, length) && field.iter().any(|&byte| byte != b'0');
    let is_known = is_hex(version, 2) && version != b"ff" && (more.is_empty() || version != b"00");
    value.len() <= MAX_TRACE && is_known && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2)
}
