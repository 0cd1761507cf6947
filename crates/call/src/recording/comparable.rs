//! What of a call's params a replay compares: all but the values that a host makes up.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use lf_base::json::{self, Object};
use lf_protocol::Tokens;
use lf_protocol::methods::{FileRef, InvokeAction, Method};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::files::is_stored;
use crate::path::{WEBHOOK_PREFIX, filled};

/// Stands in a recording for a generated idempotency key, which differs on every run.
pub const GENERATED: &str = "[generated]";
/// Each level is parsed again, so values are looked for only this deep.
const MAX_SEARCH_DEPTH: usize = 16;

/// A form of the params that is the same on every host and in every run.
pub fn comparable(module: &str, method: &str, params: &RawValue) -> Box<RawValue> {
    let whole = filled(module, method, params.get());
    let params = without_addresses(whole.as_deref().unwrap_or(params), 0);
    let Ok(mut keys) = Object::deserialize(&*params) else { return params };
    remove_within(&mut keys, "mutationContext", &["occurredAt"]);
    if method == InvokeAction::NAME {
        // An attempt that failed before its call was made counts too.
        remove_within(&mut keys, "context", &["timeoutMs", "attempt"]);
        keys.remove("connection");
    }
    json::raw(&keys)
}

/// Equal for values that are the same, whatever their spelling and their order of keys.
pub fn fingerprint(json: &RawValue) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let hash = |token: &str| match token.parse::<f64>() {
        Ok(number) => hasher.hash_one(number.abs().to_bits()),
        Err(_) => hasher.hash_one(serde_json::from_str::<String>(token).ok()),
    };
    Tokens::new(json).map(hash).fold(0, u64::wrapping_add)
}

fn remove_within(keys: &mut Object, outer: &str, names: &[&str]) {
    if let Some(mut inner) = keys.object(outer) {
        names.iter().for_each(|name| inner.remove(name));
        keys.set(outer, json::raw(&inner));
    }
}

/// Leaves out where the host keeps a file, its link to a file, and the origin of its webhooks.
fn without_addresses(value: &RawValue, depth: usize) -> Box<RawValue> {
    let text = value.get();
    if depth == MAX_SEARCH_DEPTH || !(text.contains("FileRef") || text.contains(WEBHOOK_PREFIX)) {
        return value.to_owned();
    }
    if let Ok(url) = String::deserialize(value) {
        let path = url.find(WEBHOOK_PREFIX).filter(|_| url.starts_with("http"));
        return json::raw(&url[path.unwrap_or(0)..]);
    }
    let inner = |value| without_addresses(value, depth + 1);
    if let Ok(items) = Vec::<&RawValue>::deserialize(value) {
        return json::raw(&Vec::from_iter(items.into_iter().map(inner)));
    }
    let Ok(given) = Object::deserialize(value) else { return value.to_owned() };
    let mut keys = Object::default();
    given.iter().for_each(|(key, value)| keys.set(key, without_addresses(value, depth + 1)));
    if keys.text("__brand").as_deref() == Some("FileRef")
        && let Ok(file) = FileRef::deserialize(value)
        && !file.source.is_empty()
    {
        keys.remove("url");
        if is_stored(&file) {
            keys.remove("source");
        }
    }
    json::raw(&keys)
}
