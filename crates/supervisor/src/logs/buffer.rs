//! The recent lines of every module's output, and of `lf`'s own log.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use lf_api::logs::{Level, LogLine, Stream};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::console::Console;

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
        Arc::new(Self { buffers: Mutex::default(), written: Notify::new(), console })
    }

    pub fn console(&self) -> &Console {
        &self.console
    }

    /// Adds one line, which must already be [`printable`](super::printable) and masked.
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
