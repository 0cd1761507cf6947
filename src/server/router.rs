//! Which handler a request goes to, and who may ask.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderValue, Method, Request};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use lf_api::control::NONCE_HEADER;
use lf_api::history::CALL_ID_HEADER;
use lf_api::mcp::MCP_PATH;
use lf_call::history::LastCall;
use lf_trace::Span;
use tower_service::Service;

use super::access::Access;
use super::auth::{bearer, has_bearer, has_foreign_origin, needs_api_token};
use super::body::{self, KeptBody, RequestBody};
use super::handlers::gateway::Target;
use super::response::{ApiError, json_text};
use super::{doors, scoped};
use crate::host::Host;

/// A call's answer is `Left`, which saves boxing its body.
type Answer = http::Response<Either<Full<Bytes>, axum::body::Body>>;

/// Answers every request of a listener that is not a host's.
type Responder =
    dyn Fn(Request<RequestBody>) -> BoxFuture<'static, Result<Response, ApiError>> + Send + Sync;

/// The routes that axum serves, for each kind of token.
pub struct Routers {
    pub full: axum::Router,
    pub scoped: axum::Router,
}

/// What one listener serves. It is an enum so that a call needs no boxed future.
pub enum Routes {
    All(Arc<Host>, Routers),
    Doors(Arc<Host>),
    Other(Box<Responder>),
}

impl Routes {
    pub async fn answer(&self, request: Request<Incoming>) -> Answer {
        let boxed = |response: Response| response.map(Either::Right);
        let answer = match self {
            Self::All(host, routers) if !request.uri().path().starts_with(doors::PREFIX) => {
                let call = LastCall::default();
                let answer = call.track(api(host, routers, request)).await;
                let mut answer = answer.unwrap_or_else(|error| boxed(error.into_response()));
                if let Some(Ok(id)) = call.take().map(|id| HeaderValue::from_bytes(&id.to_bytes()))
                {
                    answer.headers_mut().insert(CALL_ID_HEADER, id);
                }
                Ok(answer)
            }
            // Boxed, so that the future of every call does not have the size of the doors' future.
            Self::All(host, _) | Self::Doors(host) => {
                Box::pin(doors::answer(host, request)).await.map(boxed)
            }
            Self::Other(respond) => match body::unpack(request) {
                Ok(request) => respond(request).await.map(boxed),
                Err(refusal) => Err(refusal),
            },
        };
        answer.unwrap_or_else(|error| boxed(error.into_response()))
    }
}

async fn api(
    host: &Arc<Host>,
    routers: &Routers,
    request: Request<Incoming>,
) -> Result<Answer, ApiError> {
    let path = request.uri().path();
    // MCP requires this refusal of every request, even of one that has no token.
    if path == MCP_PATH && has_foreign_origin(request.headers()) {
        return Err(ApiError::foreign_origin());
    }
    if needs_api_token(request.method(), path) && !has_bearer(request.headers(), &host.api_token) {
        return Box::pin(scoped_api(host, &routers.scoped, request)).await;
    }
    route(host, &routers.full, Access::default(), request).await
}

async fn scoped_api(
    host: &Arc<Host>,
    router: &axum::Router,
    request: Request<Incoming>,
) -> Result<Answer, ApiError> {
    let access = Access::authenticate(host, bearer(request.headers())).await?;
    let response = match route(host, router, access, request).await {
        Ok(answer) if answer.status().is_success() => return Ok(answer),
        Ok(answer) => answer.map(axum::body::Body::new),
        Err(error) => error.into_response(),
    };
    Ok(scoped::without_hints(response).await.map(Either::Right))
}

async fn route(
    host: &Host,
    router: &axum::Router,
    access: Access,
    request: Request<Incoming>,
) -> Result<Answer, ApiError> {
    let nonce = request.headers().get(NONCE_HEADER);
    if nonce.is_some_and(|nonce| !host.nonces.spend(nonce.as_bytes())) {
        return Err(ApiError::nonce_spent());
    }
    let mut request = body::unpack(request)?;
    // Calls and state are nearly all of the traffic, and need none of the router's allocations.
    if request.method() == Method::POST {
        let (uri, headers) = (request.uri(), request.headers());
        let values = |name| headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
        let target =
            Target::of(host, &access, uri.path(), uri.query().unwrap_or_default(), values)?;
        if let Some(target) = target {
            return Ok(json_text(target.answer(host, request.into_body()).await?).map(Either::Left));
        }
    }
    let kept = KeptBody::default();
    request.extensions_mut().insert(kept.clone());
    request.extensions_mut().insert(access);
    let caller = Span::of_request(request.headers());
    let Ok(response) = Box::pin(caller.scope(router.clone().call(request))).await;
    Ok(response.map(Either::Right))
}
