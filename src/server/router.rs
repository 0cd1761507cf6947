//! Which handler a request goes to, and who may ask.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Method, Request};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use tower_service::Service;

use super::auth::{has_bearer, needs_api_token};
use super::error::ApiError;
use super::handlers::{gateway, kv};
use super::response::json_text;
use super::{doors, table};
use crate::host::Host;

/// A call's answer is `Left`, which saves boxing its body.
type Reply = http::Response<Either<Full<Bytes>, axum::body::Body>>;

/// Answers every request of a listener that is not a host's.
pub trait Responder: Send + Sync {
    fn respond(&self, request: Request<Incoming>) -> BoxFuture<'_, Result<Response, ApiError>>;
}

/// What one listener serves. It is an enum so that a call needs no boxed future.
pub enum Routes {
    All(Arc<Host>, axum::Router),
    Doors(Arc<Host>),
    Other(Arc<dyn Responder>),
}

impl Routes {
    pub fn all(host: Arc<Host>) -> Self {
        Self::All(Arc::clone(&host), table::router(host))
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Reply {
        let to_reply = |response: Response| response.map(Either::Right);
        let reply = match self {
            Self::All(host, router) if !request.uri().path().starts_with(doors::PREFIX) => {
                api(host, router, request).await
            }
            // Boxed, so that the future of every call does not have the size of the doors' future.
            Self::All(host, _) | Self::Doors(host) => {
                Box::pin(doors::answer(host, request)).await.map(to_reply)
            }
            Self::Other(responder) => responder.respond(request).await.map(to_reply),
        };
        reply.unwrap_or_else(|error| to_reply(error.into_response()))
    }
}

async fn api(
    host: &Host,
    router: &axum::Router,
    request: Request<Incoming>,
) -> Result<Reply, ApiError> {
    let path = request.uri().path();
    if needs_api_token(request.method(), path) && !has_bearer(request.headers(), &host.api_token) {
        return Err(ApiError::unauthorized(
            "send the API token as `Authorization: Bearer <token>`",
        ));
    }
    // Calls and state are nearly all of the traffic, and need none of the router's allocations.
    let rest = path.strip_prefix("/v1/modules/").filter(|_| request.method() == Method::POST);
    let json = match rest.map(|rest| rest.split_once('/').ok_or(rest)) {
        Some(Err(name)) => gateway::call(host, &host.modules.get(name)?, request).await?,
        Some(Ok((name, "kv"))) => {
            let module = host.modules.get(name)?;
            Box::pin(kv::answer(&*host.services.store, module.name(), request.into_body())).await?
        }
        _ => {
            let Ok(response) = Box::pin(router.clone().call(request)).await;
            return Ok(response.map(Either::Right));
        }
    };
    Ok(json_text(json).map(Either::Left))
}
