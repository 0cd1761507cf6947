//! `/api/public/adapter/{name}/{door}`: what modules call.
//!
//! Whoever cannot show a key learns nothing, not even which modules there are: it is 401 before
//! the body is read, and never 404.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, Request, StatusCode, header};
use hyper::body::Incoming;
use lf_api::push::MAX_PUSH;
use lf_features::events::EventError;
use lf_http::{Auth, AuthHeader};
use lf_protocol::{CallError, TEAM_HEADER};
use serde_json::json;

use super::refusal::Refused;
use super::routes::bearer;
use super::{body, kv, slot_doors};
use crate::host::Host;

const PREFIX: &str = "/api/public/adapter/";
const MAX_LIMITS_BODY: usize = 4096;

pub async fn answer(host: &Host, request: Request<Incoming>) -> Result<Response, Refused> {
    let (head, body) = request.into_parts();
    let named = head.uri.path().strip_prefix(PREFIX).and_then(|rest| rest.split_once('/'));
    let (module, door) = named.ok_or_else(Refused::no_route)?;
    let post = || if head.method == Method::POST { Ok(body) } else { Err(Refused::wrong_method()) };
    if door == "limits" {
        let holder =
            bearer(&head.headers).and_then(|ticket| host.services.limits.holder(module, ticket));
        let holder = holder
            .ok_or_else(|| Refused::unauthorized("send the ticket of a call that is in flight"))?;
        let op = serde_json::from_slice(&body::read(post()?, MAX_LIMITS_BODY).await?)
            .map_err(Refused::bad_request)?;
        let answer = holder.answer(op).await;
        let failed =
            |it: CallError| Refused::new(StatusCode::BAD_GATEWAY, "limiter_failed", it.message);
        return Ok(Json(answer.map_err(failed)?).into_response());
    }
    if !is_module(host, module, &head.headers) || !is_team(host, &head.headers) {
        return Err(Refused::unauthorized("send the module's LF_HOST_TOKEN, or its secret"));
    }
    match door {
        "kv" => {
            let answer = kv::answer(&*host.services.store, module, post()?).await?;
            Ok(([(header::CONTENT_TYPE, "application/json")], answer).into_response())
        }
        "emit" | "wake" => {
            let (body, module) = (body::read(post()?, MAX_PUSH).await?, host.modules.get(module)?);
            let accepted = match door {
                "emit" => host.features.events.emit(&module, &body).await,
                _ => host.features.events.wake(&module, &body).await,
            };
            let accepted = accepted.map_err(|error| match error {
                EventError::Store(_) => Refused::internal(error),
                refusal => refusal.into(),
            })?;
            Ok((StatusCode::ACCEPTED, Json(json!({ "accepted": accepted }))).into_response())
        }
        "models" => slot_doors::models(host, &*host.modules.get(module)?, post()?).await,
        "ocr" | "browser" if !is_started(host, module, &head.headers) => {
            Err(Refused::unauthorized("this door is for modules that lf starts"))
        }
        "ocr" => slot_doors::ocr(host, post()?).await,
        "browser" => slot_doors::browser(host, post()?).await,
        _ => Err(Refused::no_route()),
    }
}

/// A request need name no team, but one that does must name this.
fn is_team(host: &Host, headers: &HeaderMap) -> bool {
    let team = host.services.host_info.team.as_bytes();
    headers.get(TEAM_HEADER).is_none_or(|named| named.as_bytes().eq_ignore_ascii_case(team))
}

/// A process's token settles it, since `lf conformance` reaches a process of its own by address.
fn is_started(host: &Host, module: &str, headers: &HeaderMap) -> bool {
    shows_token(host, module, headers)
        || host
            .services
            .supervisor
            .module(module)
            .is_some_and(|it| it.spec().supervision().is_some())
}

fn shows_token(host: &Host, module: &str, headers: &HeaderMap) -> bool {
    bearer(headers).is_some_and(|token| host.services.supervisor.keyring.opens(module, token))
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
    shows_token(host, module, headers)
        || host.services.supervisor.module(module).is_some_and(|module| {
            let view = module.view();
            let specs = view.serving.iter().map(|copy| &copy.spec).chain([&view.spec]);
            specs.filter_map(|spec| spec.auth.as_ref()).any(shows)
        })
}
