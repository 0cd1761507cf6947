//! A stub host, which checks each push and forwards the other doors to a real host.

use std::collections::BTreeSet;
use std::iter::zip;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use lf_api::push::{MAX_PUSH, Wake, read_emit, read_wake};
use lf_http::{Auth, AuthHeader, Endpoint};
use lf_protocol::{TEAM_HEADER, display_duration};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::report::{CheckResult, ensure, fail, skip};
use crate::run::{Plan, Run};

const PREFIX: &str = "/api/public/adapter/";
const DOORS: [&str; 2] = ["emit", "wake"];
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

type Reply = (StatusCode, Bytes);

struct Push {
    door: String,
    module: String,
    verdict: CheckResult<Pushed>,
}

/// What a well-formed push held.
#[derive(Clone)]
struct Pushed {
    count: usize,
    /// The edges of its arrivals, each with whether the arrival had a key.
    routes: BTreeSet<(String, bool)>,
}

/// Checks the edge of an arrival, given whether the arrival has a key.
type CheckRoute<'a> = &'a dyn Fn(&str, bool) -> CheckResult<()>;

impl StubHost {
    /// Requests to doors other than emit and wake are forwarded to `host`.
    pub fn open(address: SocketAddr, team: &str, host: Option<Endpoint>) -> anyhow::Result<Self> {
        let listener = lf_http::listen(address).with_context(|| {
            format!("cannot listen on {address}; give another --host-bind or --host-port")
        })?;
        let url = format!("http://{}", lf_http::reachable(listener.local_addr()?));
        let (keys, pushes) = (OnceLock::new(), watch::Sender::default());
        let server = Arc::new(DoorServer { team: team.into(), keys, host, pushes });
        let serving = tokio::spawn(Arc::clone(&server).serve(listener));
        Ok(Self { url, server, _serving: AbortOnDropHandle::new(serving) })
    }

    /// Sets the keys that open the doors, and tells a user who waits for pushes where they go.
    pub fn admit(&self, keys: &[Auth], plan: &Plan) {
        self.server.keys.get_or_init(|| keys.into());
        if !plan.wait_for_push.is_zero() {
            (plan.note)(&format!("the stand-in for the host is at {}", self.url));
        }
    }

    /// The verdict on the pushes to `door`, or `None` if there was none.
    fn judge(&self, door: &str, module: &str, check_route: CheckRoute<'_>) -> Option<CheckResult> {
        let all = self.server.pushes.borrow();
        let pushes = Vec::from_iter(all.iter().filter(|push| push.door == door));
        let path = |module: &str| format!("{PREFIX}{module}/{door}");
        let items = pushes.iter().map(|push| {
            ensure(push.module == module, path(module), path(&push.module))?;
            let Pushed { count, routes } = push.verdict.clone()?;
            routes
                .iter()
                .try_for_each(|(edge, has_key)| check_route(edge, *has_key))
                .map(|()| count)
        });
        let describe = |items: usize| format!("pushes: {}, items: {items}", pushes.len());
        (!pushes.is_empty()).then(|| items.sum::<CheckResult<_>>().map(describe))
    }
}

/// What a module's declarations lead one to expect at a door.
#[derive(Clone, Copy, PartialEq)]
pub enum Expected {
    Nothing,
    Push,
    /// A push is waited for, but the same news may come by the provider's webhook.
    PushOrDelivery,
}

/// Waits for a push at each door where one is `expected`, and judges all that have come.
pub async fn check_doors(
    run: &mut Run<'_, '_>,
    stub_host: Option<&StubHost>,
    module: &str,
    expected: [Expected; 2],
    check_route: CheckRoute<'_>,
) {
    let (plan, wait_timeout) = (run.plan, run.plan.wait_for_push);
    let Some(stub_host) = stub_host.filter(|_| !wait_timeout.is_zero()) else {
        for door in DOORS {
            run.check(&format!("{door}-door"), async { skip("needs --wait-for-push") }).await;
        }
        return;
    };
    let missing = |pushes: &[Push]| {
        let due = zip(DOORS, expected).filter(|(_, expected)| *expected != Expected::Nothing);
        Vec::from_iter(
            due.map(|(door, _)| door).filter(|door| pushes.iter().all(|push| push.door != *door)),
        )
    };
    let (mut pushes, limit) = (stub_host.server.pushes.subscribe(), display_duration(wait_timeout));
    let awaited = missing(&pushes.borrow()).join(" and ");
    if !awaited.is_empty() && !plan.interrupt.initialized() {
        (plan.note)(&format!("waiting up to {limit} for a push to {awaited}; cause one now"));
    }
    tokio::select! {
        _ = timeout(wait_timeout, pushes.wait_for(|pushes| missing(pushes).is_empty())) => {}
        _ = plan.interrupt.wait() => {}
    }
    let reasons = ["it declares no events to emit", "no edge is watchable, or pushed"];
    for ((door, expected), reason) in zip(DOORS, expected).zip(reasons) {
        let post = format!("a POST to {}{PREFIX}{module}/{door} within {limit}", stub_host.url);
        let silence = match expected {
            Expected::Nothing => skip(reason),
            Expected::Push => fail(post, "none"),
            Expected::PushOrDelivery => {
                skip("no push came, which is right if only webhooks bring its news")
            }
        };
        let verdict = stub_host.judge(door, module, check_route).unwrap_or(silence);
        run.check(&format!("{door}-door"), async { verdict }).await;
    }
}

impl DoorServer {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let (mut connections, mut http) = (JoinSet::new(), http1::Builder::new());
        http.timer(TokioTimer::new());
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
            let answer = move |request| Arc::clone(&server).answer(request).never_error();
            connections.spawn(http.serve_connection(TokioIo::new(stream), service_fn(answer)));
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Full<Bytes>> {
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
        response
    }

    async fn accept_push(&self, module: &str, door: &str, head: &Parts, body: Incoming) -> Reply {
        let (verdict, refusal_status) = match self.authenticate(head) {
            Ok(()) => (inspect(door, head, body).await, StatusCode::BAD_REQUEST),
            Err(error) => (Err(error), StatusCode::UNAUTHORIZED),
        };
        let reply = match &verdict {
            Ok(Pushed { count, .. }) => {
                (StatusCode::ACCEPTED, json!({ "accepted": count }).to_string().into())
            }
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
            let opens = |key: &Auth| offered(key).is_some_and(|token| key.secret.matches(token));
            let expected = match &usual.header {
                AuthHeader::Bearer => "the module's secret as a bearer".into(),
                AuthHeader::Named(name) => format!("the module's secret in `{name}`"),
            };
            let came = if offered(usual).is_some() { "another secret" } else { "none" };
            ensure(keys.iter().any(opens), expected, came)?;
        }
        let Some(team) = headers.get(TEAM_HEADER) else { return Ok(()) };
        let team = String::from_utf8_lossy(team.as_bytes());
        let expected = format!("no `{TEAM_HEADER}`, or {}", self.team);
        ensure(team.eq_ignore_ascii_case(&self.team), expected, team)
    }
}

async fn inspect(door: &str, head: &Parts, body: Incoming) -> CheckResult<Pushed> {
    ensure(head.method == Method::POST, "a POST", &head.method)?;
    let kind = head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or("none");
    let is_json = kind.to_ascii_lowercase().starts_with("application/json");
    ensure(is_json, "`content-type: application/json`", kind)?;
    let body = collect(body, MAX_PUSH).await;
    let body = body.or_else(|error| fail("a body of at most 1 MiB", error))?;
    let pushed = match door {
        "emit" => {
            read_emit(&body).map(|emit| Pushed { count: emit.events.len(), routes: [].into() })
        }
        _ => read_wake(&body).map(|Wake { keys, arrivals, .. }| Pushed {
            count: keys.len() + arrivals.len(),
            routes: arrivals.into_iter().map(|one| (one.edge, one.key.is_some())).collect(),
        }),
    };
    pushed.or_else(|issues| {
        let fault = issues.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        fail(format_args!("a body of the right shape ({fault})"), String::from_utf8_lossy(&body))
    })
}

async fn collect(body: Incoming, limit: usize) -> anyhow::Result<Bytes> {
    let body = timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await?;
    Ok(body.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

/// There is no timeout here, because the host gives each door a deadline of its own.
async fn forward(host: &Endpoint, head: &Parts, body: Incoming) -> anyhow::Result<Reply> {
    let body = collect(body, MAX_FORWARDED_BYTES).await?;
    let mut request = host.request(head.method.clone(), head.uri.clone(), body);
    request.headers_mut().extend(head.headers.clone());
    request.headers_mut().remove(http::header::TRANSFER_ENCODING);
    let reply = host.exchange(host.connect().await?, request, MAX_FORWARDED_BYTES).await?;
    Ok((reply.status, reply.body))
}

fn refusal(status: StatusCode, message: &str) -> Reply {
    let error = status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
    (status, json!({ "error": error, "message": message }).to_string().into())
}
