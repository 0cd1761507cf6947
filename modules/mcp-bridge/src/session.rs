//! The connection to the server and the server's process, from the handshake to the exit.

use std::ffi::OsString;
use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, NotificationContext, RunningService,
    serve_client_with_lifecycle,
};
use rmcp::{ClientHandler, RoleClient};
use tokio::process::Child;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::config::{self, Config};
use crate::failure::Failure;
use crate::server::Server;
use crate::transport::Transport;
use crate::{http_client, log, stdio};

/// How long the output of a server that has exited is still read. Its children may keep it open.
const LAST_OUTPUT: Duration = Duration::from_millis(200);
/// How long a server that has closed its stdout has to exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping this kills the server's process.
pub(crate) struct Session {
    pub server: Server,
    service: RunningService<RoleClient, Handler>,
    child: Option<Child>,
}

/// Declares no capability, so a server has nothing to ask of the bridge.
struct Handler {
    tools_changed: Arc<Notify>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let lf = Implementation::new("lf", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(ClientCapabilities::default(), lf);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}

impl Session {
    /// Starts or reaches the server, and agrees on a revision of the protocol.
    pub async fn open(config: &Config, command: &[OsString]) -> Result<Self> {
        let preferred_versions = vec![ProtocolVersion::LATEST];
        let either = ClientLifecycleMode::Auto {
            preferred_versions: preferred_versions.clone(),
            legacy_version: None,
        };
        let error = match Self::attempt(config, command, either).await? {
            Ok(session) => return Ok(session),
            Err(error) => error,
        };
        let mode = match error {
            // A server that was slow to start is taken for an old one, and may refuse `initialize`.
            ClientInitializeError::JsonRpcError(_) => {
                ClientLifecycleMode::Discover { preferred_versions }
            }
            // Some old servers exit or fail if anything comes before `initialize`.
            _ => ClientLifecycleMode::Initialize,
        };
        log::line(format_args!("{}; trying the other handshake", Failure::from(error)));
        Ok(Self::attempt(config, command, mode).await?.map_err(Failure::from)?)
    }

    /// The inner error is that of the handshake.
    async fn attempt(
        config: &Config,
        command: &[OsString],
        mode: ClientLifecycleMode,
    ) -> Result<Result<Self, ClientInitializeError>> {
        let (closed, tools_changed) = (CancellationToken::new(), Arc::new(Notify::new()));
        let (mut child, transport) = match &config.transport {
            config::Transport::Stdio(stdio) => {
                let (child, pipes) = stdio::spawn(command, stdio, closed.clone())?;
                (Some(child), Transport::Stdio(pipes))
            }
            config::Transport::Http(remote) => {
                (None, Transport::Http(http_client::transport(remote)?))
            }
        };
        let handler = Handler { tools_changed: Arc::clone(&tools_changed) };
        let service = tokio::select! {
            service = Box::pin(serve_client_with_lifecycle(handler, transport, mode)) => service,
            () = exited(&mut child) => Err(ClientInitializeError::ConnectionClosed(String::new())),
        };
        match service {
            Ok(service) => {
                let (peer, call_timeout) = (service.peer().clone(), config.call_timeout);
                let server = Server { peer, call_timeout, closed, tools_changed };
                Ok(Ok(Self { server, service, child }))
            }
            Err(error) => {
                reap(child, EXIT_TIMEOUT).await?;
                Ok(Err(error))
            }
        }
    }

    /// Returns once the server can answer no more, and has the calls in flight fail.
    pub async fn ended(&mut self) {
        tokio::select! {
            () = self.server.closed.cancelled() => {}
            () = exited(&mut self.child) => {}
        }
        self.server.closed.cancel();
        self.service.cancellation_token().cancel();
    }

    /// Ends the session, waits for the server, and gives the server's exit code as the bridge's.
    pub async fn close(self) -> Result<ExitCode> {
        // In a stop, the host's `stopTimeout` says how long the server has.
        let patience = if self.server.closed.is_cancelled() { EXIT_TIMEOUT } else { Duration::MAX };
        self.service.cancel().await?;
        reap(self.child, patience).await
    }
}

async fn exited(child: &mut Option<Child>) {
    let Some(child) = child else { return pending().await };
    let _ = child.wait().await;
    sleep(LAST_OUTPUT).await;
}

/// Waits for a server whose stdin is closed, and kills it if it has not exited within `limit`.
async fn reap(child: Option<Child>, limit: Duration) -> Result<ExitCode> {
    let Some(mut child) = child else { return Ok(ExitCode::SUCCESS) };
    if timeout(limit, child.wait()).await.is_err() {
        child.kill().await?;
    }
    let status = child.wait().await?;
    log::line(format_args!("the MCP server ended ({status})"));
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
