//! The kinds of successful answer.

use axum::Json;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use http_body_util::Full;
use serde::Serialize;

use super::error::ApiError;

pub type JsonResult<T> = Result<Json<T>, ApiError>;

/// A JSON answer with status 202.
pub struct Json202<T>(pub T);

impl<T: Serialize> IntoResponse for Json202<T> {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, Json(self.0)).into_response()
    }
}

/// An answer with status 200 whose body is JSON already.
pub fn json_text(body: impl Into<Bytes>) -> http::Response<Full<Bytes>> {
    let mut response = http::Response::new(Full::new(body.into()));
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}
