//! `/api/public/webhook-sync/{provider}/{entry}`: what providers call.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{Method, Request, StatusCode, header};
use hyper::body::Incoming;
use lf_features::events::{EventError, Webhook, WebhookRequest, WebhookResponse};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::body;
use super::refusal::Refused;
use crate::host::Host;

const MAX_BODY: usize = 100 << 10;
/// A module that checks its own requests may be sent whole emails.
const MAX_BODY_FOR_MODULE: usize = 10 << 20;

pub async fn answer(host: &Host, request: Request<Incoming>) -> Result<Response, Refused> {
    let (head, body) = request.into_parts();
    let path = head.uri.path().strip_prefix(Webhook::PREFIX).and_then(|it| it.split_once('/'));
    let path = path.ok_or(EventError::NoSubscription)?;
    let [provider, entry] = [path.0, path.1].map(|it| percent_decode_str(it).decode_utf8_lossy());
    let hook =
        host.features.events.hook(&provider, &entry).await.map_err(|it| withheld(&head, it))?;
    let limit = match (hook.is_checked_by_module(), &head.method) {
        (true, &Method::POST | &Method::GET) => MAX_BODY_FOR_MODULE,
        (false, &Method::POST) if is_json(&head) => MAX_BODY,
        (false, &Method::POST) => {
            return Ok(respond(WebhookResponse::Refused(StatusCode::UNAUTHORIZED)));
        }
        _ => return Err(Refused::wrong_method()),
    };
    let arrival = WebhookRequest { body: body::read(body, limit).await?, head };
    host.features
        .events
        .receive(&hook, &arrival)
        .await
        .map(respond)
        .map_err(|it| withheld(&arrival.head, it))
}

fn is_json(head: &Parts) -> bool {
    let given = head.headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let essence = given.and_then(|it| it.split(';').next());
    essence.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"))
}

/// Anyone may knock here, so what went wrong inside is for the log alone.
fn withheld(head: &Parts, error: EventError) -> Refused {
    if !matches!(error, EventError::Store(_) | EventError::Module(_)) {
        return error.into();
    }
    tracing::error!("webhook {}: {error}", head.uri.path());
    Refused::internal("the delivery could not be taken in; send it again")
}

fn respond(reception: WebhookResponse) -> Response {
    let sniff = (header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    match reception {
        WebhookResponse::Accepted { events } => {
            Json(json!({ "ok": true, "eventsProcessed": events })).into_response()
        }
        WebhookResponse::Duplicate => {
            Json(json!({ "ok": true, "duplicate": true, "eventsProcessed": 0 })).into_response()
        }
        WebhookResponse::Refused(status) => {
            (status, Json(json!({ "error": "signature_invalid" }))).into_response()
        }
        WebhookResponse::Reply { status, text: Some(text), .. } => {
            (status, [sniff], text).into_response()
        }
        WebhookResponse::Reply { status, json: Some(json), .. } => {
            (status, [sniff], Json(json)).into_response()
        }
        WebhookResponse::Reply { status, .. } => status.into_response(),
    }
}
