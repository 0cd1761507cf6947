//! The `models`, `ocr` and `browser` doors, for a module that has been authenticated.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use hyper::body::Incoming;
use lf_call::modules::Module;
use lf_call::path::Caller;
use lf_call::slots::ModuleSlot;
use lf_features::services;
use lf_protocol::methods::Method;
use lf_protocol::slots::{CallModel, ReadOcr};
use lf_protocol::{Slot, code};
use serde_json::value::RawValue;

use crate::host::Host;
use crate::server::body;
use crate::server::error::ApiError;
use crate::server::response::json_text;

const MAX_OCR_BODY: usize = 96 << 20;
const MODEL_CALL_FAILED: &str = "model_call_failed";

pub async fn models(host: &Host, module: &Module, body: Incoming) -> Result<Response, ApiError> {
    if !module.manifest().is_some_and(|manifest| manifest.host_models) {
        return Err(ApiError::unauthorized("declare `hostModels: true` in the module's manifest"));
    }
    let params = params(CallModel::NAME, body, host.project.max_body_size).await?;
    let slot = caller(host, &host.services.slots.models)
        .ok_or_else(|| empty_slot(Slot::Models, StatusCode::BAD_GATEWAY, MODEL_CALL_FAILED))?;
    let result = services::call_model(&slot, &params).await;
    let result = result.map_err(|error| ApiError::slot_failed(MODEL_CALL_FAILED, error))?;
    Ok(Json(result).into_response())
}

pub async fn ocr(host: &Host, body: Incoming) -> Result<Response, ApiError> {
    let params = params(ReadOcr::NAME, body, MAX_OCR_BODY).await?;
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

pub async fn browser(host: &Host, body: Incoming) -> Result<Response, ApiError> {
    let body = body::read(body, host.project.max_body_size).await?;
    let slot = caller(host, &host.services.slots.browser).ok_or_else(|| {
        empty_slot(Slot::Browser, StatusCode::SERVICE_UNAVAILABLE, "browser_slot_empty")
    })?;
    let answer = services::drive_browser(&slot, body).await.map_err(ApiError::bad_request)?;
    Ok(json_text(answer).into_response())
}

/// Reads the body, and checks it as the params of `method`.
async fn params(method: &str, body: Incoming, limit: usize) -> Result<Box<RawValue>, ApiError> {
    let params: Box<RawValue> = body::json(axum::body::Body::new(body), limit).await?;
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
