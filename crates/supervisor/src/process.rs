//! One started process of a module: its group, socket, token and output.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::{ChildStdin, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use lf_base::{Mask, Secret};
use lf_config::ModuleSpec;
use lf_http::{Auth, AuthHeader};
use lf_protocol::{Address, Origin};
use nix::sys::signal::Signal;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::command::CommandBuilder;
use super::keyring::Keys;
use super::output::Output;
use super::reaper::Group;
use super::sandbox::Scratch;
use super::{HostInfo, Supervisor};

/// A process in uninterruptible sleep outlasts SIGKILL, and must not hold up everything else.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping it kills the process with its descendants and removes its socket and temporary files.
pub struct Process {
    pub auth: Auth,
    pub keys: Keys,
    pub output: Arc<Output>,
    group: Group,
    dir: PathBuf,
    socket: PathBuf,
    scratch: Option<Scratch>,
    /// Never written. Its closing tells a module that `lf` has gone.
    _stdin: Option<ChildStdin>,
    _pump: AbortOnDropHandle<()>,
}

impl Process {
    pub async fn spawn(
        supervisor: &Supervisor,
        host_info: &HostInfo,
        spec: &ModuleSpec,
        config: &lf_config::Process,
    ) -> anyhow::Result<Self> {
        (fs::DirBuilder::new().recursive(true).mode(0o700).create(&config.state_dir))
            .with_context(|| format!("cannot create {}", config.state_dir.display()))?;
        let (mut builder, socket) = (CommandBuilder::new(spec, config), supervisor.next_socket()?);
        let scratch = builder.confine(&host_info.protected, socket.with_extension(""))?;
        let socket = scratch.as_ref().map_or(socket, Scratch::socket);
        builder.check_open_files()?;
        builder.check_runtime(&supervisor.reaper).await?;
        let mut command = builder.command()?;

        let auth = spec.auth.clone().unwrap_or_else(|| {
            let given = builder.variable("MODULE_TOKEN").and_then(|token| token.to_str());
            let secret = given.map_or_else(Secret::random, |token| Secret::new(token.to_owned()));
            Auth { header: AuthHeader::Bearer, secret }
        });
        let host_token = Secret::random();
        command
            .env("MODULE_SOCKET", &socket)
            .env("MODULE_TOKEN", auth.secret.expose())
            .env("MODULE_STATE_DIR", &config.state_dir)
            .env("LF_HOST_URL", &host_info.host_url)
            .env("LF_HOST_TOKEN", host_token.expose())
            .env("LF_KV_URL", host_info.door_url(&spec.name, "kv"))
            .env("PORT", builder.variable("PORT").unwrap_or("0".as_ref()))
            .envs([("LF_EXIT_WITH_PARENT", "1"), ("PYTHONUNBUFFERED", "1")])
            .envs(
                spec.install
                    .get("base_url_override")
                    .map(|url| ("MODULE_BASE_URL_OVERRIDE", url.expose())),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if host_info.has_browser {
            command
                .env("LF_BROWSER_URL", host_info.door_url(&spec.name, "browser"))
                .env("LF_BROWSER_TOKEN", host_token.expose());
        }

        let keys = supervisor.keyring.admit(&spec.name, [auth.secret.clone(), host_token]);
        let program = PathBuf::from(command.get_program());
        let (group, child) =
            (supervisor.reaper.spawn_within(command, builder.bounds()?)).map_err(|error| {
                anyhow!("cannot run {}: {error}{}", program.display(), advice(&error))
            })?;
        let (stdout, stderr) = child.stdout.zip(child.stderr).context("the child has no pipes")?;
        let mask = Mask::new(spec.install.values().chain(&*keys));
        let log_buffer = Arc::clone(&supervisor.log_buffer);
        let output =
            Arc::new(Output::new(&spec.name, log_buffer, mask, [stdout.into(), stderr.into()])?);
        let pumped = Arc::clone(&output);
        let _pump = AbortOnDropHandle::new(tokio::spawn(async move { pumped.pump().await }));
        Ok(Self {
            auth,
            keys,
            output,
            group,
            dir: spec.dir.clone(),
            socket,
            scratch,
            _stdin: child.stdin,
            _pump,
        })
    }

    pub fn pid(&self) -> u32 {
        self.group.pid()
    }

    /// Waits for the `listening` line.
    pub async fn address(&self) -> Address {
        match self.output.listening().await {
            Address { origin: Origin::Unix(path), .. } => Address::unix(self.dir.join(path)),
            address => address.clone(),
        }
    }

    pub async fn exited(&self) -> ExitStatus {
        self.group.exited().await
    }

    /// Asks the whole group to end, and waits for however long that takes.
    pub async fn terminate(&self) {
        self.group.signal(Signal::SIGTERM);
        // A paused process sees the request only once it runs again.
        self.group.signal(Signal::SIGCONT);
        self.group.emptied().await;
    }

    /// Asks the whole group to end, and after `grace` makes it. Returns when it is gone.
    pub async fn stop(&self, module: &str, grace: Duration) {
        if timeout(grace, self.terminate()).await.is_err() {
            let grace = lf_protocol::display_duration(grace);
            tracing::warn!(module, "still running {grace} after SIGTERM (stopTimeout); killing it");
            self.kill(module).await;
        }
    }

    pub async fn kill(&self, module: &str) {
        self.group.signal(Signal::SIGKILL);
        if timeout(KILL_TIMEOUT, self.group.emptied()).await.is_err() {
            tracing::warn!(module, "process group {} has outlasted SIGKILL", self.pid());
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.output.flush();
        let _ = fs::remove_file(&self.socket);
        if let Some((scratch, runtime)) = self.scratch.take().zip(Handle::try_current().ok()) {
            self.group.signal(Signal::SIGKILL);
            // There is no telling how much a module has left there.
            runtime.spawn_blocking(move || drop(scratch));
        }
    }
}

/// What to do about a failed spawn of a file that is known to exist and be executable.
fn advice(error: &std::io::Error) -> &'static str {
    match error.kind() {
        std::io::ErrorKind::NotFound => {
            "; check the interpreter on its `#!` line, and for CRLF line endings"
        }
        _ => crate::sys::advice(error),
    }
}
