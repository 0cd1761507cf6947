//! What a run has spent, and its end.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use lf_api::runs::Spend;
use lf_call::recording::RecordError;
use serde_json::{Value, json};

use super::body;
use super::refusal::Refused;
use super::routes::Segment;
use crate::host::Host;

pub async fn spend(host: State<Arc<Host>>, Segment(id): Segment) -> Result<Json<Spend>, Refused> {
    let spend = host.services.runs.spend(&id).await;
    let spend = spend.map_err(|it| Refused::store_failed(it.message))?;
    spend.map(Json).ok_or_else(|| Refused::not_found("no cost has been added to this run"))
}

pub async fn end(
    host: State<Arc<Host>>,
    Segment(id): Segment,
    body: Body,
) -> Result<Json<Value>, Refused> {
    let ending = body::json(body, host.project.max_body_size).await?;
    if let Some(recorder) = host.services.recorder.get() {
        recorder.end(Some(&id), ending).await.map_err(|error| match error {
            RecordError::TooLarge => Refused::too_large(error),
            RecordError::Unwritten { .. } => Refused::internal(error),
        })?;
    }
    Ok(Json(json!({})))
}
