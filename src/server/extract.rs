//! The arguments that handlers take. Unlike axum's own, these refuse with an [`ApiError`].

use std::convert::Infallible;
use std::marker::PhantomData;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use http::request::Parts;
use lf_api::calls::CallQuery;
use lf_api::connections::MAX_ENTRY;
use lf_call::path::Caller;
use serde::de::DeserializeOwned;

use super::body;
use super::error::ApiError;
use super::state::AppState;
use crate::host::CommandError;

/// A route's one path parameter.
pub struct Segment(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let not_text = |_| ApiError::bad_request("the path is not UTF-8 text");
        Ok(Self(Path::from_request_parts(head, state).await.map_err(not_text)?.0))
    }
}

pub struct Query<T>(pub T);

pub fn query<T: DeserializeOwned>(uri: &http::Uri) -> Result<T, ApiError> {
    serde_urlencoded::from_str(uri.query().unwrap_or_default())
        .map_err(|error| ApiError::bad_request(format_args!("query: {error}")))
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, ApiError> {
        query(&head.uri).map(Self)
    }
}

/// Calls the module that the path names, as the query's connection and run.
pub struct ModuleCaller(pub Caller);

impl FromRequestParts<AppState> for ModuleCaller {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, state: &AppState) -> Result<Self, ApiError> {
        let Segment(name) = Segment::from_request_parts(head, state).await?;
        let AppState(host) = state;
        if host.shutdown.has_begun() {
            return Err(CommandError::Closing.into());
        }
        let options = query::<CallQuery>(&head.uri)?.into();
        Ok(Self(host.services.calls.caller(&host.modules.get(&name)?, None).with_options(options)))
    }
}

/// A JSON body that has not been read yet, so that the handler can choose its size limit.
pub struct JsonBody<T> {
    body: Body,
    max_body_size: usize,
    content: PhantomData<T>,
}

impl<T: DeserializeOwned> JsonBody<T> {
    /// Reads up to the project's `maxBodySize`.
    pub async fn read(self) -> Result<T, ApiError> {
        body::json(self.body, self.max_body_size).await
    }

    pub async fn read_up_to(self, limit: usize) -> Result<T, ApiError> {
        body::json(self.body, limit).await
    }
}

impl<T> FromRequest<AppState> for JsonBody<T> {
    type Rejection = Infallible;

    async fn from_request(request: Request, AppState(host): &AppState) -> Result<Self, Infallible> {
        let max_body_size = host.project.max_body_size;
        Ok(Self { body: request.into_body(), max_body_size, content: PhantomData })
    }
}

/// A JSON body that may hold secrets. serde quotes a value of the wrong type, so the refusal keeps
/// only the value's path and what was expected.
pub struct SecretBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for SecretBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let body = body::read(request.into_body(), MAX_ENTRY).await?;
        let mut json = serde_json::Deserializer::from_slice(&body);
        serde_path_to_error::deserialize(&mut json).map(Self).map_err(|error| {
            let (path, cause) = (error.path(), error.inner().to_string());
            let expected =
                cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid"));
            ApiError::bad_request(match expected {
                Some((_, expected)) => format!("body: `{path}`: expected {expected}"),
                None => format!("body: {cause}"),
            })
        })
    }
}
