//! Requests to the host's doors.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use http_body_util::Full;
use lf_http::Reply;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::decode::from_json;
use crate::host::Host;
use crate::{Error, Result};

/// The host bounds its own work, so this only ends the wait for a host that has frozen.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3600);

const DOORS: &str = "/api/public/adapter/";

/// At these doors, some hosts take only the secret that they call the module with.
const PUSH_DOORS: [&str; 2] = ["emit", "wake"];

/// Set once a host has taken `MODULE_TOKEN` at such a door, after it refused its own token.
static PUSHES_WITH_SECRET: AtomicBool = AtomicBool::new(false);

/// The refusals that become the error's code, so that a handler can recover from them. Others do
/// not, because a host would take `unauthorized` to mean a refused credential.
const RECOVERABLE_CODES: [&str; 3] = ["browser_slot_empty", "ocr_slot_empty", "unsupported_type"];

pub(crate) fn no_host(to: &str) -> Error {
    let message = format!("no host to {to}: LF_HOST_URL is not set; run the module under `lf up`");
    Error::new("host_unavailable", message)
}

/// Finds the host's doors, which share their connections.
#[derive(Clone)]
pub(crate) struct Doors {
    /// The manifest's name for the module.
    module_name: String,
    pub host: Arc<dyn Host>,
}

impl Doors {
    pub fn new(module_name: String, host: Arc<dyn Host>) -> Self {
        Self { module_name, host }
    }

    pub fn at(&self, name: &'static str, url: String, bearer: String) -> Door {
        Door { name, url, bearer, host: Arc::clone(&self.host) }
    }

    /// The host's door `name`, if there is a host. It is beside the kv door, whose URL has the
    /// install's name. A host that gives no such URL knows the module by its manifest's name.
    pub fn of_host(&self, name: &'static str) -> Option<Door> {
        let kv = self.host.variable("LF_KV_URL").filter(|url| url.contains(DOORS));
        let url = match kv.as_deref().and_then(|url| url.strip_suffix("/kv")) {
            Some(doors) => format!("{doors}/{name}"),
            None => {
                let host = self.host.variable("LF_HOST_URL")?;
                format!("{}{DOORS}{}/{name}", host.trim_end_matches('/'), self.module_name)
            }
        };
        Some(self.at(name, url, self.host.variable("LF_HOST_TOKEN").unwrap_or_default()))
    }
}

pub(crate) struct Door {
    name: &'static str,
    url: String,
    bearer: String,
    host: Arc<dyn Host>,
}

impl fmt::Display for Door {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} door at {}", self.name, self.url)
    }
}

impl Door {
    /// Returns the body of the answer. A refusal is an error.
    pub async fn post(&self, body: &impl Serialize) -> Result<Bytes> {
        self.check(self.send(body).await?)
    }

    /// Sends `body` again only after a 401, since a request that broke off may have taken effect.
    pub async fn send(&self, body: &impl Serialize) -> Result<Reply> {
        let body = Bytes::from(serde_json::to_vec(body)?);
        let unanswered = |error: Error| error.context(format!("no answer from {self}"));
        let secret =
            PUSH_DOORS.contains(&self.name).then(|| self.host.variable("MODULE_TOKEN")).flatten();
        let first = secret.as_ref().filter(|_| PUSHES_WITH_SECRET.load(Relaxed));
        let first = first.unwrap_or(&self.bearer);
        let mut reply = self.exchange(first, body.clone()).await.map_err(unanswered)?;
        if let Some(secret) = secret.as_ref().filter(|&secret| secret != first)
            && reply.status == StatusCode::UNAUTHORIZED
        {
            reply = self.exchange(secret, body).await.map_err(unanswered)?;
            PUSHES_WITH_SECRET.store(reply.status != StatusCode::UNAUTHORIZED, Relaxed);
        }
        Ok(reply)
    }

    /// Returns the body, or fails if the answer is a refusal.
    pub fn check(&self, Reply { status, body, .. }: Reply) -> Result<Bytes> {
        if status.is_success() {
            return Ok(body);
        }
        let error = match serde_json::from_slice::<Refusal>(&body) {
            Ok(refusal) => refusal.into_error(status),
            Err(_) => Error::failed(format!("status {status}")).retryable(status.is_server_error()),
        };
        Err(error.context(format!("the {} door refused", self.name)))
    }

    pub fn read<T: DeserializeOwned>(&self, answer: &[u8]) -> Result<T> {
        serde_json::from_slice(answer).and_then(from_json).map_err(|why| {
            Error::from(why).context(format!("cannot read the {} door's answer", self.name))
        })
    }

    async fn exchange(&self, bearer: &str, body: Bytes) -> Result<Reply> {
        let request = Request::post(&self.url)
            .header(AUTHORIZATION, format!("Bearer {bearer}"))
            .header(CONTENT_TYPE, "application/json")
            .body(Full::new(body))?;
        timeout(REQUEST_TIMEOUT, self.host.send(request)).await?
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
        let code = RECOVERABLE_CODES.into_iter().find(|code| *code == self.error);
        let mut reason = self.error;
        reason.extend(self.message.map(|message| format!(": {message}")));
        for Issue { path, message } in self.issues {
            reason += &format!("; {path}: {message}");
        }
        let retryable = self.retryable.unwrap_or(status.is_server_error());
        match (code, self.retry_after.map(Duration::try_from_secs_f64)) {
            (Some(code), _) => Error::new(code, reason),
            (None, Some(Ok(retry_after))) => Error::failed(reason).throttled(retry_after),
            _ => Error::failed(reason).retryable(retryable),
        }
    }
}
