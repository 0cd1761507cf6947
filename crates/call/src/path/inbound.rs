//! Where a module's webhooks arrive, which a module that declares `inbound` is told in each request.

use lf_base::json;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;

use crate::modules::Instance;

/// What every webhook's path starts with.
pub const WEBHOOK_PREFIX: &str = "/api/public/webhook-sync/";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

pub fn webhook_path(provider: &str, entry: &str) -> String {
    let [provider, entry] = [provider, entry].map(|segment| utf8_percent_encode(segment, ESCAPED));
    format!("{WEBHOOK_PREFIX}{provider}/{entry}")
}

/// A request's `inbound`, which holds the URL of the install's webhook.
pub fn inbound(instance: &Instance, public_url: &str) -> Option<Box<RawValue>> {
    let provider = &instance.manifest.inbound.as_ref()?.provider_key;
    let path = webhook_path(provider, instance.spec.install_name());
    Some(json::object([("url", &*json::raw(&format!("{public_url}{path}")))]))
}
