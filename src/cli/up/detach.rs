//! `lf up --detach`, which runs the host as a background child process.
//!
//! The child keeps the parent's stderr until it has started, so an early error needs no relaying.
//! The child's stdout is a pipe, and its closing tells the parent to report and exit.

use std::fs::{DirBuilder, OpenOptions};
use std::io::Read;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use lf_client::Client;
use lf_discovery::{Location, state};
use lf_supervisor::logs::RotatingFile;
use nix::unistd::{dup2_stderr, dup2_stdout, setsid};

use crate::cli::exit::{Explained, FAILED, Usage};
use crate::cli::project::ProjectArg;
use crate::cli::{status, ui};
use crate::host::upgrade::Launch;

const MAX_LOG_BYTES: u64 = 10 * 1024 * 1024;

/// Runs in the parent: starts the child, and reports how its start went.
pub async fn start(arg: &ProjectArg, location: &Location) -> anyhow::Result<()> {
    let is_activated = sd_notify::listen_fds().is_ok_and(|passed| passed.len() > 0);
    ensure!(!is_activated, Usage("socket activation needs lf in the foreground; drop -d".into()));
    let mut command = Command::new(Launch::find_binary()?);
    command.args(std::env::args_os().skip(1)).arg("--detached");
    // SAFETY: between fork and exec this makes one async-signal-safe system call.
    #[expect(unsafe_code)]
    unsafe {
        command.pre_exec(|| Ok(setsid().map(drop)?))
    };
    let mut host =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().context("cannot start lf")?;
    let mut listening = Vec::new();
    host.stdout.take().context("the child has no pipe")?.read_to_end(&mut listening)?;
    if listening.is_empty() {
        return match host.wait()?.code().and_then(|code| u8::try_from(code).ok()) {
            Some(status @ 1..) => Err(Explained(status).into()),
            _ => bail!("lf was stopped before it had started"),
        };
    }

    ui::print_bytes(&listening)?;
    let status = Client::at(location)?.status().await?;
    ui::say(status::summary(&status, arg));
    let modules = status.modules.iter().map(|module| &module.error);
    let processes = status.processes.iter().map(|process| &process.error);
    // One customer's broken listen is no reason to call the start a failure.
    let declared = status.listens.iter().filter(|listen| !listen.created);
    let mut errors = modules.chain(processes).chain(declared.map(|listen| &listen.error));
    if errors.any(Option::is_some) { Err(Explained(FAILED).into()) } else { Ok(()) }
}

/// Opens the file that the child logs to.
pub fn log_file(location: &Location) -> anyhow::Result<RotatingFile> {
    state::prepare(location)?;
    let folder = location.state_dir.join("logs");
    let path = folder.join("lf.log");
    (DirBuilder::new().recursive(true).mode(0o700).create(folder))
        .and_then(|()| RotatingFile::open(&path, MAX_LOG_BYTES))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Runs in the child: closes the terminal and the pipe, which ends the parent's wait.
pub fn close_output() -> std::io::Result<()> {
    let null = OpenOptions::new().write(true).open("/dev/null")?;
    dup2_stderr(&null)?;
    Ok(dup2_stdout(&null)?)
}
