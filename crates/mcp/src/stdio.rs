//! `lf mcp`: posts each request on stdin to a host's `/mcp`, and prints its answer.

use std::collections::HashMap;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::{AbortHandle, LocalBoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use http::{HeaderMap, HeaderValue, header};
use lf_api::error::ErrorBody;
use lf_api::mcp::McpQuery;
use lf_base::json;
use lf_client::{Client, Error};
use lf_protocol::{CallError, code};
use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::failure::Failure;

const MAX_LINE: usize = 64 * 1024 * 1024;
/// Further lines are not read until a request has been answered.
const MAX_IN_FLIGHT: usize = 64;
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

/// Runs until stdin has ended and every request is answered. `connect` is called for each request,
/// so the agent outlasts a restart of the host.
pub fn relay<'a>(
    connect: &'a dyn Fn() -> Result<Client, Error>,
    query: &'a McpQuery,
) -> LocalBoxFuture<'a, anyhow::Result<()>> {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE);
    let mut lines = FramedRead::new(tokio::io::stdin(), codec).fuse();
    let (mut answers, mut in_flight) =
        (FuturesUnordered::new(), HashMap::<String, AbortHandle>::new());
    Box::pin(async move {
        loop {
            let line = tokio::select! {
                Some(line) = lines.next(), if answers.len() < MAX_IN_FLIGHT => {
                    line.context("cannot read a message of up to 64 MiB from stdin")?
                }
                Some(answered) = answers.next() => {
                    if let Ok((id, answer)) = answered {
                        in_flight.remove::<String>(&id);
                        print(answer).await?;
                    }
                    continue;
                }
                else => return Ok(()),
            };
            match read(json::without_bom(&line).trim_ascii()) {
                Message::Request(request) => {
                    let id = request["id"].to_string();
                    let key = id.clone();
                    let (answer, handle) =
                        abortable(post(connect, query, request).map(|answer| (id, answer)));
                    in_flight.insert(key, handle);
                    answers.push(answer);
                }
                Message::Cancel(id) => in_flight.remove(&id).iter().for_each(AbortHandle::abort),
                Message::Invalid(answer) => print(answer).await?,
                Message::Other => {}
            }
        }
    })
}

enum Message {
    Request(Value),
    /// Has the request's id as JSON.
    Cancel(String),
    /// Has its answer.
    Invalid(Value),
    /// A blank line, a response, or a notification, of which a server with no state needs none.
    Other,
}

fn read(line: &[u8]) -> Message {
    let invalid = |code, why: &str| Message::Invalid(error(&Value::Null, code, why));
    let message = match serde_json::from_slice::<Value>(line) {
        Ok(message) if message.is_object() => message,
        Ok(_) => return invalid(ErrorCode::INVALID_REQUEST, "a message must be a JSON object"),
        Err(_) if line.is_empty() => return Message::Other,
        Err(cause) => return invalid(ErrorCode::PARSE_ERROR, &format!("not JSON: {cause}")),
    };
    match (message.get("id"), message.get("method")) {
        (Some(_), Some(_)) => Message::Request(message),
        (None, Some(method)) if method == "notifications/cancelled" => {
            Message::Cancel(message["params"]["requestId"].to_string())
        }
        _ => Message::Other,
    }
}

async fn print(answer: Value) -> anyhow::Result<()> {
    let mut stdout = tokio::io::stdout();
    let line = format!("{answer}\n");
    stdout.write_all(line.as_bytes()).await.context("cannot write to stdout")?;
    stdout.flush().await.context("cannot write to stdout")
}

async fn post(
    connect: &dyn Fn() -> Result<Client, Error>,
    query: &McpQuery,
    request: Value,
) -> Value {
    let send = async { connect()?.mcp(query, headers(&request), request.to_string().into()).await };
    let body = match send.await {
        Ok(body) => body,
        Err(cause) => {
            let is_sent = !cause.is_not_sent();
            let code = if is_sent { code::TRANSPORT } else { "host_unavailable" };
            let cause = CallError::new(code, cause.to_string());
            let cause = CallError { dispatched: Some(is_sent), retryable: true, ..cause };
            return failed(&request, query, cause);
        }
    };
    match serde_json::from_slice::<Value>(&body) {
        Ok(mut answer) if answer.get("jsonrpc").is_some() => {
            answer["id"] = request["id"].clone();
            answer
        }
        // The route has refused the request, and no tool has run.
        _ => match serde_json::from_slice(&body).ok().and_then(ErrorBody::into_call_error) {
            Some(cause) => failed(&request, query, CallError { dispatched: Some(false), ..cause }),
            None => {
                error(&request["id"], ErrorCode::INVALID_REQUEST, &String::from_utf8_lossy(&body))
            }
        },
    }
}

/// The headers in which HTTP repeats parts of a request.
fn headers(request: &Value) -> HeaderMap {
    let accept = HeaderValue::from_static("application/json, text/event-stream");
    let params = &request["params"];
    let name = params["name"].as_str().or(params["uri"].as_str());
    let name = name.map(|name| format!("=?base64?{}?=", BASE64_STANDARD.encode(name)));
    let mut headers = HeaderMap::from_iter([(header::ACCEPT, accept)]);
    for (key, value) in [
        ("mcp-protocol-version", params["_meta"][VERSION_KEY].as_str()),
        ("mcp-method", request["method"].as_str()),
        ("mcp-name", name.as_deref()),
    ] {
        if let Some(Ok(value)) = value.map(HeaderValue::from_str) {
            headers.insert(key, value);
        }
    }
    headers
}

/// A tool's failure is a result, because a client need not show the model an error of the protocol.
fn failed(request: &Value, query: &McpQuery, cause: CallError) -> Value {
    if request["method"] != "tools/call" {
        return error(&request["id"], ErrorCode::INTERNAL_ERROR, &cause.message);
    }
    let failure = if query.write { Failure::of_write(cause) } else { Failure::harmless(cause) };
    let content = json!([{ "type": "text", "text": json::raw(&failure).get() }]);
    let result = json!({ "resultType": "complete", "content": content, "isError": true });
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

fn error(id: &Value, ErrorCode(code): ErrorCode, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}
