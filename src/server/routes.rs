//! Which handler a request goes to, and who may ask.

use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::response::IntoResponse;
use axum::routing::MethodRouter;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use lf_base::Secret;
use lf_call::files::BLOB_PREFIX;
use lf_features::events::Webhook;
use lf_protocol::slots::Store;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_service::Service;

use super::refusal::Refused;
use super::{
    Double, control, credentials, dashboard, doors, events, files, gateway, kv, records, webhooks,
};
use crate::host::Host;

type Body = Either<Full<Bytes>, axum::body::Body>;
/// Paths, and what answers each of their methods.
pub type Table = Vec<(&'static str, MethodRouter<Arc<Host>>)>;

/// What is below this may be published: each door has its own guard.
const PUBLIC: &str = "/api/";
/// The install that a module with no host keeps its state under.
const LONE_INSTALL: &str = "module";

/// What one listener serves.
pub enum Routes {
    Everything(Arc<Host>, Router),
    Doors(Arc<Host>),
    /// The kv door of a module that has no host, at any path.
    LoneKv(Arc<dyn Store>, Secret),
    Double(Arc<Double>),
}

impl Routes {
    pub fn everything(host: Arc<Host>) -> Self {
        let router = table()
            .fold(Router::new(), |router, (path, methods)| router.route(path, methods))
            .fallback(async || Refused::no_route())
            .method_not_allowed_fallback(async || Refused::wrong_method())
            .with_state(Arc::clone(&host));
        Self::Everything(host, router)
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let answered = match self {
            Self::Everything(host, router) if !request.uri().path().starts_with(PUBLIC) => {
                api(host, router, request).await
            }
            // Boxed, so that the future of every call does not have their size.
            Self::Everything(host, _) | Self::Doors(host) => {
                Box::pin(public(host, request)).await.map(|it| it.map(Either::Right))
            }
            Self::LoneKv(store, token) if shows(request.headers(), token) => {
                Box::pin(kv::answer(&**store, LONE_INSTALL, request.into_body())).await.map(json)
            }
            Self::LoneKv(..) => Err(Refused::unauthorized("send LF_HOST_TOKEN")),
            Self::Double(double) => {
                Box::pin(double.answer(request)).await.map(|it| it.map(Either::Right))
            }
        };
        answered.unwrap_or_else(|refused| refused.into_response().map(Either::Right))
    }
}

/// All but the routes that [`api`] and [`public`] pick out themselves.
fn table() -> impl Iterator<Item = (&'static str, MethodRouter<Arc<Host>>)> {
    let parts = [
        control::routes,
        credentials::routes,
        dashboard::routes,
        events::routes,
        files::routes,
        records::routes,
    ];
    parts.into_iter().flat_map(|routes| routes())
}

async fn public(
    host: &Host,
    request: Request<Incoming>,
) -> Result<axum::response::Response, Refused> {
    if let Some(token) = request.uri().path().strip_prefix(BLOB_PREFIX) {
        return files::blob(host, request.method(), token).await;
    }
    match request.uri().path().starts_with(Webhook::PREFIX) {
        true => webhooks::answer(host, request).await,
        false => doors::answer(host, request).await,
    }
}

async fn api(
    host: &Host,
    router: &Router,
    request: Request<Incoming>,
) -> Result<Response<Body>, Refused> {
    let path = request.uri().path();
    if (path.starts_with("/v1/") || matches!(path, "/v1" | "/metrics"))
        && !shows(request.headers(), &host.api_token)
        && (request.method(), path) != (&Method::POST, dashboard::REDEEM)
    {
        return Err(Refused::unauthorized("send the API token as `Authorization: Bearer <token>`"));
    }
    // Calls and state are nearly all of the traffic, and need none of the router's allocations.
    let below = path.strip_prefix("/v1/modules/").filter(|_| request.method() == Method::POST);
    match below.map(|below| below.split_once('/').ok_or(below)) {
        Some(Err(name)) => gateway::call(host, &host.modules.get(name)?, request).await.map(json),
        Some(Ok((name, "kv"))) => {
            let module = host.modules.get(name)?;
            Box::pin(kv::answer(&*host.services.store, module.name(), request.into_body()))
                .await
                .map(json)
        }
        _ => {
            let Ok(response) = Box::pin(router.clone().call(request)).await;
            Ok(response.map(Either::Right))
        }
    }
}

pub fn shows(headers: &HeaderMap, token: &Secret) -> bool {
    bearer(headers).is_some_and(|offered| token.matches(offered))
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

/// A route's one parameter.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Refused;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, Refused> {
        let segment = Path::from_request_parts(head, state).await;
        segment
            .map(|Path(text)| Self(text))
            .map_err(|_| Refused::bad_request("the path is not UTF-8 text"))
    }
}

pub fn encode(answer: &impl Serialize) -> Result<Vec<u8>, Refused> {
    serde_json::to_vec(answer).map_err(Refused::internal)
}

fn json(body: impl Into<Bytes>) -> Response<Body> {
    json_text(body).map(Either::Left)
}

/// A 200 whose body is JSON already.
pub fn json_text(body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

#[cfg(test)]
mod tests {
    use lf_config::Description;

    /// That each described operation is served, and no other method, is tested on a running host.
    #[test]
    fn every_route_is_described() {
        let description = Description::OpenApi.json().unwrap();
        for (path, _) in super::table() {
            assert!(description["paths"][path].is_object(), "schemas/openapi.yaml lacks {path}");
        }
    }
}
