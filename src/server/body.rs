//! Reads a request's body, within a size limit and a deadline.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body;
use lf_http::{Collector, TooLarge};
use lf_protocol::Shape;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::response::ApiError;

const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout grows by one second each time that this many bytes arrive.
const MIN_BYTES_PER_SECOND: usize = 16 * 1024;

/// Reads the body as a JSON object. An empty body reads as `{}`.
pub async fn json<T: DeserializeOwned>(
    body: axum::body::Body,
    limit: usize,
) -> Result<T, ApiError> {
    let body = read(body, limit).await?;
    let value = parse(&body, b"{}")?;
    // serde would fill a struct from an array too.
    Shape::Object(&[]).check("body", value).map_err(ApiError::bad_request)?;
    serde_path_to_error::deserialize(value).map_err(ApiError::bad_request)
}

/// Reads `body` as any JSON value, or `default` if it is empty.
pub fn parse<'a>(body: &'a [u8], default: &'a [u8]) -> Result<&'a RawValue, ApiError> {
    let body = lf_base::json::without_bom(body).trim_ascii();
    serde_json::from_slice(if body.is_empty() { default } else { body })
        .map_err(|error| ApiError::bad_request(format_args!("the body is not JSON: {error}")))
}

pub async fn read(
    body: impl Body<Data = Bytes, Error: std::fmt::Display>,
    limit: usize,
) -> Result<Bytes, ApiError> {
    let too_large =
        |TooLarge| ApiError::too_large(format_args!("the body is larger than {limit} bytes"));
    let too_slow =
        |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body arrived too slowly");
    let mut collector = Collector::new(&body, limit).map_err(too_large)?;
    let (mut body, mut start) = (pin!(body), None);
    while !body.is_end_stream() {
        // Most bodies come with their head, and need no timer.
        let frame = match body.frame().now_or_never() {
            Some(frame) => frame,
            None => {
                let extension =
                    Duration::from_secs((collector.received() / MIN_BYTES_PER_SECOND) as u64);
                let deadline = *start.get_or_insert_with(Instant::now) + BODY_TIMEOUT + extension;
                timeout_at(deadline, body.frame()).await.map_err(too_slow)?
            }
        };
        let Some(frame) = frame else { break };
        collector.push(frame.map_err(ApiError::bad_request)?).map_err(too_large)?;
    }
    Ok(collector.finish())
}
