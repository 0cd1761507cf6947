//! `/api/public/adapter/{name}/{door}`: what modules call.
//!
//! A request without a valid token gets 401 before its body is read, and never 404, so that it
//! cannot learn which modules exist.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, Request, StatusCode};
use lf_api::plugins::{PluginsAnswer, PluginsRequest};
use lf_api::push::MAX_PUSH;
use lf_base::json;
use lf_call::modules::{Module, Supervisor};
use lf_call::path::Caller;
use lf_call::slots::ModuleSlot;
use lf_features::services;
use lf_http::budget::DOORS;
use lf_protocol::methods::Method;
use lf_protocol::slots::{CallModel, ReadOcr};
use lf_protocol::{CallError, Slot, code};
use serde_json::value::RawValue;

use super::caller::{Proof, authenticate};
use super::store::StoreDoor;
use crate::host::Host;
use crate::server::auth::bearer;
use crate::server::body::{self, RequestBody};
use crate::server::members;
use crate::server::response::{ApiError, json_text};

const PREFIX: &str = "/api/public/adapter/";
const MAX_LIMITS_BODY: usize = 4096;
const MAX_OCR_BODY: usize = 96 << 20;
const MODEL_CALL_FAILED: &str = "model_call_failed";

pub fn module_and_door(path: &str) -> Option<(&str, &str)> {
    path.strip_prefix(PREFIX)?.split_once('/')
}

pub async fn answer(host: &Host, request: Request<RequestBody>) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let (module, door) = module_and_door(head.uri.path()).ok_or_else(ApiError::no_route)?;
    let (services, headers) = (&host.services, &head.headers);
    let post = || match head.uri.query() {
        _ if head.method != http::Method::POST => Err(ApiError::wrong_method()),
        None | Some("") => Ok(body),
        Some(_) => Err(ApiError::bad_request("a door takes no query; send everything in the body")),
    };
    if door == "limits" {
        let holder = bearer(headers).and_then(|ticket| services.limits.holder(module, ticket));
        let holder = holder
            .ok_or_else(|| ApiError::unauthorized("send the ticket of a call that is in flight"))?;
        let body = body::read(post()?, MAX_LIMITS_BODY).await?;
        let request = serde_json::from_slice(&body).map_err(ApiError::bad_request)?;
        members::check_limits(&body, &request)?;
        let failed = |error: CallError| {
            ApiError::new(StatusCode::BAD_GATEWAY, "limiter_failed", error.message)
        };
        return Ok(Json(holder.answer(request).await.map_err(failed)?).into_response());
    }
    let proof = authenticate(host, module, |name| headers.get(name).map(HeaderValue::as_bytes))
        .ok_or_else(|| ApiError::unauthorized("send the module's LF_HOST_TOKEN, or its secret"))?;
    if let Some(door) = StoreDoor::named(door) {
        let (status, json) = door.answer(host, module, post()?).await?;
        return Ok((status, json_text(json)).into_response());
    }
    match door {
        "plugins" => plugins(post()?).await,
        "models" => models(host, &*host.modules.get(module)?, post()?).await,
        // A process's token is enough, because `lf conformance` starts a process and then calls it
        // as a remote module.
        "ocr" | "browser"
            if proof != Proof::Token && !is_supervised(&services.supervisor, module) =>
        {
            Err(ApiError::unauthorized("this door is for modules that lf starts"))
        }
        "ocr" => ocr(host, post()?).await,
        "browser" => browser(host, post()?).await,
        _ => Err(ApiError::no_route()),
    }
}

fn is_supervised(supervisor: &Supervisor, module: &str) -> bool {
    supervisor.module(module).is_some_and(|module| module.spec().supervision().is_some())
}

/// `lf` keeps no answers of plugins, so a valid request leaves nothing to do.
async fn plugins(body: RequestBody) -> Result<Response, ApiError> {
    let body = body::read_in(&DOORS, body, MAX_PUSH).await?;
    let request: PluginsRequest = body::json(&body)?;
    // serde would read the method from an object too, and the params from an array.
    let written: &RawValue = body::parse(&body, b"{}")?;
    let opens_with =
        |key, first| json::at(written, [key]).is_some_and(|value| value.get().starts_with(first));
    if !opens_with("method", '"') || !opens_with("params", '{') || request.params.plugin.is_empty()
    {
        let form = r#"{"method": "plugins.invalidate", "params": {"plugin": NAME}}"#;
        return Err(ApiError::bad_request(format_args!("send {form}")));
    }
    Ok(Json(PluginsAnswer::default()).into_response())
}

async fn models(host: &Host, module: &Module, body: RequestBody) -> Result<Response, ApiError> {
    if !module.manifest().is_some_and(|manifest| manifest.host_models) {
        return Err(ApiError::unauthorized("declare `hostModels: true` in the module's manifest"));
    }
    let body = body::read_in(&DOORS, body, host.project.max_body_size).await?;
    let params = params(CallModel::NAME, &body)?;
    let slot = caller(host, &host.services.slots.models)
        .ok_or_else(|| empty_slot(Slot::Models, StatusCode::BAD_GATEWAY, MODEL_CALL_FAILED))?;
    let result = services::call_model(&slot, &params).await;
    let result = result.map_err(|error| ApiError::slot_failed(MODEL_CALL_FAILED, error))?;
    Ok(Json(result).into_response())
}

async fn ocr(host: &Host, body: RequestBody) -> Result<Response, ApiError> {
    let body = body::read_in(&DOORS, body, MAX_OCR_BODY).await?;
    let params = params(ReadOcr::NAME, &body)?;
    let slot = caller(host, &host.services.slots.ocr)
        .ok_or_else(|| empty_slot(Slot::Ocr, StatusCode::SERVICE_UNAVAILABLE, "ocr_slot_empty"))?;
    match slot.ask::<Box<RawValue>>(ReadOcr::NAME, &params).await {
        Ok(result) => Ok(Json(result).into_response()),
        Err(error) if error.code == code::UNSUPPORTED_TYPE => {
            Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, &error.code, error.message))
        }
        Err(error) if error.code == code::BAD_REQUEST => Err(ApiError::bad_request(error.message)),
        Err(error) => Err(ApiError::slot_failed("ocr_failed", error)),
    }
}

async fn browser(host: &Host, body: RequestBody) -> Result<Response, ApiError> {
    let body = body::read_in(&DOORS, body, host.project.max_body_size).await?;
    let empty = || empty_slot(Slot::Browser, StatusCode::SERVICE_UNAVAILABLE, "browser_slot_empty");
    let slot = caller(host, &host.services.slots.browser).ok_or_else(empty)?;
    let answer = services::drive_browser(&slot, body).await.map_err(ApiError::bad_request)?;
    Ok(json_text(answer).into_response())
}

/// Checks the body as the params of `method`.
fn params(method: &str, body: &[u8]) -> Result<Box<RawValue>, ApiError> {
    let params: Box<RawValue> = body::json(body)?;
    let checked = lf_protocol::signature(method).map(|signature| signature.check_params(&params));
    checked.transpose().map_err(ApiError::bad_request)?;
    Ok(params)
}

fn caller(host: &Host, slot: &Option<Arc<ModuleSlot>>) -> Option<Caller> {
    slot.as_ref().map(|slot| host.services.calls.caller(slot.module(), None))
}

fn empty_slot(slot: Slot, status: StatusCode, code: &str) -> ApiError {
    let message = format!("the {slot} slot is empty; name a module as `core.{slot}` in lf.yaml");
    ApiError::new(status, code, message)
}
