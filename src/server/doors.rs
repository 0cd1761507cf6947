//! `/api/public/adapter/{name}/{door}`: what modules call.
//!
//! Whoever cannot show a key learns nothing, not even which modules there are: it is 401 before
//! the body is read, and never 404.

use http::{HeaderMap, Method, Request, StatusCode};
use hyper::body::Incoming;

use super::refusal::Refused;
use super::routes::{bearer, encode};
use super::{body, kv};
use crate::config::{Auth, AuthHeader};
use crate::host::Host;

pub const PREFIX: &str = "/api/public/adapter/";
const MAX_LIMITS_BODY: usize = 4096;

pub async fn answer(host: &Host, request: Request<Incoming>) -> Result<Vec<u8>, Refused> {
    let (head, body) = request.into_parts();
    let named = head.uri.path().strip_prefix(PREFIX).and_then(|rest| rest.split_once('/'));
    let (module, door) = named.ok_or_else(Refused::no_route)?;
    let post = || if head.method == Method::POST { Ok(body) } else { Err(Refused::wrong_method()) };
    if door == "limits" {
        let holder =
            bearer(&head.headers).and_then(|ticket| host.calls.limits.holder(module, ticket));
        let holder = holder
            .ok_or_else(|| Refused::unauthorized("send the ticket of a call that is in flight"))?;
        let op = serde_json::from_slice(&body::read(post()?, MAX_LIMITS_BODY).await?)
            .map_err(Refused::bad_request)?;
        let answer = holder.answer(op).await;
        return encode(
            &answer.map_err(|it| {
                Refused::new(StatusCode::BAD_GATEWAY, "limiter_failed", it.message)
            })?,
        );
    }
    if !is_module(host, module, &head.headers) {
        return Err(Refused::unauthorized("send the module's LF_HOST_TOKEN, or its secret"));
    }
    match door {
        "kv" => kv::answer(&*host.store, module, post()?).await,
        _ => Err(Refused::no_route()),
    }
}

/// Whether the request shows a token of one of the module's processes, or its install's secret.
fn is_module(host: &Host, module: &str, headers: &HeaderMap) -> bool {
    let shows = |Auth { header, secret }: &Auth| {
        let offered = match header {
            AuthHeader::Bearer => bearer(headers),
            AuthHeader::Named(name) => headers.get(name).map(http::HeaderValue::as_bytes),
        };
        offered.is_some_and(|offered| secret.matches(offered))
    };
    bearer(headers).is_some_and(|token| host.supervisor.keyring.opens(module, token))
        || host.supervisor.module(module).is_some_and(|module| {
            let view = module.view();
            let specs = view.serving.iter().map(|copy| &copy.spec).chain([&view.spec]);
            specs.filter_map(|spec| spec.auth.as_ref()).any(shows)
        })
}
