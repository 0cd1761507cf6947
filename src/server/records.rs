//! A module's catalog, and the write that finds its record.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::routing::{get, post};
use http::Uri;
use lf_api::catalog::Catalog;
use lf_api::writes::{Write, Written};
use lf_call::path::Caller;
use lf_features::records;

use super::body;
use super::refusal::Refused;
use super::routes::{Segment, Table, query};
use crate::host::{CommandError, Host};

pub fn routes() -> Table {
    vec![
        ("/v1/modules/{name}/catalog", get(catalog)),
        ("/v1/modules/{name}/write", post(write)),
        ("/v1/actions/{name}", post(super::actions::act)),
    ]
}

async fn catalog(
    host: State<Arc<Host>>,
    Segment(name): Segment,
    uri: Uri,
) -> Result<Json<Catalog>, Refused> {
    Ok(Json(records::catalog(&caller(&host, &name, &uri)?).await?))
}

async fn write(
    host: State<Arc<Host>>,
    Segment(name): Segment,
    uri: Uri,
    body: Body,
) -> Result<Json<Written>, Refused> {
    let caller = caller(&host, &name, &uri)?;
    let write: Write = body::json(body, host.project.max_body_size).await?;
    write.listen.as_deref().map(|listen| host.features.events.check_writer(listen)).transpose()?;
    Ok(Json(host.features.records.write(caller, write).await?))
}

fn caller(host: &Host, name: &str, uri: &Uri) -> Result<Caller, Refused> {
    if host.shutdown.has_begun() {
        return Err(CommandError::Closing.into());
    }
    let options = query::<lf_api::calls::CallQuery>(uri)?.into();
    Ok(host.services.calls.caller(&host.modules.get(name)?, None).with_options(options))
}
