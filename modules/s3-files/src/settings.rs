//! Makes a bucket's client from the module's settings, and from nothing else.

use std::time::Duration;

use lf_kit::protocol::slots::Settings;
use lf_kit::protocol::{Address, CallError, Field, code};
use object_store::RetryConfig;
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use serde_json::Value;

use crate::bucket::Bucket;
use crate::transport::Transport;

const PLAIN: [&str; 6] = ["bucket", "region", "endpoint", "prefix", "allow_http", "metadata_url"];
const SECRET: [&str; 3] = ["access_key_id", "secret_access_key", "session_token"];
const DEFAULT_REGION: &str = "us-east-1";
/// A caller is waiting, so a failure is reported within seconds.
const MAX_RETRIES: usize = 3;
const RETRY_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) fn declared() -> Vec<Field> {
    let field = |name: &&str| Field {
        name: (*name).into(),
        secret: SECRET.contains(name),
        optional: *name != "bucket",
        ..Field::default()
    };
    PLAIN.iter().chain(&SECRET).map(field).collect()
}

pub(crate) fn bucket(settings: &Settings) -> Result<Bucket, CallError> {
    read(settings).map_err(|problem| {
        let message = format!("the settings of @lf/s3-files, in its secrets entry: {problem}");
        CallError::new(code::MODULE_ERROR, message)
    })
}

fn read(settings: &Settings) -> Result<Bucket, String> {
    // A misspelt `endpoint` would otherwise send the files to Amazon.
    let known = [&PLAIN[..], &SECRET].concat();
    if let Some(name) = settings.keys().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("`{name}` is unknown; expected one of {}", known.join(", ")));
    }
    let text = |name: &str| match settings.get(name)? {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    };
    let name = text("bucket").ok_or("`bucket` is missing")?;
    let region = text("region").unwrap_or(DEFAULT_REGION.into());
    for (key, value) in [("bucket", &name), ("region", &region)] {
        if !value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err(format!(
                "`{key}` takes a name alone, of letters, digits, `-`, `.` and `_`"
            ));
        }
    }
    // These go into headers.
    let is_unprintable = |value: String| !value.bytes().all(|byte| byte.is_ascii_graphic());
    if let Some(key) = SECRET.into_iter().find(|key| text(key).is_some_and(is_unprintable)) {
        return Err(format!("`{key}` has a space or a character that no key has"));
    }
    let retry = RetryConfig {
        max_retries: MAX_RETRIES,
        retry_timeout: RETRY_TIMEOUT,
        ..Default::default()
    };
    let mut builder = AmazonS3Builder::new()
        .with_http_connector(Transport::default())
        .with_retry(retry)
        .with_disable_bulk_delete(true)
        .with_bucket_name(&name)
        .with_region(region);
    if let Some(endpoint) = text("endpoint") {
        let is_private = url("endpoint", &endpoint)?.is_confidential();
        if !is_private && text("allow_http").as_deref() != Some("true") {
            let advice = "use https://, or set `allow_http: true` on a network that you trust";
            return Err(format!("`endpoint` is plain HTTP beyond loopback; {advice}"));
        }
        builder = builder.with_endpoint(without_default_port(&endpoint));
    }
    // Given no keys, the builder would ask the instance metadata service of its own accord.
    builder = match (text("access_key_id"), text("secret_access_key"), text("metadata_url")) {
        (Some(id), Some(secret), None) => {
            let builder = builder.with_access_key_id(id).with_secret_access_key(secret);
            text("session_token").into_iter().fold(builder, AmazonS3Builder::with_token)
        }
        (None, None, Some(metadata)) => {
            url("metadata_url", &metadata)?;
            builder.with_metadata_endpoint(metadata.trim_end_matches('/'))
        }
        _ => {
            return Err("give both `access_key_id` and `secret_access_key`, or else \
                        `metadata_url` to use the machine's role"
                .into());
        }
    };
    let prefix = Path::parse(text("prefix").unwrap_or_default());
    let prefix = prefix.map_err(|why| format!("`prefix`: {why}"))?;
    Ok(Bucket::new(builder.build().map_err(|why| why.to_string())?, name, prefix))
}

fn url(key: &str, text: &str) -> Result<Address, String> {
    if !text.starts_with("https://") && !text.starts_with("http://") || text.contains('?') {
        return Err(format!("`{key}` must start with https:// or http://, and have no query"));
    }
    text.parse().map_err(|why| format!("`{key}`: {why}"))
}

/// The signature leaves a default port out of `Host`, so the request must too.
fn without_default_port(endpoint: &str) -> &str {
    let endpoint = endpoint.trim_end_matches('/');
    let port = if endpoint.starts_with("https://") { ":443" } else { ":80" };
    endpoint.strip_suffix(port).unwrap_or(endpoint)
}
