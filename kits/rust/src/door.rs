//! Requests to the host's doors, which are plain HTTP on loopback.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The host closes idle connections at 10 s. Dropping them sooner means that none is closed under
/// a request, which could not safely be sent again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Kept-alive connections, shared by its clones.
pub(crate) type Pool = hyper_util::client::legacy::Client<HttpConnector, Full<Bytes>>;

pub(crate) fn pool() -> Pool {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector)
}

pub(crate) struct Door {
    pub name: &'static str,
    pub url: String,
    pub bearer: String,
    pub pool: Pool,
}

impl Door {
    /// Sends `body` once, and gives the body of the answer.
    pub async fn post(&self, body: &impl Serialize) -> Result<Bytes> {
        let (status, answer) = self.exchange(serde_json::to_vec(body)?).await.map_err(|error| {
            error.context(format!("no answer from the {} door at {}", self.name, self.url))
        })?;
        if status.is_success() {
            return Ok(answer);
        }
        let why = serde_json::from_slice(&answer)
            .map_or_else(|_| format!("status {status}"), Refusal::into_reason);
        let refused = Error::failed(format!("the {} door refused: {why}", self.name));
        Err(refused.retryable(status.is_server_error()))
    }

    async fn exchange(&self, body: Vec<u8>) -> Result<(StatusCode, Bytes)> {
        let request = Request::post(&self.url)
            .header(AUTHORIZATION, format!("Bearer {}", self.bearer))
            .header(CONTENT_TYPE, "application/json")
            .body(Full::from(body))?;
        let (head, body) = self.pool.request(request).await?.into_parts();
        Ok((head.status, body.collect().await?.to_bytes()))
    }
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
    message: Option<String>,
    #[serde(default)]
    issues: Vec<Issue>,
}

#[derive(Deserialize)]
struct Issue {
    path: String,
    message: String,
}

impl Refusal {
    fn into_reason(self) -> String {
        let words = [Some(self.error), self.message].into_iter().flatten().collect::<Vec<_>>();
        let add = |text, Issue { path, message }| format!("{text}; {path}: {message}");
        self.issues.into_iter().fold(words.join(": "), add)
    }
}
