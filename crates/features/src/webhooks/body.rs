//! Turns a delivery's bytes into the `raw` that its module reads. Free of I/O.

use anyhow::Result;
use bytes::Bytes;
use indexmap::IndexMap;
use lf_base::json;
use lf_http::Encoding;
use serde_json::value::RawValue;

/// The most that GitHub sends. It bounds a body both as it arrives and once it is unpacked.
pub const MAX_BODY: usize = 25 << 20;
pub const FORM: &str = "application/x-www-form-urlencoded";

/// Undoes a `content-encoding`.
pub fn unpack(body: Bytes, encoding: Option<&str>) -> Result<Bytes> {
    Ok(Encoding::named(encoding.unwrap_or_default())?.unpack(body, MAX_BODY)?)
}

/// Whether a `content-type` names `essence`, whatever its parameters.
pub fn is_type(content_type: Option<&str>, essence: &str) -> bool {
    let named = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    named.trim().eq_ignore_ascii_case(essence)
}

/// JSON stays as it is, whatever type it claims, since senders label it in many ways. A form
/// becomes an object of text, and anything else becomes one text.
pub fn raw(body: &[u8], content_type: Option<&str>) -> Box<RawValue> {
    let body = json::without_bom(body);
    match serde_json::from_slice(body) {
        Ok(json) => json,
        Err(_) if is_type(content_type, FORM) => form(body),
        Err(_) => json::raw(&String::from_utf8_lossy(body)),
    }
}

/// A field that is repeated becomes a list.
fn form(body: &[u8]) -> Box<RawValue> {
    let mut fields = IndexMap::<_, Vec<_>>::new();
    for (name, value) in form_urlencoded::parse(body) {
        fields.entry(name).or_default().push(value);
    }
    let fields = fields.iter().map(|(name, values)| match &values[..] {
        [value] => (name, json::raw(value)),
        values => (name, json::raw(values)),
    });
    json::raw(&IndexMap::<_, _>::from_iter(fields))
}
