//! Where the log of `lf up` goes, and in what format.

use std::io;
use std::sync::Arc;

use lf_api::logs::Level;
use lf_config::Project;
use lf_supervisor::logs;
use lf_supervisor::logs::{Console, Format, LogBuffer};

use super::detach;
use crate::cli::{exit, ui};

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
pub fn open(project: &Project, args: &LogArgs, sink: Sink) -> anyhow::Result<Arc<LogBuffer>> {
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

/// Prints the error that ends the host so that the journal marks every line as an error.
pub fn explain_to_journal(error: &anyhow::Error) -> anyhow::Error {
    for line in logs::plain(&format!("{error:#}")).lines() {
        ui::say(format_args!("{}{line}", logs::journal_prefix(Level::Error)));
    }
    exit::Explained(exit::status(error)).into()
}
