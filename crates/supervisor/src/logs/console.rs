//! Formats the log and writes it out, on a thread of its own, since a full pipe blocks the writer.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};
use lf_api::logs::{Level, LogLine, Stream};
use parking_lot::{Condvar, Mutex};

/// Text that may wait for a slow reader before lines are dropped.
const MAX_WAITING_BYTES: usize = 4 * 1024 * 1024;
/// A buffer that a burst has grown is cut back to this.
const IDLE_CAPACITY: usize = 16 * 1024;
/// How long an exit waits for a stalled reader.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
/// The journal breaks a line at 48 KiB and would read a priority from the front of the rest.
/// This stays below that even when JSON's escapes double it.
const MAX_JOURNAL_MESSAGE_BYTES: usize = 20 * 1024;

/// A bounded queue in front of a terminal, pipe or file.
pub struct Console(Option<Arc<Shared>>);

struct Shared {
    format: Format,
    queue: Mutex<Queue>,
    filled: Condvar,
    emptied: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<u8>,
    busy: bool,
    dropped: u64,
    dropped_and_reported: u64,
}

impl Console {
    pub fn new(out: impl Write + Send + 'static, format: Format) -> io::Result<Self> {
        let (filled, emptied) = (Condvar::new(), Condvar::new());
        let shared = Arc::new(Shared { format, queue: Mutex::default(), filled, emptied });
        let writer = Arc::clone(&shared);
        std::thread::Builder::new().name("lf-console".into()).spawn(move || writer.run(out))?;
        Ok(Self(Some(shared)))
    }

    /// A console that shows nothing.
    pub fn silent() -> Self {
        Self(None)
    }

    pub(super) fn write(&self, line: &LogLine) {
        let Some(shared) = &self.0 else { return };
        let mut queue = shared.queue.lock();
        if queue.waiting.len() < MAX_WAITING_BYTES {
            shared.format.render(line, &mut queue.waiting);
            shared.filled.notify_one();
        } else {
            queue.dropped += 1;
        }
    }

    /// Shows text that is meant for a person and is not logged. It keeps its place among the lines.
    pub fn say(&self, text: &str) {
        let Some(shared) = &self.0 else { return };
        let text = match shared.format {
            Format::Colour { .. } => text.to_owned(),
            Format::Plain { .. } => strip_str(text).to_string(),
            Format::Json | Format::Journal { .. } => return,
        };
        shared.queue.lock().waiting.extend_from_slice(text.as_bytes());
        shared.filled.notify_one();
    }

    /// Lines lost so far to a reader that was stalled or gone.
    pub fn dropped(&self) -> u64 {
        self.0.as_ref().map_or(0, |shared| shared.queue.lock().dropped)
    }

    /// Blocks until all is written, or for [`FLUSH_TIMEOUT`].
    pub fn flush(&self) {
        let Some(shared) = &self.0 else { return };
        let unfinished = |queue: &mut Queue| queue.busy || !queue.waiting.is_empty();
        shared.emptied.wait_while_for(&mut shared.queue.lock(), unfinished, FLUSH_TIMEOUT);
    }
}

impl Shared {
    fn run(&self, mut out: impl Write) {
        let mut batch = Vec::new();
        loop {
            let mut queue = self.queue.lock();
            self.filled.wait_while(&mut queue, |queue| queue.waiting.is_empty());
            std::mem::swap(&mut queue.waiting, &mut batch);
            queue.busy = true;
            drop(queue);

            let written = out.write_all(&batch);

            let mut queue = self.queue.lock();
            match written {
                Ok(()) => self.report_drops(&mut queue),
                Err(_) => queue.dropped += batch.iter().filter(|&&b| b == b'\n').count() as u64,
            }
            queue.busy = false;
            self.emptied.notify_all();
            batch.clear();
            batch.shrink_to(IDLE_CAPACITY);
        }
    }

    fn report_drops(&self, queue: &mut Queue) {
        let count = queue.dropped - queue.dropped_and_reported;
        if count == 0 {
            return;
        }
        queue.dropped_and_reported = queue.dropped;
        let line = LogLine {
            seq: 0,
            time: jiff::Timestamp::now(),
            level: Level::Warn,
            module: None,
            stream: Stream::Lf,
            message: format!("dropped {count} log lines: this output was not read fast enough"),
        };
        self.format.render(&line, &mut queue.waiting);
    }
}

/// The syslog priority that the journal reads from the front of a line.
pub fn journal_prefix(level: Level) -> &'static str {
    match level {
        Level::Debug => "<7>",
        Level::Info => "<6>",
        Level::Warn => "<4>",
        Level::Error => "<3>",
    }
}

/// The layout of written lines. `width` is that of the column of module names. systemd's journal
/// takes a priority from the front of a line, and adds the time.
#[derive(Clone, Copy, Debug)]
pub enum Format {
    Colour { width: usize },
    Plain { width: usize },
    Json,
    Journal { json: bool },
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
    use AnsiColor::{Blue, BrightCyan, BrightGreen, BrightMagenta, Cyan, Green, Magenta};
    let Some(name) = &line.module else { return Style::new().bold() };
    let palette = [Cyan, Green, Magenta, Blue, BrightCyan, BrightGreen, BrightMagenta];
    let hash = name.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31) ^ usize::from(byte));
    palette[hash % palette.len()].on_default()
}
