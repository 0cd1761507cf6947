//! The routes that operate a host: status, logs, metrics, start, stop, reload.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use http::{StatusCode, Uri, header};
use lf_api::logs::{LogPage, LogQuery};
use lf_api::reload::Reloaded;
use lf_api::status::{ModuleStatus, Status};
use lf_config::Description;
use serde_json::{Value, json};

use super::refusal::Refused;
use super::routes::{Segment, Table, query};
use crate::host::Host;

const DEFAULT_LINES: usize = 100;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

type Shared = State<Arc<Host>>;
type Answer<T> = Result<Json<T>, Refused>;

pub fn routes() -> Table {
    vec![
        ("/v1/modules", get(status)),
        ("/v1/modules/{name}", get(module)),
        ("/v1/modules/{name}/start", post(start)),
        ("/v1/modules/{name}/stop", post(stop)),
        ("/v1/modules/{name}/restart", post(restart)),
        ("/v1/runs/{id}", get(super::runs::spend)),
        ("/v1/runs/{id}/end", post(super::runs::end)),
        ("/v1/reload", post(reload)),
        ("/v1/logs", get(logs)),
        ("/v1/shutdown", post(shut_down)),
        ("/healthz", get(async || Json(json!({ "ok": true })))),
        ("/readyz", get(readiness)),
        ("/metrics", get(metrics)),
        ("/v1/metrics", get(metrics)),
        ("/v1/openapi.json", get(description)),
    ]
}

async fn status(host: Shared) -> Json<Status> {
    Json(host.status.full().await)
}

async fn module(host: Shared, Segment(name): Segment) -> Answer<ModuleStatus> {
    Ok(Json(host.status.full_of(&*host.modules.get(&name)?).await))
}

async fn start(host: Shared, Segment(name): Segment) -> Answer<ModuleStatus> {
    Ok(Json(host.status.brief_of(&*host.modules.start(&name).await?)))
}

async fn stop(host: Shared, Segment(name): Segment) -> Answer<ModuleStatus> {
    Ok(Json(host.status.brief_of(&*host.modules.stop(&name).await?)))
}

async fn restart(host: Shared, Segment(name): Segment) -> Answer<ModuleStatus> {
    Ok(Json(host.status.brief_of(&*host.modules.restart(&name).await?)))
}

async fn reload(host: Shared) -> Answer<Reloaded> {
    let reloaded = host.reloader.reload().await?;
    host.reloader.wait_for_drain(&reloaded).await;
    Ok(Json(reloaded))
}

async fn readiness(host: Shared) -> Answer<Value> {
    match host.status.check_ready().await {
        Err(why) => Err(Refused::new(StatusCode::SERVICE_UNAVAILABLE, "not_ready", why)),
        Ok(()) => Ok(Json(json!({ "ok": true }))),
    }
}

async fn metrics(host: Shared) -> Result<impl IntoResponse, Refused> {
    let text = host.status.metrics().await.map_err(Refused::internal)?;
    Ok(([(header::CONTENT_TYPE, lf_call::metrics::CONTENT_TYPE)], text))
}

async fn description() -> Answer<Value> {
    Description::OpenApi.json().map(Json).map_err(Refused::internal)
}

async fn shut_down(host: Shared) -> (StatusCode, Json<Value>) {
    host.shutdown.begin();
    (StatusCode::ACCEPTED, Json(json!({})))
}

async fn logs(host: Shared, uri: Uri) -> Answer<LogPage> {
    let LogQuery { module, lines, after, wait, .. } = query(&uri)?;
    let (module, log_buffer) = (module.as_deref(), &host.log_buffer);
    module.map(|name| host.modules.get(name)).transpose()?;
    if !wait.is_zero() {
        let _ = tokio::time::timeout(wait.min(LONGEST_WAIT), log_buffer.wait(module, after)).await;
    }
    let next = log_buffer.last_seq();
    let lines = log_buffer.read(module, after, lines.unwrap_or(DEFAULT_LINES));
    Ok(Json(LogPage { next: lines.last().map_or(next, |last| last.seq.max(next)), lines }))
}
