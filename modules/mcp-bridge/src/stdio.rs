//! A server that is the bridge's child, with a message on each line of its stdin and stdout.

use std::env;
use std::ffi::OsString;
use std::process::Stdio;

use anyhow::{Context, Result};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, RequestId, ServerJsonRpcMessage};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::config::{self, CONFIG_VARIABLE, MAX_MESSAGE_BYTES, SETTINGS_VARIABLE};
use crate::failure::Failure;
use crate::log;

/// What the host gives the module for its own use.
const MODULE_VARIABLES: [&str; 11] = [
    CONFIG_VARIABLE,
    SETTINGS_VARIABLE,
    "LF_BROWSER_TOKEN",
    "LF_BROWSER_URL",
    "LF_EXIT_WITH_PARENT",
    "LF_HOST_TOKEN",
    "LF_HOST_URL",
    "LF_KV_URL",
    "MODULE_BASE_URL_OVERRIDE",
    "MODULE_SOCKET",
    "MODULE_TOKEN",
];

/// Dropping this closes the server's stdin, which asks it to exit.
pub(crate) struct Pipes {
    stdout: BufReader<ChildStdout>,
    /// What has been read of the next line. It is kept here, since a read may be cancelled.
    line: Vec<u8>,
    /// A task writes the lines, so that a cancelled request never leaves half of one.
    outgoing: mpsc::Sender<Vec<u8>>,
    _writer: AbortOnDropHandle<()>,
    closed: CancellationToken,
}

/// Starts the server. `closed` is cancelled once its output has ended.
pub(crate) fn spawn(
    words: &[OsString],
    config: &config::Stdio,
    closed: CancellationToken,
) -> Result<(Child, Pipes)> {
    let (program, args) = words.split_first().context("the MCP server has no command")?;
    let mut command = Command::new(program);
    for name in MODULE_VARIABLES {
        command.env_remove(name);
    }
    // The host's `PORT=0` would make some servers choose HTTP.
    if env::var_os("PORT").is_some_and(|port| port == "0") {
        command.env_remove("PORT");
    }
    if let Some(folder) = &config.cwd {
        command.current_dir(folder);
    }
    #[cfg(target_os = "linux")]
    if config.sandboxed {
        crate::isolation::isolate(&mut command)?;
    }
    command.args(args).envs(&config.env).stdin(Stdio::piped()).stdout(Stdio::piped());
    let child = command.kill_on_drop(true).spawn();
    let mut child = child.with_context(|| format!("cannot run {}", program.display()))?;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let (mut stdin, stdout) = pipes.context("the MCP server has no pipes")?;
    let (outgoing, mut lines) = mpsc::channel::<Vec<u8>>(1);
    let writer = tokio::spawn(async move {
        while let Some(line) = lines.recv().await
            && stdin.write_all(&line).await.is_ok()
        {}
    });
    let (stdout, _writer) = (BufReader::new(stdout), AbortOnDropHandle::new(writer));
    Ok((child, Pipes { stdout, line: Vec::new(), outgoing, _writer, closed }))
}

impl Pipes {
    pub fn send(
        &self,
        message: &ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Failure>> + use<> {
        let (outgoing, line) = (self.outgoing.clone(), serde_json::to_vec(message));
        async move {
            let mut line = line.map_err(|error| Failure::Unreachable(error.to_string()))?;
            line.push(b'\n');
            outgoing
                .send(line)
                .await
                .map_err(|_| Failure::Unreachable("it closed its stdin".into()))
        }
    }

    /// The next message, or `None` once there will be no more.
    pub async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let room = MAX_MESSAGE_BYTES.saturating_sub(self.line.len());
            let mut stdout = (&mut self.stdout).take(room as u64);
            let _ = stdout.read_until(b'\n', &mut self.line).await;
            let line = std::mem::take(&mut self.line);
            if line.len() >= MAX_MESSAGE_BYTES {
                log::line(format_args!(
                    "the MCP server wrote a line of over {} MiB",
                    line.len() >> 20
                ));
            } else if let Some(message) = parse(&line) {
                return Some(message);
            } else if !line.is_empty() {
                continue;
            }
            self.closed.cancel();
            return None;
        }
    }
}

/// The message on a line. Servers print banners and logs there too, which go to the module's log.
fn parse(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    // What a server prints without a line break ends up in front of its next message.
    let (noise, json) = line.split_at(line.iter().position(|&byte| byte == b'{').unwrap_or(0));
    let message = match serde_json::from_slice(json) {
        Ok(answer @ (ServerJsonRpcMessage::Response(_) | ServerJsonRpcMessage::Error(_))) => {
            Some(answer)
        }
        Ok(message) => noise.trim_ascii().is_empty().then_some(message),
        Err(_) => unreadable_answer(json),
    };
    let noise = if message.is_some() { noise } else { line }.trim_ascii();
    if !noise.is_empty() {
        log::line(format_args!("stdout: {}", String::from_utf8_lossy(noise)));
    }
    message
}

/// Fails the request that a malformed answer is for, which would otherwise wait for its timeout.
fn unreadable_answer(json: &[u8]) -> Option<ServerJsonRpcMessage> {
    #[derive(Deserialize)]
    struct Answer {
        #[serde(rename = "jsonrpc")]
        _version: IgnoredAny,
        id: RequestId,
        method: Option<IgnoredAny>,
    }
    let Answer { id, method: None, .. } = serde_json::from_slice(json).ok()? else { return None };
    let error = ErrorData::internal_error("the answer is not valid JSON-RPC", None);
    Some(ServerJsonRpcMessage::error(error, Some(id)))
}
