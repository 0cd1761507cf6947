//! What a run has spent, and its end.

use std::sync::OnceLock;

use axum::Json;
use lf_api::control::Empty;
use lf_api::runs::{Ending, Spend};
use lf_call::recording::Recorder;
use lf_call::runs::Runs;

use crate::server::error::ApiError;
use crate::server::extract::{JsonBody, Segment};
use crate::server::response::JsonResult;
use crate::server::state::Part;

pub async fn spend(runs: Part<Runs>, Segment(id): Segment) -> JsonResult<Spend> {
    let spend = runs.spend(&id).await.map_err(|error| ApiError::store_failed(error.message))?;
    spend.map(Json).ok_or_else(|| ApiError::not_found("no cost has been added to this run"))
}

pub async fn end(
    recorder: Part<OnceLock<Recorder>>,
    Segment(id): Segment,
    body: JsonBody<Ending>,
) -> JsonResult<Empty> {
    let ending = body.read().await?;
    if let Some(recorder) = recorder.get() {
        recorder.end(Some(&id), ending).await?;
    }
    Ok(Json(Empty {}))
}
