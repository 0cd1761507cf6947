//! Requests to the host's doors, which are plain HTTP on loopback.

use std::env;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The host closes idle connections at 10 s. Dropping them sooner means that none is closed under
/// a request, which could not safely be sent again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// The host bounds its own work, so this ends only a wait on one that has frozen.
const PATIENCE: Duration = Duration::from_secs(3600);

const DOORS: &str = "/api/public/adapter/";

/// Refusals that are the error's code, for a handler to recover from. Any other word is not: to a
/// host, `unauthorized` would mean a refused credential.
const OWN_CODES: [&str; 3] = ["browser_slot_empty", "ocr_slot_empty", "unsupported_type"];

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

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn no_host(to: &str) -> Error {
    let message = format!("no host to {to}: LF_HOST_URL is not set; run the module under `lf up`");
    Error::new("host_unavailable", message)
}

pub(crate) struct Door {
    pub name: &'static str,
    pub url: String,
    pub bearer: String,
    pub pool: Pool,
}

impl Door {
    /// The host's door `name`, if there is a host. It is beside the kv door, whose URL has the
    /// install's name; a host that gives none knows the module by the name that it `declared`.
    pub fn of_host(declared: &str, name: &'static str, pool: &Pool) -> Option<Self> {
        let kv = variable("LF_KV_URL").filter(|url| url.contains(DOORS));
        let url = match kv.as_deref().and_then(|url| url.strip_suffix("/kv")) {
            Some(doors) => format!("{doors}/{name}"),
            None => {
                let host = variable("LF_HOST_URL")?;
                format!("{}{DOORS}{declared}/{name}", host.trim_end_matches('/'))
            }
        };
        let bearer = variable("LF_HOST_TOKEN").unwrap_or_default();
        Some(Self { name, url, bearer, pool: pool.clone() })
    }

    /// Sends `body` once, and gives the body of the answer, unless that is a refusal.
    pub async fn post(&self, body: &impl Serialize) -> Result<Bytes> {
        let (status, answer) = self.send(body).await?;
        self.check(status, &answer).map(|()| answer)
    }

    pub async fn send(&self, body: &impl Serialize) -> Result<(StatusCode, Bytes)> {
        self.exchange(serde_json::to_vec(body)?).await.map_err(|error| {
            error.context(format!("no answer from the {} door at {}", self.name, self.url))
        })
    }

    /// Fails if the answer is a refusal.
    pub fn check(&self, status: StatusCode, answer: &[u8]) -> Result<()> {
        if status.is_success() {
            return Ok(());
        }
        let error = match serde_json::from_slice::<Refusal>(answer) {
            Ok(refusal) => refusal.into_error(status),
            Err(_) => Error::failed(format!("status {status}")).retryable(status.is_server_error()),
        };
        Err(error.context(format!("the {} door refused", self.name)))
    }

    pub fn read<T: DeserializeOwned>(&self, answer: &[u8]) -> Result<T> {
        serde_json::from_slice(answer).map_err(|why| {
            Error::from(why).context(format!("cannot read the {} door's answer", self.name))
        })
    }

    async fn exchange(&self, body: Vec<u8>) -> Result<(StatusCode, Bytes)> {
        let request = Request::post(&self.url)
            .header(AUTHORIZATION, format!("Bearer {}", self.bearer))
            .header(CONTENT_TYPE, "application/json")
            .body(Full::from(body))?;
        let exchange = async {
            let (head, body) = self.pool.request(request).await?.into_parts();
            Ok((head.status, body.collect().await?.to_bytes()))
        };
        tokio::time::timeout(PATIENCE, exchange).await?
    }
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
    message: Option<String>,
    #[serde(default)]
    issues: Vec<Issue>,
    retryable: Option<bool>,
    /// In seconds.
    #[serde(rename = "retryAfter")]
    retry_after: Option<f64>,
}

#[derive(Deserialize)]
struct Issue {
    path: String,
    message: String,
}

impl Refusal {
    fn into_error(self, status: StatusCode) -> Error {
        let quiet = self.retry_after.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let retryable = self.retryable.unwrap_or(status.is_server_error());
        match (OWN_CODES.into_iter().find(|code| *code == self.error), quiet) {
            (Some(code), _) => Error::new(code, self.into_reason()),
            (None, Some(quiet)) => Error::failed(self.into_reason()).throttled(quiet),
            (None, None) => Error::failed(self.into_reason()).retryable(retryable),
        }
    }

    fn into_reason(self) -> String {
        let words = [Some(self.error), self.message].into_iter().flatten().collect::<Vec<_>>();
        let add = |text, Issue { path, message }| format!("{text}; {path}: {message}");
        self.issues.into_iter().fold(words.join(": "), add)
    }
}
