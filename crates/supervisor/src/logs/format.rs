//! How a log line is written out.

use std::io::Write;

use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};
use lf_api::logs::{Level, LogLine, Stream};

/// The journal breaks a line at 48 KiB and would read a priority from the front of the rest.
/// This stays below that even when JSON's escapes double it.
const MAX_JOURNAL_MESSAGE_BYTES: usize = 20 * 1024;

/// The syslog priority that the journal reads from the front of a line.
pub fn journal_prefix(level: Level) -> &'static str {
    match level {
        Level::Debug => "<7>",
        Level::Info => "<6>",
        Level::Warn => "<4>",
        Level::Error => "<3>",
    }
}

/// The layout of written lines. `width` is that of the column of module names.
#[derive(Clone, Copy, Debug)]
pub enum Format {
    Colour {
        width: usize,
    },
    Plain {
        width: usize,
    },
    Json,
    /// For systemd's journal, which takes a priority from the front of a line and adds the time.
    Journal {
        json: bool,
    },
}

impl Format {
    /// Appends `line` and a line break.
    pub fn render(self, line: &LogLine, out: &mut Vec<u8>) {
        let name = line.module.as_deref().unwrap_or("lf");
        let bar = if line.stream == Stream::Lf { '*' } else { '|' };
        let (label, style) = match line.level {
            Level::Debug | Level::Info => ("", Style::new()),
            Level::Warn => ("warning: ", AnsiColor::Yellow.on_default().bold()),
            Level::Error => ("error: ", AnsiColor::Red.on_default().bold()),
        };
        let message = &line.message;
        let json = |out: &mut Vec<u8>, message| {
            Ok(serde_json::to_writer(out, &LogLine { message, ..line.clone() })?)
        };
        // Writing to a vector cannot fail.
        let _ = match self {
            Self::Colour { width } => {
                let time = line.time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%T");
                let (dim, own, reset) = (Style::new().dimmed(), colour_of(line), anstyle::Reset);
                let prefix = format_args!("{dim}{time}{reset} {own}{name:width$} {bar}{reset}");
                write!(out, "{prefix} {style}{label}{style:#}{message}{reset}")
            }
            Self::Plain { width } => {
                write!(out, "{:.3} {name:width$} {bar} {label}{}", line.time, strip_str(message))
            }
            Self::Json => json(out, strip_str(message).to_string()),
            Self::Journal { json: as_json } => {
                let mut message = strip_str(message).to_string();
                message.truncate(message.floor_char_boundary(MAX_JOURNAL_MESSAGE_BYTES));
                let _ = write!(out, "{}", journal_prefix(line.level));
                if as_json { json(out, message) } else { write!(out, "{name} {bar} {message}") }
            }
        };
        out.push(b'\n');
    }
}

/// A module's colour follows from its name, so that it is the same in every terminal and run.
fn colour_of(line: &LogLine) -> Style {
    use AnsiColor::*;
    const PALETTE: [AnsiColor; 7] =
        [Cyan, Green, Magenta, Blue, BrightCyan, BrightGreen, BrightMagenta];
    line.module.as_ref().map_or(Style::new().bold(), |name| {
        let hash =
            name.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31) ^ usize::from(byte));
        PALETTE[hash % PALETTE.len()].on_default()
    })
}
