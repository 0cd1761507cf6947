//! `lf replay`

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use lf_base::{Secret, json};
use lf_call::recording::Recording;
use lf_conformance::replay::{RecordedModule, Replay, Script, Verdict};
use lf_supervisor::logs;
use lf_supervisor::signals::Signals;
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::net::UnixListener;

use super::exit::{Explained, FAILED, Usage};
use super::ui::{self, BAD, GOOD};
use crate::server::{Double, Listener};

/// Answer from a recording, and say whether what was asked conforms to it
///
/// Serves `POST /host/<family>/<method>` at MODULE_SOCKET, else on loopback at PORT, and prints
/// `listening …`. Requires MODULE_TOKEN as a bearer if that is set. SIGINT or SIGTERM ends it with
/// the verdict: status 0 if the replay conforms, and 1 if it diverged.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf up --record runs.jsonl
  PORT=4300 lf replay runs.jsonl --line 2")]
pub struct Args {
    /// A file that `lf up --record` wrote, or any host recording of version 2 or 3
    file: PathBuf,
    /// Play only the run on this line [default: every run]
    #[arg(long, value_name = "N")]
    line: Option<usize>,
    /// After twice this long without progress, a request that still waits is out of order
    #[arg(long, default_value = "2s", value_parser = lf_protocol::parse_duration, value_name = "DURATION")]
    quiet_spell: Duration,
    /// Answer protocol 2 as this module, as `replay:` in lf-external.yaml does
    #[arg(long = "as", value_name = "MODULE")]
    module: Option<String>,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (module, script) = script(&args).map_err(|error| Usage(format!("{error:#}")))?;
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let (socket, token) = (variable("MODULE_SOCKET").map(PathBuf::from), variable("MODULE_TOKEN"));
    let mut signals = Signals::new(&[SIGINT, SIGTERM])?;
    let (listener, address) = match &socket {
        Some(socket) => listen_on_socket(socket),
        None => listen_on_port(variable("PORT").as_deref().unwrap_or("0")),
    }?;
    ui::print(format_args!("listening {address}"))?;

    let replay = Replay::new(script, args.quiet_spell);
    let double = Double { replay, recorded_module: module, token: token.map(Secret::new) };
    let verdict = double.serve(listener, signals.next()).await;
    socket.map(std::fs::remove_file);
    if args.json { ui::print_json(&verdict) } else { print(&verdict) }?;
    if verdict.conforms { Ok(()) } else { Err(Explained(FAILED).into()) }
}

fn script(args: &Args) -> anyhow::Result<(Option<RecordedModule>, Script)> {
    let Args { file, line, module, .. } = args;
    let mut recordings = Recording::read_all(file)?;
    if let Some(line) = line {
        recordings.retain(|(start, _)| start == line);
        ensure!(!recordings.is_empty(), "no run starts on line {line} of {}", file.display());
    }
    match module {
        Some(name) => {
            RecordedModule::new(name, recordings).map(|(own, script)| (Some(own), script))
        }
        None => Ok((None, Script::new(recordings))),
    }
}

fn listen_on_socket(path: &Path) -> anyhow::Result<(Listener, String)> {
    let is_socket = path.symlink_metadata().is_ok_and(|metadata| metadata.file_type().is_socket());
    let is_refused = |error: std::io::Error| error.kind() == std::io::ErrorKind::ConnectionRefused;
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(is_refused) {
        std::fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)
        .with_context(|| format!("cannot listen on MODULE_SOCKET {}", path.display()))?;
    Ok((Listener::Unix(listener), format!("unix:{}", path.display())))
}

fn listen_on_port(port: &str) -> anyhow::Result<(Listener, String)> {
    let port: u16 = port.parse().map_err(|_| Usage("PORT is not a port number".into()))?;
    let listener = lf_http::Listeners::localhost(port)
        .with_context(|| format!("cannot listen on PORT {port}"))?;
    let port = listener.local_addr()?.port();
    Ok((Listener::Tcp(listener.into(), None), port.to_string()))
}

fn print(verdict: &Verdict) -> anyhow::Result<()> {
    let Some(divergence) = &verdict.divergence else {
        let served = ui::count(verdict.served, "request");
        return ui::print(format_args!("{GOOD}conforms{GOOD:#}: {served} served"));
    };
    ui::print(format_args!("{BAD}diverged{BAD:#}: {}", logs::plain(divergence)))?;
    let Some(request) = &verdict.unmatched else { return Ok(()) };
    ui::print(format_args!("unmatched: {}", json::compact(&json::raw(request))))
}
