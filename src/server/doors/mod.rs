//! The routes under `/api/`, which may be published. Each checks its own callers.

mod adapter;
mod caller;
mod store;
mod webhooks;

pub use adapter::module_and_door;
use axum::response::Response;
pub use caller::authenticate;
use http::Request;
use hyper::body::Incoming;
use lf_call::files::BLOB_PREFIX;
use lf_call::path::WEBHOOK_PREFIX;
use lf_trace::Span;
pub use store::StoreDoor;

use super::body;
use super::handlers::files;
use super::response::ApiError;
use crate::host::Host;

pub const PREFIX: &str = "/api/";

pub async fn answer(host: &Host, request: Request<Incoming>) -> Result<Response, ApiError> {
    let path = request.uri().path();
    if let Some(token) = path.strip_prefix(BLOB_PREFIX) {
        files::blob(host, request.method(), token).await
    } else if path.starts_with(WEBHOOK_PREFIX) {
        // A signature covers the bytes as they were sent, so this door unpacks for itself.
        webhooks::answer(host, request).await
    } else {
        Span::of_request(request.headers())
            .scope(adapter::answer(host, body::unpack(request)?))
            .await
    }
}
