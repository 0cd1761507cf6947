//! What `lf up` prints, and where its log goes.

use std::io;
use std::sync::Arc;

use lf_api::logs::Level;
use lf_api::status::{State, Status};
use lf_config::Project;
use lf_protocol::Kind;
use lf_supervisor::logs;
use lf_supervisor::logs::{Console, Format, LogBuffer};

use crate::cli::ui::{DIM, GOOD, TYPE, WARN};
use crate::cli::{ProjectArg, detach, exit, status, ui};
use crate::host::Host;

#[derive(clap::Args)]
pub struct LogArgs {
    /// How to write the log
    #[arg(long, value_enum, default_value = "text", env = "LF_LOG_FORMAT", value_name = "FORMAT")]
    log_format: LogFormat,
    /// How much of lf's own log to write: error, warn, info or debug
    #[arg(long, default_value = "info", env = "LF_LOG", value_name = "LEVEL")]
    log_level: String,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sink {
    Stderr,
    /// Stderr, where that is systemd's journal.
    Journal,
    /// The state folder's log file.
    File,
}

/// Starts the log, with `lf`'s own events in it.
pub fn open_log(project: &Project, args: &LogArgs, sink: Sink) -> anyhow::Result<Arc<LogBuffer>> {
    let width = project.modules.iter().map(|module| module.name.len()).max().unwrap_or(0).max(2);
    let format = match (sink, args.log_format) {
        (Sink::Journal, format) => Format::Journal { json: format == LogFormat::Json },
        (_, LogFormat::Json) => Format::Json,
        (Sink::Stderr, _) if ui::shows_colour(&io::stderr()) => Format::Colour { width },
        _ => Format::Plain { width },
    };
    let log_buffer = LogBuffer::new(match sink {
        Sink::File => Console::new(detach::log_file(&project.location)?, format)?,
        Sink::Stderr | Sink::Journal => Console::new(io::stderr(), format)?,
    });
    logs::capture_tracing(Arc::clone(&log_buffer), &args.log_level)
        .map_err(|error| exit::Usage(format!("{error:#}")))?;
    Ok(log_buffer)
}

/// Prints the error that ends the host so that the journal files every line of it as one.
pub fn explain_to_journal(error: &anyhow::Error) -> anyhow::Error {
    for line in logs::plain(&format!("{error:#}")).lines() {
        ui::say(format_args!("{}{line}", lf_supervisor::logs::journal_prefix(Level::Error)));
    }
    exit::Explained(exit::status(error)).into()
}

pub fn announce(host: &Host, port: u16, arg: &ProjectArg, detached: bool) {
    let status = host.status();
    let lines = format!("listening unix:{}\nlistening {port}\n", status.socket.display());
    let log_buffer = Arc::clone(&host.log_buffer);
    let summary = summary(&status, arg);
    // On a thread, because stdout may be a pipe that no one reads.
    tokio::task::spawn_blocking(move || {
        log_buffer.console().flush();
        let _ = ui::print_bytes(lines.as_bytes());
        if detached { detach::let_go() } else { log_buffer.console().say(&(summary + "\n")) }
    });
}

/// What has started, and a command to try.
pub fn summary(status: &Status, arg: &ProjectArg) -> String {
    let lf = arg.invocation();
    let ready: Vec<_> = status
        .modules
        .iter()
        .filter(|module| matches!(module.state, State::Ready | State::Idle))
        .collect();
    let failed: Vec<_> = status.modules.iter().filter(|module| module.error.is_some()).collect();
    let mut text =
        format!("\n{GOOD}Running{GOOD:#} {} at {}", ui::count(ready.len(), "module"), status.url);
    if !failed.is_empty() {
        text += &format!("; {WARN}{} failed to start{WARN:#}", failed.len());
        text.extend(failed.iter().map(|module| format!("\n\n{}", status::problem(module))));
        text += "\n";
    }
    for problem in status.listens.iter().filter_map(|listen| listen.error.as_ref()) {
        text += &format!("\n{WARN}A listen is not working{WARN:#}: {}", logs::plain(problem));
    }
    let adapter = ready.iter().find(|module| module.kind == Kind::Adapter);
    let suggestion = match (adapter, ready.first(), failed.first()) {
        (Some(module), _, _) => format!("{lf} call {} listEntryPoints", module.name),
        (None, Some(module), _) => format!("{lf} call {} manifest", module.name),
        (None, None, Some(module)) => format!("{lf} logs {}", module.name),
        (None, None, None) => format!("{lf} status"),
    };
    text + &format!("\n{DIM}Try{DIM:#} {TYPE}{suggestion}{TYPE:#}")
}
