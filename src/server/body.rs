//! Reads a request's body, within a size and at a tolerable pace.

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

use super::accept::HEAD_TIMEOUT;
use super::refusal::Refused;

/// A body has [`HEAD_TIMEOUT`], and one second more for each this many bytes that arrive.
const SLOWEST_BYTES_PER_SECOND: usize = 16 * 1024;

/// The body as JSON. An empty one reads as `{}`.
pub async fn json<T: DeserializeOwned>(body: axum::body::Body, limit: usize) -> Result<T, Refused> {
    let body = read(body, limit).await?;
    let body = Some(lf_base::json::without_bom(&body).trim_ascii()).filter(|it| !it.is_empty());
    let value: &RawValue = serde_json::from_slice(body.unwrap_or(b"{}"))
        .map_err(|error| Refused::bad_request(format_args!("the body is not JSON: {error}")))?;
    // serde would fill a struct from an array too.
    Shape::Object(&[]).check("body", value).map_err(Refused::bad_request)?;
    serde_path_to_error::deserialize(value).map_err(Refused::bad_request)
}

pub async fn read(
    body: impl Body<Data = Bytes, Error: std::fmt::Display>,
    limit: usize,
) -> Result<Bytes, Refused> {
    let too_large =
        |TooLarge| Refused::too_large(format_args!("the body is larger than {limit} bytes"));
    let too_slow =
        |_| Refused::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body arrived too slowly");
    let mut collector = Collector::new(&body, limit).map_err(too_large)?;
    let (mut body, mut start) = (pin!(body), None);
    while !body.is_end_stream() {
        // Most bodies come with their head, and need no timer.
        let frame = match body.frame().now_or_never() {
            Some(frame) => frame,
            None => {
                let earned =
                    Duration::from_secs((collector.received() / SLOWEST_BYTES_PER_SECOND) as u64);
                let deadline = *start.get_or_insert_with(Instant::now) + HEAD_TIMEOUT + earned;
                timeout_at(deadline, body.frame()).await.map_err(too_slow)?
            }
        };
        let Some(frame) = frame else { break };
        collector.push(frame.map_err(Refused::bad_request)?).map_err(too_large)?;
    }
    Ok(collector.finish())
}
