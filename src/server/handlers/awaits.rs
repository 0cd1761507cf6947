//! The routes by which an application makes, watches and cancels its awaits.

use axum::Json;
use lf_api::awaits::{Await, AwaitPage, AwaitQuery, AwaitRequest, AwaitsQuery};
use lf_features::awaits::Awaits;
use lf_features::events::Events;

use crate::host::ModuleCommands;
use crate::server::access::Access;
use crate::server::extract::{JsonBody, Param, Part, Query};
use crate::server::response::{ApiError, Reply};

const MAX_BODY: usize = 1 << 20;

pub async fn create(
    events: Part<Events>,
    modules: Part<ModuleCommands>,
    access: Access,
    JsonBody(mut request): JsonBody<AwaitRequest, MAX_BODY>,
) -> Reply<Await> {
    // Without a connection, an await on a trigger would land on any connection's event.
    access.pin(&request.module, &mut request.using).await?;
    let created = events.create_await(&modules.get(&request.module)?, request).await?;
    Ok(Json(shown(&access, created)))
}

pub async fn list(
    awaits: Part<Awaits>,
    access: Access,
    Query(query): Query<AwaitsQuery>,
) -> Reply<AwaitPage> {
    access.check_filters(query.module.as_deref(), query.using.as_deref())?;
    let mut page = awaits.list(query).await?;
    for found in std::mem::take(&mut page.awaits) {
        let is_visible = match &found.request {
            Some(request) => access.covers(&request.module, request.using.as_deref()).await?,
            None => access.token().is_none(),
        };
        page.awaits.extend(is_visible.then(|| shown(&access, found)));
    }
    Ok(Json(page))
}

pub async fn get(
    awaits: Part<Awaits>,
    access: Access,
    id: Param,
    query: Query<AwaitQuery>,
) -> Reply<Await> {
    check(&awaits, &access, &id.0).await?;
    let found = awaits.watch(&id.0, query.0.wait).await?;
    access.confirm().await?;
    Ok(Json(shown(&access, found)))
}

pub async fn cancel(awaits: Part<Awaits>, access: Access, id: Param) -> Reply<Await> {
    check(&awaits, &access, &id.0).await?;
    Ok(Json(shown(&access, awaits.cancel(&id.0).await?)))
}

/// The refusal does not say whose the await is.
async fn check(awaits: &Awaits, access: &Access, id: &str) -> Result<(), ApiError> {
    let Some(token) = access.token() else { return Ok(()) };
    token.check_any_module()?;
    let request = awaits.request(id).await?;
    match access.covers(&request.module, request.using.as_deref()).await? {
        true => Ok(()),
        false => Err(token.refuse("does not name this await's module and connection").into()),
    }
}

fn shown(access: &Access, mut found: Await) -> Await {
    access.redact(&mut found.error);
    found
}
