//! `/api/public/adapter/{name}/{door}`: what modules call.
//!
//! A request without a valid token gets 401 before its body is read, and never 404, so that it
//! cannot learn which modules exist.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, Request, StatusCode};
use hyper::body::Incoming;
use lf_api::push::{Accepted, MAX_PUSH};
use lf_call::modules::Supervisor;
use lf_features::events::EventError;
use lf_http::{Auth, AuthHeader};
use lf_protocol::{CallError, TEAM_HEADER};

use super::slots;
use crate::host::Host;
use crate::server::auth::bearer;
use crate::server::body;
use crate::server::error::ApiError;
use crate::server::handlers::kv;
use crate::server::response::{Json202, json_text};

const PREFIX: &str = "/api/public/adapter/";
const MAX_LIMITS_BODY: usize = 4096;

pub async fn answer(host: &Host, request: Request<Incoming>) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let named = head.uri.path().strip_prefix(PREFIX).and_then(|rest| rest.split_once('/'));
    let (module, door) = named.ok_or_else(ApiError::no_route)?;
    let (services, headers) = (&host.services, &head.headers);
    let post =
        || if head.method == Method::POST { Ok(body) } else { Err(ApiError::wrong_method()) };
    if door == "limits" {
        let holder = bearer(headers).and_then(|ticket| services.limits.holder(module, ticket));
        let holder = holder
            .ok_or_else(|| ApiError::unauthorized("send the ticket of a call that is in flight"))?;
        let request = body::read(post()?, MAX_LIMITS_BODY).await?;
        let request = serde_json::from_slice(&request).map_err(ApiError::bad_request)?;
        let failed = |error: CallError| {
            ApiError::new(StatusCode::BAD_GATEWAY, "limiter_failed", error.message)
        };
        return Ok(Json(holder.answer(request).await.map_err(failed)?).into_response());
    }
    let supervisor = &services.supervisor;
    let has_token = bearer(headers).is_some_and(|token| supervisor.keyring.opens(module, token));
    let is_module = has_token || has_secret(supervisor, module, headers);
    if !is_module || !is_team(services.host_info.team.as_bytes(), headers) {
        return Err(ApiError::unauthorized("send the module's LF_HOST_TOKEN, or its secret"));
    }
    match door {
        "kv" => Ok(json_text(kv::answer(&*services.store, module, post()?).await?).into_response()),
        "emit" | "wake" => push(host, module, door, post()?).await,
        "models" => slots::models(host, &*host.modules.get(module)?, post()?).await,
        // A process's token is enough, because `lf conformance` starts a process and then calls it
        // as a remote module.
        "ocr" | "browser" if !has_token && !is_supervised(supervisor, module) => {
            Err(ApiError::unauthorized("this door is for modules that lf starts"))
        }
        "ocr" => slots::ocr(host, post()?).await,
        "browser" => slots::browser(host, post()?).await,
        _ => Err(ApiError::no_route()),
    }
}

async fn push(host: &Host, module: &str, door: &str, body: Incoming) -> Result<Response, ApiError> {
    let (body, module) = (body::read(body, MAX_PUSH).await?, host.modules.get(module)?);
    let accepted = match door {
        "emit" => host.features.events.inbox.emit(&module, &body).await,
        _ => host.features.events.inbox.wake(&module, &body).await,
    };
    match accepted {
        Ok(accepted) => Ok(Json202(Accepted { accepted }).into_response()),
        Err(error @ EventError::Store(_)) => Err(ApiError::internal(error)),
        Err(error) => Err(error.into()),
    }
}

/// A request need not name a team, but if it does, it must name this host's.
fn is_team(team: &[u8], headers: &HeaderMap) -> bool {
    headers.get(TEAM_HEADER).is_none_or(|named| named.as_bytes().eq_ignore_ascii_case(team))
}

fn is_supervised(supervisor: &Supervisor, module: &str) -> bool {
    supervisor.module(module).is_some_and(|module| module.spec().supervision().is_some())
}

/// Whether the request carries the secret that `lf` calls the module with.
fn has_secret(supervisor: &Supervisor, module: &str, headers: &HeaderMap) -> bool {
    let is_offered = |Auth { header, secret }: &Auth| {
        let offered = match header {
            AuthHeader::Bearer => bearer(headers),
            AuthHeader::Named(name) => headers.get(name).map(http::HeaderValue::as_bytes),
        };
        offered.is_some_and(|offered| secret.matches(offered))
    };
    supervisor.module(module).is_some_and(|module| {
        let view = module.view();
        let specs = view.serving.iter().map(|instance| &instance.spec).chain([&view.spec]);
        specs.filter_map(|spec| spec.auth.as_ref()).any(is_offered)
    })
}
