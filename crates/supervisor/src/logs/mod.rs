//! What `lf` and its modules have said: kept in bounded buffers and written to the console.
//!
//! Writing a line never blocks, whatever the console does.

mod console;
mod layer;
mod line;
mod printable;
mod rotating;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

pub use console::Console;
pub use layer::capture_tracing;
use lf_api::logs::{Level, LogLine, Stream};
pub use line::{Format, journal_prefix};
use parking_lot::Mutex;
pub use printable::{plain, printable};
pub use rotating::RotatingFile;
use tokio::sync::Notify;

/// What is kept for each module, so that a talkative one cannot push out the others.
const KEPT_LINES: usize = 1000;
const KEPT_BYTES: usize = 256 * 1024;

/// The recent past of every module's output, and of `lf`'s own log.
pub struct LogBuffer {
    book: Mutex<Book>,
    written: Notify,
    console: Console,
}

#[derive(Default)]
struct Book {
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
        Arc::new(Self { book: Mutex::default(), written: Notify::new(), console })
    }

    pub fn console(&self) -> &Console {
        &self.console
    }

    /// Adds one line, which must already be [`printable`] and masked.
    pub fn write(&self, module: Option<Arc<str>>, stream: Stream, level: Level, message: String) {
        let mut book = self.book.lock();
        book.last_seq += 1;
        let time = jiff::Timestamp::now();
        let line = LogLine { seq: book.last_seq, time, level, module, stream, message };
        self.console.write(&line);
        book.rings.entry(line.module.clone()).or_default().push(line);
        self.written.notify_waiters();
    }

    /// The last `limit` lines numbered above `after`, oldest first.
    pub fn read(&self, module: Option<&str>, after: u64, limit: usize) -> Vec<LogLine> {
        let book = self.book.lock();
        let mut lines: Vec<_> = (book.rings.iter())
            .filter(|(name, _)| module.is_none() || name.as_deref() == module)
            .flat_map(|(_, ring)| ring.lines.iter().rev().take_while(|l| l.seq > after).take(limit))
            .collect();
        lines.sort_unstable_by_key(|line| line.seq);
        lines.drain(lines.len().saturating_sub(limit)..).cloned().collect()
    }

    /// Returns once [`read`](Self::read) would find a line, or the book is closed.
    pub async fn wait(&self, module: Option<&str>, after: u64) {
        loop {
            let written = self.written.notified();
            if self.book.lock().closed || !self.read(module, after, 1).is_empty() {
                return;
            }
            written.await;
        }
    }

    pub fn forget(&self, module: &str) {
        self.book.lock().rings.remove(&Some(module.into()));
    }

    /// Ends every wait, now and later.
    pub fn close(&self) {
        self.book.lock().closed = true;
        self.written.notify_waiters();
    }

    pub fn last_seq(&self) -> u64 {
        self.book.lock().last_seq
    }
}

impl Ring {
    fn push(&mut self, line: LogLine) {
        self.bytes += line.message.len();
        self.lines.push_back(line);
        while self.lines.len() > KEPT_LINES || self.bytes > KEPT_BYTES {
            self.bytes -= self.lines.pop_front().map_or(self.bytes, |line| line.message.len());
        }
    }
}
