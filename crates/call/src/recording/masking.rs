//! Hides the secrets in params and results that are kept, in a recording or in the history.

use lf_base::{Mask, Secret, json};
use serde::Deserialize;
use serde_json::value::RawValue;

/// The params and results of some methods hold a webhook's key, as `secret`.
pub fn learn_webhook_keys<'a>(
    mask: &Mask,
    method: &str,
    values: impl Iterator<Item = &'a RawValue>,
) {
    if matches!(method, "ensureEventSubscription" | "checkInbound") {
        let key = |json| String::deserialize(json::at(json, ["secret"])?).ok().map(Secret::new);
        mask.learn(&Vec::from_iter(values.filter_map(key)));
    }
}

/// `None` if the JSON holds no secret of the module or of the host.
pub fn mask_twice(module: &Mask, host: &Mask, json: &RawValue) -> Option<Box<RawValue>> {
    let masked = module.json(json);
    host.json(masked.as_deref().unwrap_or(json)).or(masked)
}
