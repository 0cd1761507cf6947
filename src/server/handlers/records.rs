//! A module's catalog, the write that finds its record, connectors' actions, and their runs.

use std::sync::OnceLock;

use axum::Json;
use lf_api::actions::{ActionOutcome, ActionQuery, ActionRequest};
use lf_api::catalog::Catalog;
use lf_api::control::Empty;
use lf_api::runs::{Ending, Spend};
use lf_api::writes::{Write, Written};
use lf_base::{json, readable};
use lf_call::recording::Recorder;
use lf_call::runs::Runs;
use lf_call::scope::ScopedToken;
use lf_features::actions::{Actions, Sensitive};
use lf_features::events::Events;
use lf_features::records::{self, Records};

use crate::host::{CommandError, Shutdown};
use crate::server::access::Access;
use crate::server::extract::{JsonBody, ModuleCaller, Param, Part, Query};
use crate::server::response::{ApiError, Reply};

pub async fn catalog(ModuleCaller(caller): ModuleCaller) -> Reply<Catalog> {
    Ok(Json(records::catalog(&caller).await?))
}

pub async fn write(
    records: Part<Records>,
    events: Part<Events>,
    access: Access,
    ModuleCaller(caller): ModuleCaller,
    JsonBody(write): JsonBody<Write>,
) -> Reply<Written> {
    if let Some(listen) = &write.listen {
        access.check(|token| token.check_listen(listen))?;
        events.listens.check_writer(listen).await.map_err(|error| access.fit(error))?;
    }
    Ok(Json(records.write(caller, write).await?))
}

pub async fn run_action(
    actions: Part<Actions>,
    shutdown: Part<Shutdown>,
    access: Access,
    name: Param,
    Query(query): Query<ActionQuery>,
    JsonBody(mut request): JsonBody<ActionRequest>,
) -> Reply<ActionOutcome> {
    request.run = request.run.or(query.run);
    if shutdown.has_begun() {
        return Err(CommandError::Closing.into());
    }
    Ok(Json(actions.run(&name.0, request, access.token(), Sensitive::Kept).await?))
}

pub async fn spend(runs: Part<Runs>, access: Access, id: Param) -> Reply<Spend> {
    access.check(ScopedToken::check_any_module)?;
    let spend = runs
        .spend(&access.qualify(id.0))
        .await
        .map_err(|error| ApiError::store_failed(error.message))?;
    spend.map(Json).ok_or_else(|| ApiError::not_found("no cost has been added to this run"))
}

pub async fn delete_run(runs: Part<Runs>, id: Param) -> Reply<Empty> {
    match runs.delete(&id.0).await.map_err(|error| ApiError::store_failed(error.message))? {
        true => Ok(Json(Empty {})),
        false => Err(ApiError::not_found("no cost has been added to this run")),
    }
}

pub async fn end(
    recorder: Part<OnceLock<Recorder>>,
    access: Access,
    id: Param,
    JsonBody(ending): JsonBody<Ending>,
) -> Reply<Empty> {
    access.check(ScopedToken::check_any_module)?;
    if let Some(recorder) = recorder.get() {
        let checked = match &ending {
            Ending::Result(result) => readable::check_depth(result),
            Ending::Failure(failure) => readable::check_depth(&json::raw(failure)),
        };
        checked.map_err(|why| ApiError::bad_request(format!("the run's ending {why}")))?;
        recorder.end(Some(&access.qualify(id.0)), ending).await?;
    }
    Ok(Json(Empty {}))
}
