//! `POST /v1/actions/{connector}.{action}`

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use http::Uri;
use lf_api::actions::{ActionOutcome, ActionRequest};
use serde::Deserialize;

use super::body;
use super::refusal::Refused;
use super::routes::{Segment, query};
use crate::host::{CommandError, Host};

/// The run may be named as it is for a call.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    run: Option<String>,
}

pub async fn act(
    host: State<Arc<Host>>,
    Segment(name): Segment,
    uri: Uri,
    body: Body,
) -> Result<Json<ActionOutcome>, Refused> {
    let Query { run } = query(&uri)?;
    let mut request: ActionRequest = body::json(body, host.project.max_body_size).await?;
    request.run = request.run.or(run);
    if host.shutdown.has_begun() {
        return Err(CommandError::Closing.into());
    }
    host.features.connectors.act(&name, request).await.map(Json).map_err(Refused::not_found)
}
