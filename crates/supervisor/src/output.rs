//! Reads a process's stdout and stderr into the log buffer.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use lf_api::logs::{Level, Stream};
use lf_base::Mask;
use parking_lot::Mutex;
use tokio::net::unix::pipe;

use crate::logs::{self, LogBuffer};

/// Longer lines are cut.
const MAX_LINE_BYTES: usize = 8 * 1024;
/// The reader yields after this much, so that a flood of output does not starve calls.
const CHUNK_BYTES: usize = 8 * 1024;
/// The most that a pipe can hold without privilege. More means that someone is still writing.
const MAX_PIPE_BYTES: usize = 1024 * 1024;
/// What an error quotes of the last output.
const MAX_TAIL_LINES: usize = 10;
const MAX_TAIL_LINE_BYTES: usize = 300;

/// Where a process's output goes.
pub struct OutputSink {
    /// The name that the lines are logged under.
    pub name: Arc<str>,
    pub log_buffer: Arc<LogBuffer>,
    pub mask: Mask,
    /// Sees each whole line first, unmasked. If it returns true, the line is not logged.
    pub intercept: Box<Intercept>,
}

pub(crate) type Intercept = dyn Fn(Stream, &str) -> bool + Send + Sync;

pub struct Output {
    sink: Mutex<OutputSink>,
    pipes: [Pipe; 2],
    tail: Mutex<VecDeque<String>>,
}

struct Pipe {
    stream: Stream,
    receiver: pipe::Receiver,
    line: Mutex<Line>,
}

/// The line being read. Once it is `cut`, its start has been logged and the rest is skipped.
#[derive(Default)]
struct Line {
    bytes: Vec<u8>,
    cut: bool,
}

impl Output {
    pub(crate) fn new(sink: OutputSink, stdout: OwnedFd, stderr: OwnedFd) -> io::Result<Self> {
        let pipe = |stream, fd| {
            let receiver = pipe::Receiver::from_owned_fd(fd)?;
            io::Result::Ok(Pipe { stream, receiver, line: Mutex::default() })
        };
        let pipes = [pipe(Stream::Stdout, stdout)?, pipe(Stream::Stderr, stderr)?];
        Ok(Self { sink: Mutex::new(sink), pipes, tail: Mutex::default() })
    }

    pub fn set_mask(&self, mask: Mask) {
        self.sink.lock().mask = mask;
    }

    pub(crate) async fn read_until_closed(self: Arc<Self>) {
        let drain = async |pipe: &Pipe| {
            while pipe.receiver.readable().await.is_ok() {
                match pipe.receiver.try_io(|| self.read(pipe)) {
                    Ok(1..) => tokio::task::yield_now().await,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    Ok(0) | Err(_) => break,
                }
            }
        };
        tokio::join!(drain(&self.pipes[0]), drain(&self.pipes[1]));
    }

    /// Logs what has been written so far. It does not wait for the pipes to close, as a
    /// descendant may hold them open for ever.
    pub(crate) fn flush(&self) {
        for pipe in &self.pipes {
            for _ in 0..MAX_PIPE_BYTES / CHUNK_BYTES {
                let Ok(1..) = self.read(pipe) else { break };
            }
            let mut line = pipe.line.lock();
            if !line.bytes.is_empty() {
                self.end_line(pipe.stream, &mut line);
            }
        }
    }

    /// The last lines, to follow an error's first sentence. Empty if there were none.
    pub fn last_output(&self) -> String {
        self.flush();
        let lines: String = self.tail.lock().iter().map(|line| format!("\n  {line}")).collect();
        if lines.is_empty() { lines } else { format!("; its last output:{}", logs::plain(&lines)) }
    }

    fn read(&self, pipe: &Pipe) -> io::Result<usize> {
        let mut chunk = [0; CHUNK_BYTES];
        let mut line = pipe.line.lock();
        let count = nix::unistd::read(&pipe.receiver, &mut chunk)?;
        for piece in chunk[..count].split_inclusive(|&byte| byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            if !line.cut {
                line.bytes.extend_from_slice(text.unwrap_or(piece));
            }
            if line.bytes.len() > MAX_LINE_BYTES {
                let kept = String::from_utf8_lossy(&line.bytes[..MAX_LINE_BYTES]);
                let (kept, sink) = (logs::printable(&kept), self.sink.lock());
                self.log(&sink, pipe.stream, sink.mask.cut_text(&kept) + "… [cut]");
                *line = Line { bytes: Vec::new(), cut: true };
            }
            if text.is_some() {
                self.end_line(pipe.stream, &mut line);
            }
        }
        Ok(count)
    }

    fn end_line(&self, stream: Stream, line: &mut Line) {
        let Line { bytes, cut: false } = std::mem::take(line) else { return };
        let (text, sink) = (String::from_utf8_lossy(&bytes), self.sink.lock());
        if !(sink.intercept)(stream, &text) {
            self.log(&sink, stream, sink.mask.text(&logs::printable(&text)).into_owned());
        }
    }

    fn log(&self, sink: &OutputSink, stream: Stream, message: String) {
        if !message.trim().is_empty() {
            let mut tail = self.tail.lock();
            if tail.len() == MAX_TAIL_LINES {
                tail.pop_front();
            }
            tail.push_back(message[..message.floor_char_boundary(MAX_TAIL_LINE_BYTES)].to_owned());
        }
        sink.log_buffer.write(Some(Arc::clone(&sink.name)), stream, Level::Info, message);
    }
}
