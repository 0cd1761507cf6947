//! `/api/public/webhook-sync/{provider}/{entry}`: what providers call.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{Method, Request, StatusCode, header};
use hyper::body::Incoming;
use lf_api::error::ErrorBody;
use lf_api::push::WebhookAccepted;
use lf_features::events::EventError;
use lf_features::webhooks::{Webhook, WebhookRequest, WebhookResponse};
use lf_http::budget::PUBLIC;
use percent_encoding::percent_decode_str;

use crate::host::Host;
use crate::server::body;
use crate::server::response::ApiError;

const MAX_BODY: usize = 100 << 10;
/// A module that checks its own requests may be sent whole emails.
const MAX_BODY_FOR_MODULE: usize = 10 << 20;

pub async fn answer(host: &Host, request: Request<Incoming>) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    let path = head.uri.path().strip_prefix(Webhook::PREFIX).and_then(|rest| rest.split_once('/'));
    let path = path.ok_or(EventError::NoSubscription)?;
    let [provider, entry] =
        [path.0, path.1].map(|part| percent_decode_str(part).decode_utf8_lossy());
    let webhooks = &host.features.events.webhooks;
    let hook =
        webhooks.find(&provider, &entry).await.map_err(|error| public_error(&head, error))?;
    let limit = match (hook.is_checked_by_module(), &head.method) {
        (true, &Method::POST | &Method::GET) => MAX_BODY_FOR_MODULE,
        (false, &Method::POST) if is_json(&head) => MAX_BODY,
        (false, &Method::POST) => {
            return Ok(respond(WebhookResponse::Refused(StatusCode::UNAUTHORIZED)));
        }
        _ => return Err(ApiError::wrong_method()),
    };
    let delivery = WebhookRequest { body: body::read_in(&PUBLIC, body, limit).await?, head };
    let response = webhooks.receive(&hook, &delivery).await;
    response.map(respond).map_err(|error| public_error(&delivery.head, error))
}

fn is_json(head: &Parts) -> bool {
    let given = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = given.and_then(|value| value.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case("application/json"))
}

/// The route is public, so the cause of an internal failure goes only to the log.
fn public_error(head: &Parts, error: EventError) -> ApiError {
    if !matches!(error, EventError::Store(_) | EventError::Module(_)) {
        return error.into();
    }
    tracing::error!("webhook {}: {error}", head.uri.path());
    ApiError::internal("the delivery could not be taken in; send it again")
}

fn respond(response: WebhookResponse) -> Response {
    let no_sniff = (header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    let accepted = |events_processed, duplicate| {
        Json(WebhookAccepted { ok: true, duplicate, events_processed }).into_response()
    };
    match response {
        WebhookResponse::Accepted { events } => accepted(events, false),
        WebhookResponse::Duplicate => accepted(0, true),
        WebhookResponse::Refused(status) => {
            let body = ErrorBody { error: "signature_invalid".into(), ..ErrorBody::default() };
            (status, Json(body)).into_response()
        }
        WebhookResponse::Reply { status, text: Some(text), .. } => {
            (status, [no_sniff], text).into_response()
        }
        WebhookResponse::Reply { status, json: Some(json), .. } => {
            (status, [no_sniff], Json(json)).into_response()
        }
        WebhookResponse::Reply { status, .. } => status.into_response(),
    }
}
