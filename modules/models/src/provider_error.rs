//! Reads a provider's error response. Both vendors put a `message` and a `type` under `error`.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::RETRY_AFTER;
use lf_http::Reply;
use lf_kit::protocol::{CallError, code};
use serde_json::Value;

use crate::settings::Settings;

const MAX_QUOTE_CHARS: usize = 500;
/// For a throttle that does not say how long it lasts.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(5);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn read(response: &Reply, settings: &Settings) -> CallError {
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let (status, error) = (response.status.as_u16(), &body["error"]);
    // Both vendors report an exhausted quota with a 429, although waiting will not help.
    let is_out_of_quota = error["type"] == "insufficient_quota"
        || error["details"]["error_code"] == "enforced_spend_limit_reached";
    let is_throttle = matches!(status, 429 | 529) && !is_out_of_quota;
    let advice = match status {
        _ if is_out_of_quota => "; add credit, or raise the account's limit",
        300..=399 => "; no redirect is followed, so set `base_url` to where it leads",
        401 | 403 => "; check the setting `api_key`",
        404 => "; check the model's name and the setting `base_url`",
        _ => "",
    };
    // Compatible servers may also give `error` as a string, or `message` at the top level.
    let message = [&error["message"], error, &body["message"]].into_iter().find_map(Value::as_str);
    let kind = error["code"].as_str().or(error["type"].as_str());
    let detail = |text| format!(": {}", quote(text, settings.key));
    let details: String = kind.into_iter().chain(message).map(detail).collect();
    let message = format!("{} answered {status}{details}{advice}", settings.vendor.name);
    let default_wait = is_throttle.then_some(DEFAULT_RETRY_AFTER);
    let retryable = is_throttle || matches!(status, 408 | 409 | 500..);
    CallError {
        retryable,
        retry_after: retry_after(&response.headers).filter(|_| retryable).or(default_wait),
        ..CallError::new(if is_throttle { code::RATE_LIMITED } else { code::MODULE_ERROR }, message)
    }
}

/// Prepares a server's text for an error message. The key is masked before the text is truncated,
/// so that no part of the key is left.
pub(crate) fn quote(text: &str, key: Option<&str>) -> String {
    let masked = key.map_or_else(|| text.to_owned(), |key| text.replace(key, "***"));
    let plain = |letter: char| if letter.is_control() { ' ' } else { letter };
    masked.trim().trim_end_matches('.').chars().take(MAX_QUOTE_CHARS).map(plain).collect()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let retry_after = match header.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).ok()?,
    };
    Some(retry_after.min(MAX_RETRY_AFTER))
}
