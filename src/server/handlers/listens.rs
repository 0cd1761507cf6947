//! The routes by which an application creates and deletes listens.

use axum::Json;
use lf_api::listens::{CreatedListen, ListenDeleted, ListenPage, ListenQuery, ListenRequest};
use lf_features::events::{EventError, Events};

use crate::server::access::Access;
use crate::server::extract::{JsonBody, Param, Part, Query};
use crate::server::response::{ApiError, Reply};

/// Every host keeps every created listen in memory.
const MAX_BODY: usize = 16 << 10;

type Body = JsonBody<ListenRequest, MAX_BODY>;

pub async fn list(
    events: Part<Events>,
    access: Access,
    Query(query): Query<ListenQuery>,
) -> Reply<ListenPage> {
    access.check_filters(query.module.as_deref(), query.using.as_deref())?;
    let page = events.editor.list(query, access.token().map(|token| &**token)).await?;
    let listens = page.listens.into_iter().map(|listen| shown(&access, listen)).collect();
    Ok(Json(ListenPage { listens, ..page }))
}

pub async fn create(
    events: Part<Events>,
    access: Access,
    JsonBody(mut request): Body,
) -> Reply<CreatedListen> {
    access.check(|token| match &request.name {
        Some(name) => token.check_listen(name),
        None if token.names_every_listen() => Ok(()),
        None => Err(token.refuse("cannot create a listen of any name; give `name`")),
    })?;
    check_request(&access, &mut request).await?;
    let created = events.editor.create(request).await;
    Ok(Json(shown(&access, created.map_err(|error| without_groups(&access, error))?)))
}

pub async fn get(events: Part<Events>, access: Access, name: Param) -> Reply<CreatedListen> {
    check_existing(&events, &access, &name.0).await?;
    Ok(Json(shown(&access, events.editor.get(&name.0).await?)))
}

pub async fn put(
    events: Part<Events>,
    access: Access,
    name: Param,
    JsonBody(mut request): Body,
) -> Reply<CreatedListen> {
    check_existing(&events, &access, &name.0).await?;
    check_request(&access, &mut request).await?;
    let created = events.editor.put(name.0, request).await;
    Ok(Json(shown(&access, created.map_err(|error| without_groups(&access, error))?)))
}

pub async fn delete(events: Part<Events>, access: Access, name: Param) -> Reply<ListenDeleted> {
    check_existing(&events, &access, &name.0).await?;
    Ok(Json(ListenDeleted { deleted: events.editor.delete(name.0).await? }))
}

async fn check_request(access: &Access, request: &mut ListenRequest) -> Result<(), ApiError> {
    access.check(|token| token.check_listen_request(request))?;
    access.pin(&request.module, &mut request.using).await
}

/// A scoped token may see, replace or delete only a listen that it could have created.
async fn check_existing(events: &Events, access: &Access, name: &str) -> Result<(), ApiError> {
    let Some(token) = access.token() else { return Ok(()) };
    token.check_listen(name)?;
    let existing = match events.editor.get(name).await {
        Err(EventError::NotFound(_)) => return Ok(()),
        found => found?,
    };
    let why = "does not name this listen's module, connection or group, or the listen has `fire`";
    Ok(token.check_listen_request(&existing.request).map_err(|_| token.refuse(why))?)
}

/// The hint about an unknown group lists the others. Other hints are about the token's own module.
fn without_groups(access: &Access, error: EventError) -> ApiError {
    match &error {
        EventError::BadRequest(message) if message.starts_with("group:") => access.fit(error),
        _ => error.into(),
    }
}

fn shown(access: &Access, mut listen: CreatedListen) -> CreatedListen {
    access.redact(&mut listen.error);
    listen.webhook.iter_mut().for_each(|webhook| access.redact(&mut webhook.error));
    listen
}
