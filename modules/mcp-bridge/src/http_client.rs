//! Carries `rmcp`'s Streamable HTTP requests over `lf-http`, with its proxies and TLS.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use lf_http::{Download, Endpoint};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ErrorData, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransportConfig,
    StreamableHttpPostResponse as Posted,
};
use sse_stream::{Sse, SseStream};

use crate::config::{self, MAX_MESSAGE_BYTES};
use crate::failure::{Failure, TransportError};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// A longer body is left out of an error, since cutting it could leave part of a secret unmasked.
const MAX_EXCERPT_BYTES: usize = 500;

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub(crate) struct Client(Arc<Endpoint>);

pub(crate) fn transport(
    config: &config::Http,
) -> anyhow::Result<StreamableHttpClientTransport<Client>> {
    let fixed = HeaderValue::from_static;
    let mut endpoint = Endpoint::new(config.url.parse()?, config.ca.as_deref())?
        .with_header(ACCEPT, fixed("application/json, text/event-stream"))
        .with_header(ACCEPT_ENCODING, fixed("identity"))
        .with_header(USER_AGENT, fixed(concat!("lf/", env!("CARGO_PKG_VERSION"))));
    for (name, value) in &config.headers {
        let value =
            value.try_into().with_context(|| format!("the header `{name}` is not valid"))?;
        endpoint = endpoint.with_header(name.try_into()?, value);
    }
    // A broken stream is resumed, which repeats no request. After these tries its call fails.
    let mut resumption = ExponentialBackoff::default();
    (resumption.max_times, resumption.base_duration) = (Some(4), Duration::from_millis(100));
    // The endpoint has the URL, which may hold a key. The module's `limits` cap the calls at once.
    let mut options =
        StreamableHttpClientTransportConfig::with_uri("").max_concurrent_requests(4096);
    options.retry_config = Arc::new(resumption);
    Ok(StreamableHttpClientTransport::with_client(Client(Arc::new(endpoint)), options))
}

impl Client {
    /// Each request has a new connection, so none fails on one that the server has just closed.
    async fn send(
        &self,
        method: Method,
        session: Option<&str>,
        headers: Headers,
        body: Bytes,
    ) -> Result<Download, Failure> {
        let mut request = self.0.request(method, self.0.address().path.clone().into(), body);
        request.headers_mut().extend(headers);
        let session = session.and_then(|id| HeaderValue::try_from(id).ok());
        request.headers_mut().extend(session.map(|id| (SESSION_ID, id)));
        let connection = self.0.connect().await;
        let connection = connection.map_err(|error| Failure::Unreachable(error.to_string()))?;
        connection.download(request).await.map_err(Failure::lost)
    }

    async fn post(
        &self,
        message: &ClientJsonRpcMessage,
        session: Option<&str>,
        headers: Headers,
    ) -> Result<Posted, TransportError> {
        let sent = self.send(Method::POST, session, headers, serde_json::to_vec(message)?.into());
        let mut response = sent.await.map_err(TransportError::Client)?;
        let (status, head) = (response.head.status, &response.head.headers);
        let new_session = head.get(SESSION_ID).and_then(|id| id.to_str().ok()).map(str::to_owned);
        let request = match message {
            ClientJsonRpcMessage::Request(request) => Some(request),
            _ => None,
        };
        if status.is_success() && request.is_none() {
            return Ok(Posted::Accepted);
        } else if status.is_success() && is_event_stream(&response) {
            return Ok(Posted::Sse(events(response), new_session));
        }
        let body = read(&mut response).await.map_err(TransportError::Client)?;
        let answer = serde_json::from_slice(&body);
        if status.is_success() {
            let unreadable = |_| Failure::lost("its response is not JSON-RPC; check `url`");
            return Ok(Posted::Json(
                answer.map_err(unreadable).map_err(TransportError::Client)?,
                new_session,
            ));
        } else if session.is_some() && has_lost_session(status, &body) {
            return Err(TransportError::SessionExpired);
        }
        let failure = refusal(&response, &body);
        let is_about_message = matches!(status.as_u16(), 400 | 404..=406 | 415 | 422);
        let Some(request) = request.filter(|_| is_about_message) else {
            return Err(TransportError::Client(failure));
        };
        let error = match (answer, &request.request) {
            (Ok(ServerJsonRpcMessage::Error(answer)), _) => answer.error,
            // Any refusal of this request means that the server may be of an earlier revision.
            (_, ClientRequest::DiscoverRequest(_)) => {
                ErrorData::invalid_request(failure.to_string(), None)
            }
            _ => return Err(TransportError::Client(failure)),
        };
        // Such an error often has no id of its own.
        Ok(Posted::Json(ServerJsonRpcMessage::error(error, Some(request.id.clone())), None))
    }
}

impl StreamableHttpClient for Client {
    type Error = Failure;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Posted, TransportError> {
        self.post(&message, session.as_deref(), headers).await
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), TransportError> {
        let sent = self.send(Method::DELETE, Some(&session), headers, Bytes::new());
        sent.await.map(drop).map_err(TransportError::Client)
    }

    async fn get_stream(
        &self,
        _uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        mut headers: Headers,
    ) -> Result<Events, TransportError> {
        headers.extend(last_event.and_then(|id| Some((LAST_EVENT_ID, id.try_into().ok()?))));
        let sent = self.send(Method::GET, session.as_deref(), headers, Bytes::new());
        let response = sent.await.map_err(TransportError::Client)?;
        match response.head.status {
            StatusCode::OK if is_event_stream(&response) => Ok(events(response)),
            StatusCode::METHOD_NOT_ALLOWED => Err(TransportError::ServerDoesNotSupportSse),
            _ => Err(TransportError::Client(refusal(&response, b""))),
        }
    }
}

/// The specification asks for a 404. Servers that follow the SDK's examples give a 400.
fn has_lost_session(status: StatusCode, body: &[u8]) -> bool {
    let says_so = || String::from_utf8_lossy(body).to_lowercase().contains("session id");
    status == StatusCode::NOT_FOUND || (status == StatusCode::BAD_REQUEST && says_so())
}

fn refusal(response: &Download, body: &[u8]) -> Failure {
    let text = String::from_utf8_lossy(if body.len() > MAX_EXCERPT_BYTES { b"" } else { body });
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    Failure::Status {
        status: response.head.status,
        retry_after: lf_http::retry_after(&response.head.headers),
        excerpt: if words.is_empty() { words } else { format!(": {words}") },
    }
}

fn is_event_stream(response: &Download) -> bool {
    let kind = response.head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(b"text/event-stream"))
}

fn too_large() -> io::Error {
    io::Error::other(format!("its message is larger than {} MiB", MAX_MESSAGE_BYTES >> 20))
}

async fn read(response: &mut Download) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Failure::lost)? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(Failure::lost(too_large()));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn events(response: Download) -> Events {
    let since_event = Arc::new(AtomicUsize::new(0));
    let chunks =
        stream::try_unfold((response, Arc::clone(&since_event)), |(mut response, size)| async {
            match response.chunk().await? {
                Some(chunk) if size.fetch_add(chunk.len(), Relaxed) > MAX_MESSAGE_BYTES => {
                    Err(too_large())
                }
                chunk => Ok(chunk.map(|chunk| (chunk, (response, size)))),
            }
        });
    SseStream::from_bytes_stream(chunks).inspect(move |_| since_event.store(0, Relaxed)).boxed()
}
