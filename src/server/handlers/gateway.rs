//! `POST /v1/modules/{name}`: a protocol 2 request in, a protocol 2 answer out.

use std::sync::Arc;

use bytes::Bytes;
use hyper::body::Incoming;
use lf_api::calls::CallQuery;
use lf_call::dispatch;
use lf_call::modules::Module;

use super::trace;
use crate::host::{CommandError, Host};
use crate::server::body;
use crate::server::error::ApiError;
use crate::server::extract::query;

pub async fn call(
    host: &Host,
    module: &Arc<Module>,
    request: http::Request<Incoming>,
) -> Result<Bytes, ApiError> {
    let options = query::<CallQuery>(request.uri())?.into();
    let trace = trace::context(request.headers());
    let body = body::read(request.into_body(), host.project.max_body_size).await?;
    if host.shutdown.has_begun() {
        return Ok(dispatch::unavailable(CommandError::Closing).to_answer().into());
    }
    host.services.calls.forward(module, body, options, trace).await.map_err(ApiError::bad_request)
}
