//! A stub host, which checks each push and forwards the other doors to a real host.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use lf_api::push::{MAX_PUSH, read_events, read_keys};
use lf_http::{Auth, AuthHeader, Endpoint};
use lf_protocol::TEAM_HEADER;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::report::{CheckError, CheckResult, ensure, fail};

pub const PREFIX: &str = "/api/public/adapter/";
pub const DOORS: [&str; 2] = ["emit", "wake"];
const MAX_PUSHES: usize = 10_000;
const MAX_CONNECTIONS: usize = 256;
const MAX_FORWARDED_BYTES: usize = 256 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct StubHost {
    pub url: String,
    server: Arc<DoorServer>,
    _serving: AbortOnDropHandle<()>,
}

struct DoorServer {
    team: String,
    /// Any of these keys is accepted. If there is none, no credential is required.
    keys: OnceLock<Vec<Auth>>,
    host: Option<Endpoint>,
    pushes: watch::Sender<Vec<Push>>,
}

struct Push {
    door: String,
    module: String,
    verdict: CheckResult<usize>,
}

impl StubHost {
    /// Requests to doors other than emit and wake are forwarded to `host`.
    pub fn open(address: SocketAddr, team: &str, host: Option<Endpoint>) -> anyhow::Result<Self> {
        let listener = lf_http::listen(address).with_context(|| {
            format!("cannot listen on {address}; give another --host-bind or --host-port")
        })?;
        let url = format!("http://{}", lf_http::reachable(listener.local_addr()?));
        let server = Arc::new(DoorServer {
            team: team.into(),
            keys: OnceLock::new(),
            host,
            pushes: watch::Sender::default(),
        });
        let serving = tokio::spawn(Arc::clone(&server).serve(listener));
        Ok(Self { url, server, _serving: AbortOnDropHandle::new(serving) })
    }

    pub fn accept_keys(&self, keys: Vec<Auth>) {
        self.server.keys.get_or_init(|| keys);
    }

    pub fn has_push(&self, door: &str) -> bool {
        self.server.pushes.borrow().iter().any(|push| push.door == door)
    }

    /// Returns once each of `doors` has had a push.
    pub async fn wait_for_pushes(&self, doors: &[&str]) {
        let mut pushes = self.server.pushes.subscribe();
        while !doors.iter().all(|door| self.has_push(door)) && pushes.changed().await.is_ok() {}
    }

    /// The verdict on the pushes to `door`, or `None` if there was none.
    pub fn judge(&self, door: &str, module: &str) -> Option<CheckResult> {
        let pushes = self.server.pushes.borrow();
        let pushes: Vec<_> = pushes.iter().filter(|push| push.door == door).collect();
        let items = pushes.iter().map(|push| {
            let path = |module| format!("{PREFIX}{module}/{door}");
            ensure(push.module == module, path(module), path(&push.module))?;
            push.verdict.clone()
        });
        let items: CheckResult<usize> = items.sum();
        let count = pushes.len();
        (count > 0).then(|| items.map(|items| format!("pushes: {count}, items: {items}")))
    }
}

impl DoorServer {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let Ok((stream, _)) = accepted else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let server = Arc::clone(&self);
            let service = service_fn(move |request| Arc::clone(&server).answer(request));
            let mut http = http1::Builder::new();
            connections.spawn(
                http.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let (head, body) = request.into_parts();
        let named = head.uri.path().strip_prefix(PREFIX).and_then(|rest| rest.split_once('/'));
        let (status, body) = match (named, &self.host) {
            (Some((module, door)), _) if DOORS.contains(&door) => {
                self.accept_push(module, door, &head, body).await
            }
            (_, Some(host)) => (forward(host, &head, body).await)
                .unwrap_or_else(|error| refusal(StatusCode::BAD_GATEWAY, &format!("{error:#}"))),
            (_, None) => refusal(StatusCode::NOT_FOUND, "this stand-in serves only emit and wake"),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(response)
    }

    async fn accept_push(
        &self,
        module: &str,
        door: &str,
        head: &Parts,
        body: Incoming,
    ) -> (StatusCode, Bytes) {
        let (verdict, refusal_status) = match self.authenticate(head) {
            Ok(()) => (inspect(door, head, body).await, StatusCode::BAD_REQUEST),
            Err(error) => (Err(error), StatusCode::UNAUTHORIZED),
        };
        let reply = match &verdict {
            Ok(count) => (StatusCode::ACCEPTED, json!({ "accepted": count }).to_string().into()),
            Err(_) => refusal(refusal_status, "see the report of `lf conformance`"),
        };
        let push = Push { door: door.into(), module: module.into(), verdict };
        self.pushes.send_modify(|all| all.extend((all.len() < MAX_PUSHES).then_some(push)));
        reply
    }

    /// The offered secret is never shown, since it may belong to something else.
    fn authenticate(&self, Parts { headers, .. }: &Parts) -> CheckResult<()> {
        let keys = self.keys.get().map_or(&[][..], Vec::as_slice);
        let offered = |auth: &Auth| match &auth.header {
            AuthHeader::Named(name) => headers.get(name).map(HeaderValue::as_bytes),
            AuthHeader::Bearer => {
                let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
                scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token)
            }
        };
        if let Some(usual) = keys.first() {
            let opens =
                keys.iter().any(|key| offered(key).is_some_and(|token| key.secret.matches(token)));
            let expected = match &usual.header {
                AuthHeader::Bearer => "the module's secret as a bearer".into(),
                AuthHeader::Named(name) => format!("the module's secret in `{name}`"),
            };
            let came = if offered(usual).is_some() { "another secret" } else { "none" };
            ensure(opens, expected, came)?;
        }
        match headers.get(TEAM_HEADER).map(|value| String::from_utf8_lossy(value.as_bytes())) {
            Some(team) if !team.eq_ignore_ascii_case(&self.team) => {
                fail(format_args!("no `{TEAM_HEADER}`, or {}", self.team), team)
            }
            _ => Ok(()),
        }
    }
}

async fn inspect(door: &str, head: &Parts, body: Incoming) -> CheckResult<usize> {
    ensure(head.method == Method::POST, "a POST", &head.method)?;
    let kind =
        head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("none");
    let is_json = kind.to_ascii_lowercase().starts_with("application/json");
    ensure(is_json, "`content-type: application/json`", kind)?;
    let body = collect(body, MAX_PUSH)
        .await
        .map_err(|error| CheckError::fail("a body of at most 1 MiB", error))?;
    let count = match door {
        "emit" => read_events(&body).map(|events| events.len()),
        _ => read_keys(&body).map(|keys| keys.len()),
    };
    count.map_err(|issues| {
        let fault = issues.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        let expected = format!("a body of the right shape ({fault})");
        CheckError::fail(expected, String::from_utf8_lossy(&body))
    })
}

async fn collect(body: Incoming, limit: usize) -> anyhow::Result<Bytes> {
    let body = timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await?;
    Ok(body.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

/// There is no timeout here, because the host gives each door a deadline of its own.
async fn forward(
    host: &Endpoint,
    head: &Parts,
    body: Incoming,
) -> anyhow::Result<(StatusCode, Bytes)> {
    let body = collect(body, MAX_FORWARDED_BYTES).await?;
    let mut request = host.request(head.method.clone(), head.uri.clone(), body);
    request.headers_mut().extend(head.headers.clone());
    request.headers_mut().remove(http::header::TRANSFER_ENCODING);
    let reply = host.exchange(host.connect().await?, request, MAX_FORWARDED_BYTES).await?;
    Ok((reply.status, reply.body))
}

fn refusal(status: StatusCode, message: &str) -> (StatusCode, Bytes) {
    let error = status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
    (status, json!({ "error": error, "message": message }).to_string().into())
}
