//! A stand-in for the host: it judges each push, and passes the other doors on to a real host.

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
use lf_protocol::{TEAM_HEADER, display_duration};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Run;
use super::report::{Checked, Miss, ensure};

const PREFIX: &str = "/api/public/adapter/";
const DOORS: [&str; 2] = ["emit", "wake"];
const MAX_KEPT: usize = 10_000;
const MAX_CONNECTIONS: usize = 256;
const MAX_PASSED_ON: usize = 256 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct StandIn {
    pub url: String,
    desk: Arc<EntryEditor>,
    _serving: AbortOnDropHandle<()>,
}

struct EntryEditor {
    team: String,
    /// Any one of them opens the doors. With none, no credential is asked for.
    keys: OnceLock<Vec<Auth>>,
    host: Option<Endpoint>,
    pushes: watch::Sender<Vec<Push>>,
}

struct Push {
    door: String,
    module: String,
    verdict: Checked<usize>,
}

impl StandIn {
    /// `host` serves every door but the two.
    pub fn open(address: SocketAddr, team: &str, host: Option<Endpoint>) -> anyhow::Result<Self> {
        let listener = lf_http::listen(address).with_context(|| {
            format!("cannot listen on {address}; give another --host-bind or --host-port")
        })?;
        let url = format!("http://{}", lf_http::reachable(listener.local_addr()?));
        let (keys, pushes) = Default::default();
        let desk = Arc::new(EntryEditor { team: team.into(), keys, host, pushes });
        Ok(Self {
            url,
            _serving: AbortOnDropHandle::new(tokio::spawn(Arc::clone(&desk).serve(listener))),
            desk,
        })
    }

    pub fn admit(&self, keys: Vec<Auth>) {
        self.desk.keys.get_or_init(|| keys);
    }

    fn judge(&self, door: &str, module: &str) -> Option<Checked> {
        let pushes = self.desk.pushes.borrow();
        let pushes: Vec<_> = pushes.iter().filter(|it| it.door == door).collect();
        let items = pushes.iter().map(|push| {
            let path = |module| format!("{PREFIX}{module}/{door}");
            ensure(push.module == module, path(module), path(&push.module))?;
            push.verdict.clone()
        });
        let items: Checked<usize> = items.sum();
        let count = pushes.len();
        (count > 0).then(|| items.map(|items| format!("pushes: {count}, items: {items}")))
    }
}

/// Waits for a push at each door that the module has `promised`, and judges all that have come.
pub async fn check(
    run: &mut Run<'_, '_>,
    stand_in: Option<&StandIn>,
    module: &str,
    promised: [bool; 2],
) {
    let (plan, patience) = (run.plan, run.plan.wait_for_push);
    let Some(stand_in) = stand_in.filter(|_| !patience.is_zero()) else {
        for door in DOORS {
            run.check(&format!("{door}-door"), async { Err(Miss::skip("needs --wait-for-push")) })
                .await;
        }
        return;
    };
    let missing = |pushes: &[Push]| -> Vec<_> {
        let awaited = DOORS.into_iter().zip(promised).filter(|it| it.1).map(|it| it.0);
        awaited.filter(|&door| pushes.iter().all(|it| it.door != door)).collect()
    };
    let (mut pushes, limit) = (stand_in.desk.pushes.subscribe(), display_duration(patience));
    let awaited = missing(&pushes.borrow()).join(" and ");
    if !awaited.is_empty() && !plan.interrupt.initialized() {
        (plan.note)(&format!("waiting up to {limit} for a push to {awaited}; cause one now"));
    }
    tokio::select! {
        _ = timeout(patience, pushes.wait_for(|it| missing(it).is_empty())) => {}
        _ = plan.interrupt.wait() => {}
    }
    let reasons = ["`supportedTriggers` has no `webhook`", "no edge is watchable"];
    for ((door, promised), reason) in DOORS.into_iter().zip(promised).zip(reasons) {
        let expected = format!("a POST to {}{PREFIX}{module}/{door} within {limit}", stand_in.url);
        let silence = if promised { Miss::fail(expected, "none") } else { Miss::skip(reason) };
        let verdict = stand_in.judge(door, module).unwrap_or(Err(silence));
        run.check(&format!("{door}-door"), async { verdict }).await;
    }
}

impl EntryEditor {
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
            let desk = Arc::clone(&self);
            let service = service_fn(move |request| Arc::clone(&desk).answer(request));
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
                let verdict = match self.authenticate(&head) {
                    Ok(()) => {
                        inspect(door, &head, body).await.map_err(|it| (StatusCode::BAD_REQUEST, it))
                    }
                    Err(miss) => Err((StatusCode::UNAUTHORIZED, miss)),
                };
                let reply = match &verdict {
                    Ok(count) => {
                        (StatusCode::ACCEPTED, json!({ "accepted": count }).to_string().into())
                    }
                    Err((status, _)) => refusal(*status, "see the report of `lf conformance`"),
                };
                let push = Push {
                    door: door.into(),
                    module: module.into(),
                    verdict: verdict.map_err(|it| it.1),
                };
                self.pushes.send_modify(|all| all.extend((all.len() < MAX_KEPT).then_some(push)));
                reply
            }
            (_, Some(host)) => (pass_on(host, &head, body).await)
                .unwrap_or_else(|error| refusal(StatusCode::BAD_GATEWAY, &format!("{error:#}"))),
            (_, None) => refusal(StatusCode::NOT_FOUND, "this stand-in serves only emit and wake"),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(response)
    }

    /// What was offered is never shown: it may be a secret of something else.
    fn authenticate(&self, Parts { headers, .. }: &Parts) -> Checked<()> {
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
                keys.iter().any(|key| offered(key).is_some_and(|it| key.secret.matches(it)));
            let expected = match &usual.header {
                AuthHeader::Bearer => "the module's secret as a bearer".into(),
                AuthHeader::Named(name) => format!("the module's secret in `{name}`"),
            };
            ensure(
                opens,
                expected,
                if offered(usual).is_some() { "another secret" } else { "none" },
            )?;
        }
        match headers.get(TEAM_HEADER).map(|it| String::from_utf8_lossy(it.as_bytes())) {
            Some(team) if !team.eq_ignore_ascii_case(&self.team) => {
                Err(Miss::fail(format_args!("no `{TEAM_HEADER}`, or {}", self.team), team))
            }
            _ => Ok(()),
        }
    }
}

async fn inspect(door: &str, head: &Parts, body: Incoming) -> Checked<usize> {
    ensure(head.method == Method::POST, "a POST", &head.method)?;
    let kind = head.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or("none");
    let is_json = kind.to_ascii_lowercase().starts_with("application/json");
    ensure(is_json, "`content-type: application/json`", kind)?;
    let body =
        collect(body, MAX_PUSH).await.map_err(|it| Miss::fail("a body of at most 1 MiB", it))?;
    let count = match door {
        "emit" => read_events(&body).map(|events| events.len()),
        _ => read_keys(&body).map(|keys| keys.len()),
    };
    count.map_err(|issues| {
        let fault = issues.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        Miss::fail(
            format_args!("a body of the right shape ({fault})"),
            String::from_utf8_lossy(&body),
        )
    })
}

async fn collect(body: Incoming, limit: usize) -> anyhow::Result<Bytes> {
    let body = timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await?;
    Ok(body.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

/// The host holds each of its doors to a deadline of its own.
async fn pass_on(
    host: &Endpoint,
    head: &Parts,
    body: Incoming,
) -> anyhow::Result<(StatusCode, Bytes)> {
    let body = collect(body, MAX_PASSED_ON).await?;
    let mut request = host.request(head.method.clone(), head.uri.clone(), body);
    request.headers_mut().extend(head.headers.clone());
    request.headers_mut().remove(http::header::TRANSFER_ENCODING);
    let reply = host.exchange(host.connect().await?, request, MAX_PASSED_ON).await?;
    Ok((reply.status, reply.body))
}

fn refusal(status: StatusCode, message: &str) -> (StatusCode, Bytes) {
    let error = status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
    (status, json!({ "error": error, "message": message }).to_string().into())
}
