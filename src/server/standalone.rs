//! `ctx.kv` for a module that has no host. With this door, no kit needs storage of its own.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use http::Request;
use lf_base::Secret;
use lf_call::slots::BundledStore;
use lf_protocol::slots::Store;
use lf_supervisor::signals::Signals;
use lf_supervisor::{Command, Reaper, sys};
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::accept::Serving;
use super::auth::has_bearer;
use super::body::RequestBody;
use super::handlers::gateway;
use super::response::{ApiError, json_text};
use super::router::Routes;
use super::socket::Listener;
use crate::bundled::SQLITE_STORE;
use crate::host::{FolderWatch, StateFiles};

/// The install that the module's state is kept under.
const INSTALL: &str = "module";

/// Serves the kv door at any path.
async fn kv_door(
    store: Arc<dyn Store>,
    token: Secret,
    request: Request<RequestBody>,
) -> Result<Response, ApiError> {
    if !has_bearer(request.headers(), &token) {
        return Err(ApiError::unauthorized("send LF_HOST_TOKEN"));
    }
    Ok(json_text(gateway::kv(&*store, INSTALL, None, request.into_body()).await?).into_response())
}

/// Runs `lf serve-module` as a child, with a kv door that keeps its data in `state_dir`. Passes
/// on requests to stop, and ends as the child does. Stops the child if the store's file is lost.
pub async fn serve_with_kv(module: &str, state_dir: &Path) -> anyhow::Result<ExitCode> {
    (std::fs::DirBuilder::new().recursive(true).mode(0o700).create(state_dir))
        .with_context(|| format!("cannot create {} (MODULE_STATE_DIR)", state_dir.display()))?;
    let settings = BTreeMap::new();
    let bundled = BundledStore::open(&SQLITE_STORE, &settings, state_dir, Duration::ZERO).await?;
    let (state_files, store) = (StateFiles::of_store(Some(&bundled))?, bundled.store);
    let listener = lf_http::listen((Ipv4Addr::LOCALHOST, 0).into())?;
    // The module has one token for all doors, so this door takes that of a host which gave one.
    let given = std::env::var("LF_HOST_TOKEN").ok().filter(|token| !token.is_empty());
    let token = given.map_or_else(Secret::random, Secret::new);

    let arguments = ["lf", "serve-module", "--", module].map(Into::into).into();
    let environment = std::env::vars_os().collect();
    let mut command = Command { program: sys::own_binary()?, arguments, environment, folder: None };
    command.env("LF_KV_URL", format!("http://{}/kv", listener.local_addr()?));
    command.env("LF_HOST_TOKEN", token.expose());
    let respond = move |request| kv_door(Arc::clone(&store), token.clone(), request).boxed();
    let serving = Serving::new(Routes::Other(Box::new(respond)));
    let _door = serving.spawn(Listener::Tcp(Arc::new(listener.into()), None));

    let mut signals = Signals::new(&[SIGINT, SIGTERM])?;
    let group = Reaper::start()?.spawn(command).await?;
    let (mut watch, mut intact) = (FolderWatch::new(), Ok(()));
    loop {
        if intact.is_ok() {
            intact = state_files.check(&mut watch).await;
            intact.is_err().then(|| group.signal(Signal::SIGTERM));
        }
        tokio::select! {
            () = signals.next() => group.signal(Signal::SIGTERM),
            () = watch.changed() => {}
            exit = group.exited() => {
                intact.context("stopped the module, since its state would be lost")?;
                return Ok(exit.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1).into());
            }
        }
    }
}
