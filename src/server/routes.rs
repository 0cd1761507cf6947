//! Which handler a request goes to, and who may ask.

use std::sync::Arc;

use axum::Router;
use axum::response::IntoResponse;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use serde::de::DeserializeOwned;
use tower_service::Service;

use super::refusal::Refused;
use super::{control, gateway};
use crate::host::Host;

type Body = Either<Full<Bytes>, axum::body::Body>;

pub struct Routes {
    host: Arc<Host>,
    router: Router,
}

impl Routes {
    pub fn new(host: Arc<Host>) -> Self {
        let wrong_method = async || {
            Refused::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "this route takes another HTTP method",
            )
        };
        let router = control::routes()
            .fallback(async || Refused::not_found("there is no such route"))
            .method_not_allowed_fallback(wrong_method)
            .with_state(Arc::clone(&host));
        Self { host, router }
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let answered = self.route(request).await;
        answered.unwrap_or_else(|refused| refused.into_response().map(Either::Right))
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response<Body>, Refused> {
        let path = request.uri().path();
        let is_guarded = path == "/v1" || path.starts_with("/v1/");
        if is_guarded
            && !bearer(request.headers()).is_some_and(|it| self.host.api_token.matches(it))
        {
            return Err(Refused::unauthorized(
                "send the API token as `Authorization: Bearer <token>`",
            ));
        }
        // Calls are nearly all of the traffic, and need none of the router's allocations.
        let called = path.strip_prefix("/v1/modules/").filter(|name| !name.contains('/'));
        if let Some(name) = called.filter(|_| request.method() == Method::POST) {
            let module = self.host.module(name)?;
            let answer = gateway::call(&self.host, &module, request).await?;
            return Ok(json(answer).map(Either::Left));
        }
        let Ok(response) = self.router.clone().call(request).await;
        Ok(response.map(Either::Right))
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) =
        headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token.trim_ascii())
}

pub fn query<T: DeserializeOwned>(uri: &http::Uri) -> Result<T, Refused> {
    serde_urlencoded::from_str(uri.query().unwrap_or_default())
        .map_err(|error| Refused::bad_request(format_args!("query: {error}")))
}

/// A 200 whose body is JSON already.
pub fn json(body: Vec<u8>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
