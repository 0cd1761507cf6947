//! `GET /v1/runs/{id}`: what a run has spent.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::StatusCode;

use super::refusal::Refused;
use super::routes::Segment;
use crate::host::Host;
use crate::runs::Spend;

pub async fn spend(host: State<Arc<Host>>, Segment(id): Segment) -> Result<Json<Spend>, Refused> {
    let spend = host.calls.runs.spend(&id).await;
    let spend = spend
        .map_err(|it| Refused::new(StatusCode::SERVICE_UNAVAILABLE, "store_failed", it.message))?;
    spend.map(Json).ok_or_else(|| Refused::not_found("no cost has been added to this run"))
}
