//! A provider's error, as the call's. Both vendors put a `message` and a `type` under `error`.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, Response};
use lf_kit::protocol::{CallError, code};
use serde_json::Value;

use crate::settings::Settings;

const LONGEST_QUOTE: usize = 500;
/// For a throttle that does not say how long it lasts.
const USUAL_QUIET: Duration = Duration::from_secs(5);
const LONGEST_QUIET: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn read(response: &Response<Bytes>, settings: &Settings) -> CallError {
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let (status, error) = (response.status().as_u16(), &body["error"]);
    // Both vendors say this with a 429, though no wait will help.
    let is_spent = error["type"] == "insufficient_quota"
        || error["details"]["error_code"] == "enforced_spend_limit_reached";
    let is_throttle = matches!(status, 429 | 529) && !is_spent;
    let advice = match status {
        _ if is_spent => "; add credit, or raise the account's limit",
        300..=399 => "; no redirect is followed, so set `base_url` to where it leads",
        401 | 403 => "; check the setting `api_key`",
        404 => "; check the model's name and the setting `base_url`",
        _ => "",
    };
    // Compatible servers also give the message alone, or at the top.
    let message = [&error["message"], error, &body["message"]].into_iter().find_map(Value::as_str);
    let kind = error["code"].as_str().or(error["type"].as_str());
    let said: String = [kind, message]
        .into_iter()
        .flatten()
        .map(|words| format!(": {}", quote(words, settings.key)))
        .collect();
    let message = format!("{} answered {status}{said}{advice}", settings.vendor.name);
    let usual = is_throttle.then_some(USUAL_QUIET);
    let retryable = is_throttle || matches!(status, 408 | 409 | 500..);
    CallError {
        retryable,
        retry_after: quiet(response.headers()).filter(|_| retryable).or(usual),
        ..CallError::new(if is_throttle { code::RATE_LIMITED } else { code::MODULE_ERROR }, message)
    }
}

/// A server's words, fit for a message. The key is masked first, so that no cut leaves part of it.
pub(crate) fn quote(words: &str, key: Option<&str>) -> String {
    let masked = key.map_or_else(|| words.to_owned(), |key| words.replace(key, "***"));
    let plain = |letter: char| if letter.is_control() { ' ' } else { letter };
    masked.trim().trim_end_matches('.').chars().take(LONGEST_QUOTE).map(plain).collect()
}

fn quiet(headers: &HeaderMap) -> Option<Duration> {
    let asked = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let quiet = match asked.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => httpdate::parse_http_date(asked).ok()?.duration_since(SystemTime::now()).ok()?,
    };
    Some(quiet.min(LONGEST_QUIET))
}
