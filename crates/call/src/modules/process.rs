//! A module's process: its socket, tokens, environment and `listening` line.

use std::fs::{self, DirBuilder, Metadata};
use std::ops::Deref;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, bail};
use lf_api::logs::Stream;
use lf_base::{Mask, Secret};
use lf_config::ModuleSpec;
use lf_http::{Auth, AuthHeader};
use lf_protocol::{Address, Origin};
use lf_supervisor::logs::LogBuffer;
use lf_supervisor::{CommandBuilder, OutputSink, Reaper, ScratchDir};
use tokio::sync::SetOnce;

use super::host_info::HostInfo;
use super::keyring::Keyring;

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
            address => address.clone(),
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

pub struct Spawner {
    reaper: Arc<Reaper>,
    log_buffer: Arc<LogBuffer>,
    keyring: Arc<Keyring>,
    socket_count: AtomicU64,
}

impl Spawner {
    pub fn new(reaper: Arc<Reaper>, log_buffer: Arc<LogBuffer>, keyring: Arc<Keyring>) -> Self {
        Self { reaper, log_buffer, keyring, socket_count: AtomicU64::new(0) }
    }

    pub async fn spawn(
        &self,
        host_info: &HostInfo,
        spec: &ModuleSpec,
        config: &lf_config::Process,
    ) -> anyhow::Result<Process> {
        (DirBuilder::new().recursive(true).mode(0o700).create(&config.state_dir))
            .with_context(|| format!("cannot create {}", config.state_dir.display()))?;
        let socket = self.next_socket(&host_info.socket_dir)?;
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
        let base_url = spec.install.get("base_url_override");
        let mut command = builder.command()?;
        command
            .env("MODULE_SOCKET", &socket)
            .env("MODULE_TOKEN", auth.secret.expose())
            .env("MODULE_STATE_DIR", &config.state_dir)
            .env("PORT", builder.variable("PORT").unwrap_or("0".as_ref()))
            .envs([("LF_EXIT_WITH_PARENT", "1"), ("PYTHONUNBUFFERED", "1")])
            .envs(base_url.map(|url| ("MODULE_BASE_URL_OVERRIDE", url.expose())));
        set_door_variables(&mut command, host_info, &spec.name, &host_token);

        let keys = Arc::from([auth.secret.clone(), host_token]);
        self.keyring.register(&spec.name, &keys);
        let listening = Arc::new(SetOnce::new());
        let sink = self.output_sink(spec, &keys, Arc::clone(&listening));
        let restrictions = builder.restrictions()?;
        let process =
            lf_supervisor::Process::spawn(&self.reaper, command, restrictions, scratch, sink)?;
        Ok(Process { auth, keys, process, dir: spec.dir.clone(), socket, listening })
    }

    /// The first `listening` line on stdout sets `listening`. Every other line is logged.
    fn output_sink(
        &self,
        spec: &ModuleSpec,
        keys: &[Secret],
        listening: Arc<SetOnce<Address>>,
    ) -> OutputSink {
        OutputSink {
            name: spec.name.as_str().into(),
            log_buffer: Arc::clone(&self.log_buffer),
            mask: Mask::new(spec.install.values().chain(keys)),
            intercept: Box::new(move |stream, line| {
                stream == Stream::Stdout
                    && Address::from_listening_line(line)
                        .is_some_and(|address| listening.set(address).is_ok())
            }),
        }
    }

    /// A path that no other process has had, so that no call can reach the wrong instance.
    fn next_socket(&self, folder: &Path) -> anyhow::Result<PathBuf> {
        // A cleaner may have deleted the folder, and someone else may then have taken its name.
        let is_ours =
            |found: Metadata| found.is_dir() && found.uid() == nix::unistd::geteuid().as_raw();
        if let Err(error) = DirBuilder::new().mode(0o700).create(folder)
            && !folder.symlink_metadata().is_ok_and(is_ours)
        {
            bail!("has no socket, since {} cannot be created: {error}", folder.display());
        }
        Ok(folder.join(format!("{}.sock", self.socket_count.fetch_add(1, Ordering::Relaxed))))
    }
}

fn set_door_variables(command: &mut Command, host_info: &HostInfo, module: &str, token: &Secret) {
    command
        .env("LF_HOST_URL", &host_info.host_url)
        .env("LF_HOST_TOKEN", token.expose())
        .env("LF_KV_URL", host_info.door_url(module, "kv"));
    if host_info.has_browser {
        command
            .env("LF_BROWSER_URL", host_info.door_url(module, "browser"))
            .env("LF_BROWSER_TOKEN", token.expose());
    }
}
