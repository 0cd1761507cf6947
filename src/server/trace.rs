//! W3C trace context, which passes from a caller to the module that it calls.

use http::{HeaderMap, HeaderName};

const PARENT: HeaderName = HeaderName::from_static("traceparent");
const STATE: HeaderName = HeaderName::from_static("tracestate");
/// What the standard asks that every party can carry.
const LONGEST: usize = 512;

/// The headers to pass on: none unless `traceparent` is well formed. `lf` adds no span of its own.
pub fn context(headers: &HeaderMap) -> HeaderMap {
    if !headers.get(PARENT).is_some_and(|parent| is_traceparent(parent.as_bytes())) {
        return HeaderMap::new();
    }
    let copy =
        |name| Some((headers.get(&name).filter(|value| value.len() <= LONGEST)?.clone(), name));
    [PARENT, STATE].into_iter().filter_map(copy).map(|(value, name)| (name, value)).collect()
}

/// Version, trace, span and flags. A later version may add fields.
fn is_traceparent(value: &[u8]) -> bool {
    let mut fields = value.split(|&byte| byte == b'-');
    [2, 32, 16, 2].into_iter().all(|length| {
        fields
            .next()
            .is_some_and(|field| field.len() == length && field.iter().all(u8::is_ascii_hexdigit))
    })
}
