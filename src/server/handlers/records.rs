//! A module's catalog, the write that finds its record, and connectors' actions.

use axum::Json;
use lf_api::actions::{ActionOutcome, ActionQuery, ActionRequest};
use lf_api::catalog::Catalog;
use lf_api::writes::{Write, Written};
use lf_features::actions::Actions;
use lf_features::events::Events;
use lf_features::records::{self, Records};

use crate::host::{CommandError, Shutdown};
use crate::server::error::ApiError;
use crate::server::extract::{JsonBody, ModuleCaller, Query, Segment};
use crate::server::response::JsonResult;
use crate::server::state::Part;

pub async fn catalog(ModuleCaller(caller): ModuleCaller) -> JsonResult<Catalog> {
    Ok(Json(records::catalog(&caller).await?))
}

pub async fn write(
    records: Part<Records>,
    events: Part<Events>,
    ModuleCaller(caller): ModuleCaller,
    body: JsonBody<Write>,
) -> JsonResult<Written> {
    let write = body.read().await?;
    write.listen.as_deref().map(|listen| events.listens.check_writer(listen)).transpose()?;
    Ok(Json(records.write(caller, write).await?))
}

pub async fn run_action(
    actions: Part<Actions>,
    shutdown: Part<Shutdown>,
    Segment(name): Segment,
    Query(query): Query<ActionQuery>,
    body: JsonBody<ActionRequest>,
) -> JsonResult<ActionOutcome> {
    let mut request = body.read().await?;
    request.run = request.run.or(query.run);
    if shutdown.has_begun() {
        return Err(CommandError::Closing.into());
    }
    actions.run(&name, request).await.map(Json).map_err(ApiError::not_found)
}
