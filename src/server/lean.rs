//! Which requests [the lean server](lf_http::lean) takes, and their answers.
//!
//! It takes only what it can answer as the router would. So every refusal of a head is left to the
//! router, as is a scoped token, which needs the store, and a request with a nonce.

use bytes::Bytes;
use http::StatusCode;
use http::header::AUTHORIZATION;
use http_body_util::Full;
use lf_api::control::NONCE_HEADER;
use lf_base::json;
use lf_call::history::CallId;
use lf_http::lean::RequestHead;
use lf_trace::{Span, trace_headers};

use super::access::Access;
use super::auth::is_bearer;
use super::doors::{self, StoreDoor};
use super::handlers::gateway::Target;
use super::response::ApiError;
use super::router::Routes;
use crate::host::Host;

pub struct LeanRequest<'a> {
    host: &'a Host,
    route: Route,
}

#[allow(clippy::large_enum_variant, reason = "a box would cost every call an allocation")]
enum Route {
    Gateway(Target),
    Door { door: StoreDoor, module: String, caller: Span },
}

pub struct LeanAnswer {
    pub status: StatusCode,
    /// The call that it answers, if any.
    pub call: Option<CallId>,
    pub json: Bytes,
}

impl<'a> LeanRequest<'a> {
    /// Returns `None` for a request that is the router's.
    pub fn of(routes: &'a Routes, head: &RequestHead<'_>) -> Option<Self> {
        let (host, route) = match routes {
            Routes::All(host, _) if !head.path.starts_with(doors::PREFIX) => {
                (host, gateway(host, head)?)
            }
            Routes::All(host, _) | Routes::Doors(host) => (host, door(host, head)?),
            Routes::Other(_) => return None,
        };
        Some(Self { host, route })
    }

    /// Only the gateway is written to run beside the main thread all the time.
    pub fn may_be_spread(&self) -> bool {
        matches!(self.route, Route::Gateway(_))
    }

    pub async fn answer(self, body: Bytes) -> LeanAnswer {
        let (Self { host, route }, body) = (self, Full::new(body));
        let answer = match route {
            Route::Gateway(mut target) => {
                let call = target.assign_id();
                let answer = target.answer(host, body).await;
                answer.map(|json| LeanAnswer { status: StatusCode::OK, call, json })
            }
            Route::Door { door, module, caller } => {
                // Boxed, so that no connection has the size of the inbox's future.
                let answer = caller.scope(Box::pin(door.answer(host, &module, body))).await;
                answer.map(|(status, json)| LeanAnswer { status, call: None, json })
            }
        };
        answer.unwrap_or_else(|ApiError { status, body }| LeanAnswer {
            status,
            call: None,
            json: json::raw(&body).to_string().into(),
        })
    }
}

fn gateway(host: &Host, head: &RequestHead<'_>) -> Option<Route> {
    let authorization = head.first(AUTHORIZATION.as_str())?;
    if !is_bearer(authorization, &host.api_token) || head.first(NONCE_HEADER).is_some() {
        return None;
    }
    let target =
        Target::of(host, &Access::default(), head.path, head.query, |name| head.values(name));
    target.ok()?.map(Route::Gateway)
}

fn door(host: &Host, head: &RequestHead<'_>) -> Option<Route> {
    let (module, door) = doors::module_and_door(head.path).filter(|_| head.query.is_empty())?;
    let door = StoreDoor::named(door)?;
    doors::authenticate(host, module, |name| head.first(name))?;
    let caller = Span::of_request(&trace_headers(|name| head.values(name)));
    Some(Route::Door { door, module: module.into(), caller })
}
