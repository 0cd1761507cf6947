//! A module's process: its socket, tokens, environment and `listening` line.

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::ops::Deref;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use anyhow::Context;
use futures_util::FutureExt;
use http::HeaderValue;
use lf_api::logs::Stream;
use lf_base::{Mask, Secret};
use lf_config::ModuleSpec;
use lf_http::{Auth, AuthHeader};
use lf_protocol::{Address, Origin};
use lf_supervisor::logs::LogBuffer;
use lf_supervisor::{CommandBuilder, OutputSink, Protected, Reaper, ScratchDir};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::task::yield_now;

use super::socket_dir::SocketDir;

/// What every module is told of its host.
#[derive(Clone)]
pub struct HostInfo {
    pub team: HeaderValue,
    pub socket_dir: SocketDir,
    /// Where the doors answer.
    pub host_url: String,
    /// Whether a module fills the `browser` slot.
    pub has_browser: bool,
    /// The paths that no module may reach, unless it has `sandbox: false`.
    pub protected: Protected,
}

impl HostInfo {
    pub fn door_url(&self, module: &str, door: &str) -> String {
        format!("{}/api/public/adapter/{module}/{door}", self.host_url)
    }
}

/// Dropping this kills the process and removes its socket.
pub struct Process {
    pub auth: Auth,
    /// The tokens that open the module's doors, also while the process starts and stops.
    pub keys: Arc<[Secret]>,
    process: lf_supervisor::Process,
    dir: PathBuf,
    socket: PathBuf,
    listening: Arc<SetOnce<Address>>,
}

impl Process {
    /// Waits for the `listening` line.
    pub async fn address(&self) -> Address {
        match self.listening.wait().await {
            Address { origin: Origin::Unix(path), .. } => Address::unix(self.dir.join(path)),
            address => lf_http::find_loopback(address.clone()).await,
        }
    }
}

impl Deref for Process {
    type Target = lf_supervisor::Process;

    fn deref(&self) -> &Self::Target {
        &self.process
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.socket);
    }
}

/// Which tokens open which module's doors.
#[derive(Default)]
pub struct Keyring(Mutex<HashMap<String, Vec<Weak<[Secret]>>>>);

impl Keyring {
    /// Lets `keys` open the module's doors until the last reference to them is dropped.
    fn register(&self, module: &str, keys: &Arc<[Secret]>) {
        let mut modules = self.0.lock();
        let registered = modules.entry(module.to_owned()).or_default();
        registered.retain(|keys| keys.strong_count() > 0);
        registered.push(Arc::downgrade(keys));
    }

    pub fn opens(&self, module: &str, offered: &[u8]) -> bool {
        let modules = self.0.lock();
        let mut registered = modules.get(module).into_iter().flatten().filter_map(Weak::upgrade);
        registered.any(|keys| keys.iter().any(|key| key.matches(offered)))
    }
}

pub struct Spawner {
    pub reaper: Arc<Reaper>,
    pub log_buffer: Arc<LogBuffer>,
    pub keyring: Arc<Keyring>,
    pub socket_count: AtomicU64,
    /// Has many starts prepare one by one, so that calls are served in between.
    pub turn: tokio::sync::Mutex<()>,
}

impl Spawner {
    pub async fn spawn(
        &self,
        host_info: &HostInfo,
        spec: &ModuleSpec,
        config: &lf_config::Process,
    ) -> anyhow::Result<Process> {
        self.turn.lock().then(|turn| yield_now().map(|()| drop(turn))).await;
        (DirBuilder::new().recursive(true).mode(0o700).create(&config.state_dir))
            .with_context(|| format!("cannot create {}", config.state_dir.display()))?;
        let socket = self.next_socket(host_info.socket_dir.ensure()?);
        let mut builder = CommandBuilder::new(&spec.dir, config);
        let scratch = builder.confine(&host_info.protected, socket.with_extension(""))?;
        let socket = scratch.as_ref().map_or(socket, ScratchDir::socket);
        builder.check_open_files()?;
        builder.check_runtime(&self.reaper).await?;

        let auth = spec.auth.clone().unwrap_or_else(|| {
            let given = builder.variable("MODULE_TOKEN").and_then(|token| token.to_str());
            let secret = given.map_or_else(Secret::random, |token| Secret::new(token.to_owned()));
            Auth { header: AuthHeader::Bearer, secret }
        });
        let host_token = Secret::random();
        let mut command = builder.command()?;
        command
            .env("MODULE_SOCKET", &socket)
            .env("MODULE_TOKEN", auth.secret.expose())
            .env("MODULE_STATE_DIR", &config.state_dir)
            .env("PORT", builder.variable("PORT").unwrap_or("0".as_ref()))
            .env("LF_EXIT_WITH_PARENT", "1")
            .env("PYTHONUNBUFFERED", "1")
            .env("LF_HOST_URL", &host_info.host_url)
            .env("LF_HOST_TOKEN", host_token.expose())
            .env("LF_KV_URL", host_info.door_url(&spec.name, "kv"));
        if let Some(url) = spec.install.get("base_url_override") {
            command.env("MODULE_BASE_URL_OVERRIDE", url.expose());
        }
        if let Some(bridge) = spec.source.bridge() {
            command.env(
                "LF_BRIDGE_SETTINGS",
                bridge.settings_from(spec.name.as_str(), &spec.install)?.expose(),
            );
        }
        if host_info.has_browser {
            command.env("LF_BROWSER_URL", host_info.door_url(&spec.name, "browser"));
            command.env("LF_BROWSER_TOKEN", host_token.expose());
        }

        let keys: Arc<[Secret]> = Arc::from([auth.secret.clone(), host_token]);
        self.keyring.register(&spec.name, &keys);
        let listening = Arc::new(SetOnce::new());
        let announced = Arc::clone(&listening);
        let sink = OutputSink {
            name: spec.name.as_str().into(),
            log_buffer: Arc::clone(&self.log_buffer),
            mask: Mask::new(spec.install.values().chain(&*keys)),
            // Every line but the first `listening` line on stdout is logged.
            intercept: Box::new(move |stream, line| {
                let announce = |address| announced.set(address).is_ok();
                stream == Stream::Stdout && Address::from_listening_line(line).is_some_and(announce)
            }),
        };
        let restrictions = builder.restrictions();
        let process =
            lf_supervisor::Process::spawn(&self.reaper, command, restrictions, scratch, sink)
                .await?;
        Ok(Process { auth, keys, process, dir: spec.dir.clone(), socket, listening })
    }

    /// A path that no other process has had, so that no call can reach the wrong instance.
    /// That includes the modules of an earlier host, which may still be stopping.
    fn next_socket(&self, folder: &Path) -> PathBuf {
        let count = self.socket_count.fetch_add(1, Ordering::Relaxed);
        folder.join(format!("{:x}-{count}.sock", std::process::id()))
    }
}
