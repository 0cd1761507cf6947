//! W3C trace context, which passes from a caller to the module that it calls.

use http::{HeaderMap, HeaderName};

const PARENT: HeaderName = HeaderName::from_static("traceparent");
const STATE: HeaderName = HeaderName::from_static("tracestate");
/// The header length that the standard asks every party to carry.
const MAX_LENGTH: usize = 512;

/// The headers to pass on: none unless `traceparent` is well formed. `lf` adds no span of its own.
pub fn context(headers: &HeaderMap) -> HeaderMap {
    if !headers.get(PARENT).is_some_and(|parent| is_traceparent(parent.as_bytes())) {
        return HeaderMap::new();
    }
    let copy =
        |name| Some((headers.get(&name).filter(|value| value.len() <= MAX_LENGTH)?.clone(), name));
    [PARENT, STATE].into_iter().filter_map(copy).map(|(value, name)| (name, value)).collect()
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
    value.len() <= MAX_LENGTH && is_known && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2)
}
