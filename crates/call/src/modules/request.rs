//! The host's own requests to an instance, such as `manifest` and a slot's `open`. They take no
//! lease, and each error completes a sentence that begins with the module's name.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::{HeaderMap, StatusCode};
use lf_base::Mask;
use lf_config::{ModuleSpec, Source};
use lf_http::descriptors::Priority;
use lf_http::{Connection, Endpoint, Reply};
use lf_protocol::{Answer, CallError, Kind, Request, display_duration, empty_params};
use lf_supervisor::{logs, sys};
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::instance::Instance;

/// The version of `lf`, as `hostRelease` gives it.
pub const HOST_RELEASE: &str = env!("CARGO_PKG_VERSION");

/// A manifest is held in memory for as long as its module runs.
const MAX_ANSWER_BYTES: usize = 4 * 1024 * 1024;
/// How much an error quotes of a body that is no envelope.
const MAX_EXCERPT_BYTES: usize = 200;
/// How long, and how often, an instance that has hung up on a call is probed.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_RECOVERY_PROBES: usize = 3;

pub async fn connect(endpoint: &Endpoint) -> Result<Connection> {
    endpoint.connect_with(Priority::High).await.map_err(|error| {
        anyhow!("cannot be reached at {}: {error}{}", endpoint.address(), sys::advice(&error))
    })
}

/// The `hostRelease` of every request to this module.
pub fn host_release(spec: &ModuleSpec) -> Option<&'static str> {
    (spec.kind == Some(Kind::Core)).then_some(HOST_RELEASE)
}

pub fn manifest_request(spec: &ModuleSpec) -> Request<'static> {
    Request { host_release: host_release(spec), ..Request::new("manifest", empty_params()) }
}

pub async fn ask(
    endpoint: &Endpoint,
    connection: Connection,
    request: &Request<'_>,
    mask: &Mask,
) -> Result<Box<RawValue>> {
    let (method, body, headers) = (&request.method, request.to_spliced(), HeaderMap::new());
    let reply = endpoint.call(connection, &headers, body.slices(), MAX_ANSWER_BYTES, None).await;
    let reply = reply.with_context(|| format!("gave no answer to `{method}`"))?;
    ensure!(reply.status.is_success(), "answered `{method}` with {}", describe_reply(&reply, mask));
    let answer = Answer::parse(&reply.body)
        .with_context(|| format!("answered `{method}` with no envelope"))?;
    let error: CallError = match answer.outcome {
        Ok(result) => return Ok(result.to_raw().to_owned()),
        Err(error) => serde_json::from_str(error.get())?,
    };
    bail!("answered `{method}` with the error {error}")
}

/// Asks a running instance for its `manifest`, as a sign of life.
pub async fn probe(instance: &Instance, limit: Duration) -> Result<()> {
    let Instance { spec, endpoint, mask, .. } = instance;
    let answer = async {
        let connected = endpoint.connect_with(Priority::High).await;
        let connected = connected.inspect_err(|error| _ = instance.report_if_dead(error));
        // Unless the process has died, the fault is the host's, such as too many open files.
        let Ok(connection) = connected else { return Ok(()) };
        ask(endpoint, connection, &manifest_request(spec), mask).await.map(drop)
    };
    let late = |_| anyhow!("did not answer `manifest` within {}", display_duration(limit));
    timeout(limit, answer).await.map_err(late)?.map_err(|error| masked(error, mask))
}

/// Returns once a process that has hung up on a call answers again or no longer listens.
///
/// A dying process closes its sockets one by one. Without this wait, a retry or the next call could
/// reach a socket that is still open, and then fail as a call that may have taken effect.
pub async fn await_recovery_or_exit(instance: &Instance) {
    let Instance { spec, endpoint, mask, .. } = instance;
    let probes = async {
        endpoint.disconnect();
        for _ in 0..MAX_RECOVERY_PROBES {
            let Ok(connection) = connect(endpoint).await else { return };
            if ask(endpoint, connection, &manifest_request(spec), mask).await.is_ok() {
                return;
            }
        }
    };
    if matches!(spec.source, Source::Local(_)) {
        let _ = timeout(RECOVERY_TIMEOUT, probes).await;
    }
}

/// Describes a status other than 2xx: what it usually means, and the start of its body.
pub fn describe_reply(Reply { status, body, .. }: &Reply, mask: &Mask) -> String {
    let meaning = match *status {
        StatusCode::UNAUTHORIZED => " (it refuses lf's token; check its `auth` and secret)",
        status if status.is_redirection() => " (redirects are not followed; give the final `url`)",
        _ => "",
    };
    let start = String::from_utf8_lossy(&body[..body.len().min(MAX_EXCERPT_BYTES)]);
    let is_cut = body.len() > MAX_EXCERPT_BYTES;
    let start = if is_cut { mask.cut_text(&start).into() } else { mask.text(&start) };
    let words = logs::plain(&start).split_whitespace().collect::<Vec<_>>().join(" ");
    format!("HTTP {status}{meaning}{}{words}", if words.is_empty() { "" } else { ": " })
}

/// Flattens the error's chain, and masks the secrets in it.
pub fn masked(error: anyhow::Error, mask: &Mask) -> anyhow::Error {
    anyhow!("{}", mask.text(&format!("{error:#}")))
}
