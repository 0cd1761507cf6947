//! The recent lines of every module's output, and of `lf`'s own log.

use std::collections::{HashMap, VecDeque};
use std::fmt::{Debug, Write};
use std::sync::Arc;

use anyhow::Context as _;
use lf_api::logs::{Level, LogLine, Stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::field::{Field, Visit};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::console::Console;
use super::printable::printable;

/// What is kept for each module, so that a noisy module cannot push out the others.
const MAX_LINES: usize = 1000;
const MAX_BYTES: usize = 256 * 1024;

pub struct LogBuffer {
    buffers: Mutex<Buffers>,
    written: Notify,
    console: Console,
}

#[derive(Default)]
struct Buffers {
    last_seq: u64,
    closed: bool,
    rings: HashMap<Option<Arc<str>>, Ring>,
}

#[derive(Default)]
struct Ring {
    lines: VecDeque<LogLine>,
    bytes: usize,
}

impl LogBuffer {
    pub fn new(console: Console) -> Arc<Self> {
        // Numbers start at the time, so that a follower's cursor still works after a restart.
        let last_seq = jiff::Timestamp::now().as_microsecond().unsigned_abs();
        let buffers = Buffers { last_seq, ..Buffers::default() }.into();
        Arc::new(Self { buffers, written: Notify::new(), console })
    }

    pub fn console(&self) -> &Console {
        &self.console
    }

    /// Adds one line, which must already be [`printable`] and masked.
    pub fn write(&self, module: Option<Arc<str>>, stream: Stream, level: Level, message: String) {
        let mut buffers = self.buffers.lock();
        buffers.last_seq += 1;
        let time = jiff::Timestamp::now();
        let line = LogLine { seq: buffers.last_seq, time, level, module, stream, message };
        self.console.write(&line);
        buffers.rings.entry(line.module.clone()).or_default().push(line);
        self.written.notify_waiters();
    }

    /// The last `limit` lines numbered above `after`, oldest first.
    pub fn read(&self, module: Option<&str>, after: u64, limit: usize) -> Vec<LogLine> {
        let buffers = self.buffers.lock();
        let mut lines: Vec<_> = (buffers.rings.iter())
            .filter(|(name, _)| module.is_none() || name.as_deref() == module)
            .flat_map(|(_, ring)| {
                ring.lines.iter().rev().take_while(|line| line.seq > after).take(limit)
            })
            .collect();
        lines.sort_unstable_by_key(|line| line.seq);
        lines.drain(lines.len().saturating_sub(limit)..).cloned().collect()
    }

    /// Returns once [`read`](Self::read) would find a line, or the buffer is closed.
    pub async fn wait(&self, module: Option<&str>, after: u64) {
        loop {
            let written = self.written.notified();
            if self.buffers.lock().closed || !self.read(module, after, 1).is_empty() {
                return;
            }
            written.await;
        }
    }

    pub fn forget(&self, module: &str) {
        self.buffers.lock().rings.remove(&Some(module.into()));
    }

    /// Ends every wait, now and later.
    pub fn close(&self) {
        self.buffers.lock().closed = true;
        self.written.notify_waiters();
    }

    pub fn last_seq(&self) -> u64 {
        self.buffers.lock().last_seq
    }
}

impl Ring {
    fn push(&mut self, line: LogLine) {
        self.bytes += line.message.len();
        self.lines.push_back(line);
        while self.lines.len() > MAX_LINES || self.bytes > MAX_BYTES {
            self.bytes -= self.lines.pop_front().map_or(self.bytes, |line| line.message.len());
        }
    }
}

/// Sends the `tracing` events that `filter` (such as `info` or `lf_call=debug`) selects to
/// `log_buffer`. An event with a `module` field is logged under that module.
pub fn capture_tracing(log_buffer: Arc<LogBuffer>, filter: &str) -> anyhow::Result<()> {
    let filter: Targets = filter.parse().context("the log level is not one such as `info`")?;
    // The pool warns of each connection that it replaces, which is only noise after an outage.
    let filter = filter.with_target("deadpool", tracing::Level::ERROR);
    // The MCP library logs each request as a service that starts and ends, with what its peer sent.
    let filter = filter.with_target("rmcp", tracing::level_filters::LevelFilter::OFF);
    let subscriber = tracing_subscriber::registry().with(Capture(log_buffer)).with(filter);
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

struct Capture(Arc<LogBuffer>);

impl<S: tracing::Subscriber> Layer<S> for Capture {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => Level::Error,
            tracing::Level::WARN => Level::Warn,
            tracing::Level::INFO => Level::Info,
            _ => Level::Debug,
        };
        let mut fields = Fields::default();
        event.record(&mut fields);
        for line in fields.message.lines() {
            self.0.write(fields.module.clone(), Stream::Lf, level, printable(line).into_owned());
        }
    }
}

#[derive(Default)]
struct Fields {
    module: Option<Arc<str>>,
    message: String,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "module" => self.module = Some(value.into()),
            _ => self.record_debug(field, &value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.message, " {name}={value:?}"),
        };
    }
}
