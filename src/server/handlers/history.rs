//! The recent calls.

use axum::Json;
use lf_api::history::{CallPage, CallRecord, CallsQuery};
use lf_call::history::History;

use crate::host::{CommandError, ModuleCommands, Shutdown};
use crate::server::extract::{Param, Part, Query};
use crate::server::response::{ApiError, Reply};

pub async fn list(
    history: Part<History>,
    modules: Part<ModuleCommands>,
    shutdown: Part<Shutdown>,
    Query(query): Query<CallsQuery>,
) -> Reply<CallPage> {
    query.module.as_deref().map(|name| modules.get(name)).transpose()?;
    tokio::select! {
        biased;
        page = history.list(&query) => Ok(Json(page)),
        () = shutdown.signal().cancelled_owned() => Err(CommandError::Closing.into()),
    }
}

pub async fn get(history: Part<History>, id: Param) -> Reply<CallRecord> {
    let unknown =
        "this host has no such call in its history, which keeps only recent calls; see `lf calls`";
    history.get(&id.0).map(Json).ok_or_else(|| ApiError::not_found(unknown))
}
