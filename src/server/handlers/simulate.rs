//! The routes by which a developer stands in for a module or its provider.

use axum::Json;
use axum::body::Body;
use lf_api::push::{Accepted, MAX_PUSH};
use lf_api::webhooks::{WebhookSend, WebhookSent};
use lf_features::events::Events;
use lf_features::webhooks::MAX_BODY;

use crate::host::ModuleCommands;
use crate::server::body;
use crate::server::extract::{JsonBody, Param, Part};
use crate::server::response::{ApiError, Json202, Reply};

/// The largest delivery in base64, and room for its headers.
const MAX_SEND: usize = MAX_BODY.div_ceil(3) * 4 + (1 << 20);

type Pushed = Result<Json202<Accepted>, ApiError>;

pub async fn emit(
    events: Part<Events>,
    modules: Part<ModuleCommands>,
    name: Param,
    body: Body,
) -> Pushed {
    let (module, body) = (modules.get(&name.0)?, body::read(body, MAX_PUSH).await?);
    Ok(Json202(Accepted { accepted: events.inbox.emit(&module, &body).await? }))
}

pub async fn wake(
    events: Part<Events>,
    modules: Part<ModuleCommands>,
    name: Param,
    body: Body,
) -> Pushed {
    let (module, body) = (modules.get(&name.0)?, body::read(body, MAX_PUSH).await?);
    Ok(Json202(Accepted { accepted: events.inbox.wake(&module, &body).await? }))
}

pub async fn webhook(
    events: Part<Events>,
    modules: Part<ModuleCommands>,
    name: Param,
    send: JsonBody<WebhookSend, MAX_SEND>,
) -> Reply<WebhookSent> {
    Ok(Json(events.webhook_sender.send(&modules.get(&name.0)?, &send.0).await?))
}
