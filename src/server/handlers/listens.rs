//! The routes by which an application creates and deletes listens.

use axum::Json;
use lf_api::listens::{CreatedListen, ListenDeleted, ListenPage, ListenQuery, ListenRequest};
use lf_features::events::Events;

use crate::server::extract::{JsonBody, Param, Part, Query};
use crate::server::response::Reply;

/// Every host keeps every created listen in memory.
const MAX_BODY: usize = 16 << 10;

type Body = JsonBody<ListenRequest, MAX_BODY>;

pub async fn list(events: Part<Events>, query: Query<ListenQuery>) -> Reply<ListenPage> {
    Ok(Json(events.editor.list(query.0).await?))
}

pub async fn create(events: Part<Events>, body: Body) -> Reply<CreatedListen> {
    Ok(Json(events.editor.create(body.0).await?))
}

pub async fn get(events: Part<Events>, name: Param) -> Reply<CreatedListen> {
    Ok(Json(events.editor.get(&name.0).await?))
}

pub async fn put(events: Part<Events>, name: Param, body: Body) -> Reply<CreatedListen> {
    Ok(Json(events.editor.put(name.0, body.0).await?))
}

pub async fn delete(events: Part<Events>, name: Param) -> Reply<ListenDeleted> {
    Ok(Json(ListenDeleted { deleted: events.editor.delete(name.0).await? }))
}
