//! The host's own requests to an instance, such as `manifest` and a slot's `open`. They take no
//! lease, and each error completes a sentence that begins with the module's name.

use anyhow::{Context, anyhow, bail, ensure};
use http::StatusCode;
use lf_base::Mask;
use lf_http::{Connection, Endpoint, Reply};
use lf_protocol::{Answer, CallError, Request, empty_params};
use lf_supervisor::{logs, sys};
use serde_json::value::RawValue;

/// A manifest is held in memory for as long as its module runs.
const MAX_ANSWER_BYTES: usize = 4 * 1024 * 1024;
/// How much an error quotes of a body that is no envelope.
const MAX_EXCERPT_BYTES: usize = 200;

pub async fn connect(endpoint: &Endpoint) -> anyhow::Result<Connection> {
    endpoint.connect().await.map_err(|error| {
        anyhow!("cannot be reached at {}: {error}{}", endpoint.address(), sys::advice(&error))
    })
}

pub async fn ask_manifest(
    endpoint: &Endpoint,
    connection: Connection,
    mask: &Mask,
) -> anyhow::Result<Box<RawValue>> {
    ask(endpoint, connection, &Request::new("manifest", empty_params()), mask).await
}

pub async fn ask(
    endpoint: &Endpoint,
    connection: Connection,
    request: &Request<'_>,
    mask: &Mask,
) -> anyhow::Result<Box<RawValue>> {
    let (method, post) = (&request.method, endpoint.post(request.to_vec().into()));
    let reply = endpoint.exchange(connection, post, MAX_ANSWER_BYTES).await;
    let reply = reply.with_context(|| format!("gave no answer to `{method}`"))?;
    ensure!(reply.status.is_success(), "answered `{method}` with {}", describe_reply(&reply, mask));
    let answer = Answer::parse(&reply.body)
        .with_context(|| format!("answered `{method}` with no envelope"))?;
    match answer.outcome {
        Ok(result) => Ok(result.to_owned()),
        Err(error) => {
            let error: CallError = serde_json::from_str(error.get())?;
            bail!("answered `{method}` with the error {error}")
        }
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
