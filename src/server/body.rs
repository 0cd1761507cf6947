//! Reads a request's body, within a size and at a tolerable pace.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::{Instant, timeout_at};

use super::accept::HEAD_TIMEOUT;
use super::refusal::Refused;
use crate::transport::{Collector, TooLarge};

/// A body has [`HEAD_TIMEOUT`], and one second more for each this many bytes that arrive.
const SLOWEST_BYTES_PER_SECOND: usize = 16 * 1024;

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
