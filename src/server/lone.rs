//! `ctx.kv` for a module that has no host. One door serves every kit, so none needs storage.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::Context;
use lf_base::Secret;
use lf_call::slots;
use lf_supervisor::signals::Signals;
use lf_supervisor::{Reaper, sys};
use nix::sys::signal::Signal;
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::sync::watch;

use super::{Listener, Routes, Serving};
use crate::bundled;

/// Runs `lf serve-module` as a child, with a kv door that keeps its data in `state_dir`. Passes
/// on requests to stop, and ends as the child does.
pub async fn serve_with_kv(module: &str, state_dir: &Path) -> anyhow::Result<ExitCode> {
    (std::fs::DirBuilder::new().recursive(true).mode(0o700).create(state_dir))
        .with_context(|| format!("cannot create {} (MODULE_STATE_DIR)", state_dir.display()))?;
    let store = slots::BundledStore::open(
        &bundled::SQLITE_STORE,
        &BTreeMap::new(),
        state_dir,
        Duration::ZERO,
    )
    .await?
    .store;
    let (listener, token) = (lf_http::listen((Ipv4Addr::LOCALHOST, 0).into())?, Secret::random());

    let mut command = Command::new(sys::own_binary()?);
    command.arg0("lf").args(["serve-module", "--", module]);
    command.env("LF_KV_URL", format!("http://{}/kv", listener.local_addr()?));
    command.env("LF_HOST_TOKEN", token.expose());
    let serving = Serving {
        routes: Routes::LoneKv(store, token).into(),
        finishing: watch::Sender::new(false),
    };
    let _door = serving.spawn(Listener::Tcp(listener.into(), None));

    let mut signals = Signals::new(&[SIGINT, SIGTERM])?;
    let (group, _) = Reaper::start()?.spawn(command)?;
    loop {
        tokio::select! {
            () = signals.next() => group.signal(Signal::SIGTERM),
            exit = group.exited() => {
                return Ok(exit.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1).into());
            }
        }
    }
}
