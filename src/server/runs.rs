//! `GET /v1/runs/{id}`: what a run has spent.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use http::StatusCode;

use super::refusal::Refused;
use crate::host::Host;
use crate::runs::Spend;

pub async fn spend(
    host: State<Arc<Host>>,
    id: Result<Path<String>, PathRejection>,
) -> Result<Json<Spend>, Refused> {
    let id = id.map_err(|_| Refused::bad_request("a run's id is UTF-8 text"))?;
    let spend = host.calls.runs.spend(&id).await;
    let spend = spend
        .map_err(|it| Refused::new(StatusCode::SERVICE_UNAVAILABLE, "store_failed", it.message))?;
    spend.map(Json).ok_or_else(|| Refused::not_found("no cost has been added to this run"))
}
