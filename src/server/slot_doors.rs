//! The `models`, `ocr` and `browser` doors, for a module that has shown its key.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use hyper::body::Incoming;
use lf_call::modules::Module;
use lf_call::path::Caller;
use lf_call::slots::ModuleSlot;
use lf_features::services;
use lf_protocol::methods::Method;
use lf_protocol::slots::{CallModel, ReadOcr};
use lf_protocol::{CallError, Slot, code};
use serde_json::json;
use serde_json::value::RawValue;

use super::body;
use super::refusal::Refused;
use crate::host::Host;

const MAX_OCR_BODY: usize = 96 << 20;
const MODEL_CALL_FAILED: &str = "model_call_failed";
const UNSUPPORTED_TYPE: &str = "unsupported_type";

pub async fn models(host: &Host, asker: &Module, body: Incoming) -> Result<Response, Refused> {
    if !asker.manifest().is_some_and(|manifest| manifest.host_models) {
        return Err(Refused::unauthorized("declare `hostModels: true` in the module's manifest"));
    }
    let params = params(CallModel::NAME, body, host.project.max_body_size).await?;
    let slot = caller(host, &host.services.slots.models)
        .ok_or_else(|| empty(Slot::Models, StatusCode::BAD_GATEWAY, MODEL_CALL_FAILED))?;
    Ok(match services::call_model(&slot, &params).await {
        Ok(result) => Json(result).into_response(),
        Err(error) => failure(MODEL_CALL_FAILED, &error),
    })
}

pub async fn ocr(host: &Host, body: Incoming) -> Result<Response, Refused> {
    let params = params(ReadOcr::NAME, body, MAX_OCR_BODY).await?;
    let slot = caller(host, &host.services.slots.ocr)
        .ok_or_else(|| empty(Slot::Ocr, StatusCode::SERVICE_UNAVAILABLE, "ocr_slot_empty"))?;
    match slot.ask::<Box<RawValue>>(ReadOcr::NAME, &params).await {
        Ok(result) => Ok(Json(result).into_response()),
        Err(error) if error.code == UNSUPPORTED_TYPE => {
            Err(Refused::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, UNSUPPORTED_TYPE, error.message))
        }
        Err(error) if error.code == code::BAD_REQUEST => Err(Refused::bad_request(error.message)),
        Err(error) => Ok(failure("ocr_failed", &error)),
    }
}

pub async fn browser(host: &Host, body: Incoming) -> Result<Response, Refused> {
    let body = body::read(body, host.project.max_body_size).await?;
    let slot = caller(host, &host.services.slots.browser).ok_or_else(|| {
        empty(Slot::Browser, StatusCode::SERVICE_UNAVAILABLE, "browser_slot_empty")
    })?;
    let answer = services::drive_browser(&slot, body).await.map_err(Refused::bad_request)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], answer).into_response())
}

/// The body, which is the params of `method`.
async fn params(method: &str, body: Incoming, limit: usize) -> Result<Box<RawValue>, Refused> {
    let params: Box<RawValue> = body::json(axum::body::Body::new(body), limit).await?;
    let checked = lf_protocol::signature(method).map(|it| it.check_params(&params));
    checked.transpose().map_err(Refused::bad_request)?;
    Ok(params)
}

fn caller(host: &Host, slot: &Option<Arc<ModuleSlot>>) -> Option<Caller> {
    slot.as_ref().map(|wire| host.services.calls.caller(wire.module(), None))
}

fn empty(slot: Slot, status: StatusCode, word: &str) -> Refused {
    let message = format!("the {slot} slot is empty; name a module as `core.{slot}` in lf.yaml");
    Refused::new(status, word, message)
}

fn failure(word: &str, error: &CallError) -> Response {
    let mut body =
        json!({ "error": word, "message": error.to_string(), "retryable": error.retryable });
    if let Some(quiet) = error.retry_after {
        body["retryAfter"] = quiet.as_secs_f64().into();
    }
    // The door bills no run, so only the asker can pass this on.
    if let Some(cost) = &error.cost {
        body["cost"] = json!(cost);
    }
    (StatusCode::BAD_GATEWAY, Json(body)).into_response()
}
