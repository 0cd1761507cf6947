//! `/api/public/webhook-sync/{provider}/{entry}`: what providers call.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{Method, Request, StatusCode, header};
use hyper::body::Incoming;
use lf_api::error::ErrorBody;
use lf_api::push::WebhookAccepted;
use lf_call::path::WEBHOOK_PREFIX;
use lf_features::events::EventError;
use lf_features::webhooks::{
    MAX_BODY, UNVERIFIED, Webhook, WebhookReply, WebhookRequest, WebhookResponse, Webhooks,
};
use lf_http::budget::PUBLIC;
use percent_encoding::percent_decode_str;

use crate::host::Host;
use crate::server::body;
use crate::server::response::ApiError;

/// A module's page has the dashboard's origin. A sandbox without `allow-same-origin` gives it one of
/// its own, which shares no storage and may read no answer.
const PAGE_POLICY: &str = "sandbox allow-scripts allow-forms";

/// The route is public, so a sender is told less than the operator is.
struct Refusal {
    answer: Box<ApiError>,
    reason: String,
}

impl From<ApiError> for Refusal {
    fn from(answer: ApiError) -> Self {
        Self { reason: answer.body.message.clone().unwrap_or_default(), answer: answer.into() }
    }
}

impl From<EventError> for Refusal {
    fn from(error: EventError) -> Self {
        let reason = error.to_string();
        let answer = match error {
            EventError::Store(_) | EventError::Module(_) => {
                ApiError::internal("the delivery could not be taken in; send it again")
            }
            error => error.into(),
        };
        Self { answer: answer.into(), reason }
    }
}

pub async fn answer(host: &Host, request: Request<Incoming>) -> Result<Response, ApiError> {
    let (events, uri) = (&host.features.events, request.uri().clone());
    let refuse = |hook, Refusal { answer, reason }| {
        events.webhook_history.refusals.record(hook, uri.path(), &answer.body.error, &reason);
        *answer
    };
    let hook =
        find(&events.webhooks, uri.path()).await.map_err(|error| refuse(None, error.into()))?;
    receive(&events.webhooks, &hook, request).await.map_err(|refusal| refuse(Some(&hook), refusal))
}

async fn find(webhooks: &Webhooks, path: &str) -> Result<Webhook, EventError> {
    let place = path.strip_prefix(WEBHOOK_PREFIX).map(|place| place.trim_end_matches('/'));
    let place = place.and_then(|place| place.split_once('/')).ok_or(EventError::NoSubscription)?;
    let [provider, entry] =
        [place.0, place.1].map(|part| percent_decode_str(part).decode_utf8_lossy());
    webhooks.find(&provider, &entry).await
}

async fn receive(
    webhooks: &Webhooks,
    hook: &Webhook,
    request: Request<Incoming>,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    match head.method {
        Method::POST => {}
        Method::GET if hook.is_checked_by_module() => {}
        // Some providers test a URL so before they register it. They want only a 200.
        Method::HEAD | Method::OPTIONS => return Ok(StatusCode::OK.into_response()),
        _ => return Err(ApiError::wrong_method().into()),
    }
    let delivery = WebhookRequest { body: body::read_in(&PUBLIC, body, MAX_BODY).await?, head };
    respond(webhooks.receive(hook, &delivery).await?)
}

fn respond(response: WebhookResponse) -> Result<Response, Refusal> {
    let taken = WebhookAccepted { ok: true, ..WebhookAccepted::default() };
    Ok(match response {
        WebhookResponse::Read { events, .. } => {
            Json(WebhookAccepted { events_processed: events, ..taken }).into_response()
        }
        WebhookResponse::Queued { .. } => {
            Json(WebhookAccepted { queued: true, ..taken }).into_response()
        }
        WebhookResponse::Duplicate { .. } => {
            Json(WebhookAccepted { duplicate: true, ..taken }).into_response()
        }
        WebhookResponse::Unverified { status, reason } => {
            let body = ErrorBody { error: UNVERIFIED.into(), ..ErrorBody::default() };
            return Err(Refusal { answer: ApiError { status, body }.into(), reason });
        }
        WebhookResponse::Reply(WebhookReply { status, body: Some((content_type, body)) }) => {
            let headers = [
                (header::CONTENT_TYPE, content_type),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
                // The page's URL may hold a credential.
                (header::REFERRER_POLICY, "no-referrer"),
            ];
            (status, headers, body).into_response()
        }
        WebhookResponse::Reply(WebhookReply { status, body: None }) => status.into_response(),
    })
}
