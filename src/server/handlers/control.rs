//! The routes that operate a host: status, logs, metrics, start, stop, reload.

use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use lf_api::control::{Cleared, Empty, ProbePassed};
use lf_api::logs::{LogPage, LogQuery};
use lf_api::reload::Reloaded;
use lf_api::status::{ModuleStatus, ProcessStatus, Status};
use lf_api::upgrade::{Upgrade, UpgradeQuery};
use lf_call::credentials::Credentials;
use lf_call::limits::Limits;
use lf_call::metrics::Format;
use lf_supervisor::logs::LogBuffer;

use crate::host::upgrade::Upgrades;
use crate::host::{CommandError, ModuleCommands, Reloader, Shutdown, StatusReporter};
use crate::server::extract::{Param, Part, Query};
use crate::server::response::{ApiError, Json202, Reply};

const DEFAULT_LINES: usize = 100;
const MAX_WAIT: Duration = Duration::from_secs(60);
/// How long a poll of the log waits during a shutdown, which it would otherwise hold up.
const WAIT_WHILE_CLOSING: Duration = Duration::from_millis(100);

type Modules = Part<ModuleCommands>;
type Reporter = Part<StatusReporter>;

pub async fn status(status: Reporter) -> Json<Status> {
    Json(status.full().await)
}

pub async fn module(modules: Modules, status: Reporter, name: Param) -> Reply<ModuleStatus> {
    Ok(Json(status.full_of(&*modules.get(&name.0)?).await))
}

pub async fn start(modules: Modules, status: Reporter, name: Param) -> Reply<ModuleStatus> {
    on_module(&modules, &status, &name.0, modules.start(&name.0)).await
}

pub async fn stop(modules: Modules, status: Reporter, name: Param) -> Reply<ModuleStatus> {
    on_module(&modules, &status, &name.0, modules.stop(&name.0)).await
}

pub async fn restart(modules: Modules, status: Reporter, name: Param) -> Reply<ModuleStatus> {
    on_module(&modules, &status, &name.0, modules.restart(&name.0)).await
}

/// Runs `command` only if `name` is a module's. The hint for a mistyped name covers processes too.
async fn on_module(
    modules: &ModuleCommands,
    status: &StatusReporter,
    name: &str,
    command: impl Future<Output = Result<(), CommandError>>,
) -> Reply<ModuleStatus> {
    let module = modules.unit(name).and(modules.get(name))?;
    command.await?;
    Ok(Json(status.brief_of(&module)))
}

pub async fn process(modules: Modules, status: Reporter, name: Param) -> Reply<ProcessStatus> {
    on_process(&modules, &status, &name.0, async { Ok(()) }).await
}

pub async fn start_process(
    modules: Modules,
    status: Reporter,
    name: Param,
) -> Reply<ProcessStatus> {
    on_process(&modules, &status, &name.0, modules.start(&name.0)).await
}

pub async fn stop_process(modules: Modules, status: Reporter, name: Param) -> Reply<ProcessStatus> {
    on_process(&modules, &status, &name.0, modules.stop(&name.0)).await
}

pub async fn restart_process(
    modules: Modules,
    status: Reporter,
    name: Param,
) -> Reply<ProcessStatus> {
    on_process(&modules, &status, &name.0, modules.restart(&name.0)).await
}

/// Runs `command` only if `name` is a process's.
async fn on_process(
    modules: &ModuleCommands,
    status: &StatusReporter,
    name: &str,
    command: impl Future<Output = Result<(), CommandError>>,
) -> Reply<ProcessStatus> {
    let process = modules.process(name)?;
    command.await?;
    Ok(Json(status.full_of_process(&process).await))
}

pub async fn unthrottle(
    modules: Modules,
    limits: Part<Limits>,
    credentials: Part<Credentials>,
    name: Param,
) -> Reply<Cleared> {
    let module = modules.get(&name.0)?;
    // Without the store, the throttles that this host knows of can still be ended.
    let connections = credentials.list().await.unwrap_or_default().into_iter();
    let own = connections.filter(|connection| connection.module == name.0);
    let own = Vec::from_iter(own.map(|connection| connection.name));
    Ok(Json(Cleared { cleared: limits.unthrottle(&module, &own).await? }))
}

pub async fn reload(reloader: Part<Reloader>) -> Reply<Reloaded> {
    let reloaded = reloader.reload().await?;
    reloader.wait_for_drain(&reloaded).await;
    Ok(Json(reloaded))
}

pub async fn begin_upgrade(
    upgrades: Part<Upgrades>,
    Query(query): Query<UpgradeQuery>,
) -> Result<Json202<Upgrade>, ApiError> {
    if query.timeout.is_zero() {
        return Err(ApiError::bad_request("query: `timeout` must be more than zero"));
    }
    let refuse = |error: anyhow::Error| match error.downcast::<CommandError>() {
        Ok(error) => ApiError::from(error),
        Err(error) => ApiError::new(StatusCode::CONFLICT, "upgrade_refused", format!("{error:#}")),
    };
    upgrades.begin(query.timeout).await.map(Json202).map_err(refuse)
}

pub async fn last_upgrade(upgrades: Part<Upgrades>) -> Reply<Upgrade> {
    upgrades.last().map(Json).ok_or_else(|| ApiError::not_found("no upgrade has begun"))
}

pub async fn health() -> Json<ProbePassed> {
    Json(ProbePassed { ok: true })
}

pub async fn readiness(status: Reporter) -> Reply<ProbePassed> {
    let not_ready = |error| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "not_ready", error);
    status.check_ready().await.map_err(not_ready)?;
    Ok(health().await)
}

pub async fn metrics(status: Reporter, headers: HeaderMap) -> Result<Response, ApiError> {
    let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let format = Format::accepted_by(accept.unwrap_or_default());
    let text = status.metrics(format).await.map_err(ApiError::internal)?;
    Ok(([(header::CONTENT_TYPE, format.content_type())], text).into_response())
}

pub async fn shut_down(shutdown: Part<Shutdown>) -> Json202<Empty> {
    shutdown.request();
    Json202(Empty {})
}

pub async fn logs(
    modules: Modules,
    log: Part<LogBuffer>,
    shutdown: Part<Shutdown>,
    Query(query): Query<LogQuery>,
) -> Reply<LogPage> {
    let module = query.module.as_deref();
    module.map(|name| modules.unit(name)).transpose()?;
    // A cursor from the future is an earlier host's, whose clock was ahead.
    let after = if query.after > log.last_seq() { 0 } else { query.after };
    if !query.wait.is_zero() {
        let closing = async {
            shutdown.signal().cancelled().await;
            tokio::time::sleep(WAIT_WHILE_CLOSING).await;
        };
        tokio::select! {
            _ = tokio::time::timeout(query.wait.min(MAX_WAIT), log.wait(module, after)) => {}
            () = closing => {}
        }
    }
    let next = log.last_seq();
    let lines = log.read(module, after, query.lines.unwrap_or(DEFAULT_LINES));
    Ok(Json(LogPage { next: lines.last().map_or(next, |last| last.seq.max(next)), lines }))
}
