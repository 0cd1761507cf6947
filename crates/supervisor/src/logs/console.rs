//! Writes the log out, on a thread of its own, since a full pipe blocks the writer.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use lf_api::logs::{Level, LogLine, Stream};
use parking_lot::{Condvar, Mutex};

use super::format::Format;

/// Text that may wait for a slow reader before lines are dropped.
const MAX_WAITING_BYTES: usize = 4 * 1024 * 1024;
/// A buffer that a burst has grown is cut back to this.
const IDLE_CAPACITY: usize = 16 * 1024;
/// How long an exit waits for a stalled reader.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// A bounded queue in front of a terminal, pipe or file.
pub struct Console {
    shared: Option<Arc<Shared>>,
}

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
        Ok(Self { shared: Some(shared) })
    }

    /// A console that shows nothing.
    pub fn silent() -> Self {
        Self { shared: None }
    }

    pub(super) fn write(&self, line: &LogLine) {
        let Some(shared) = &self.shared else { return };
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
        let Some(shared) = &self.shared else { return };
        let text = match shared.format {
            Format::Colour { .. } => text.to_owned(),
            Format::Plain { .. } => anstream::adapter::strip_str(text).to_string(),
            Format::Json | Format::Journal { .. } => return,
        };
        shared.queue.lock().waiting.extend_from_slice(text.as_bytes());
        shared.filled.notify_one();
    }

    /// Lines lost so far to a reader that was stalled or gone.
    pub fn dropped(&self) -> u64 {
        self.shared.as_ref().map_or(0, |shared| shared.queue.lock().dropped)
    }

    /// Blocks until all is written, or for [`FLUSH_TIMEOUT`].
    pub fn flush(&self) {
        let Some(shared) = &self.shared else { return };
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
