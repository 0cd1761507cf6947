//! Reads a process's stdout and stderr into the logbook, and spots its `listening` line.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use lf_api::logs::{Level, Stream};
use lf_base::Mask;
use lf_protocol::Address;
use parking_lot::Mutex;
use tokio::net::unix::pipe;
use tokio::sync::SetOnce;

use crate::logs;
use crate::logs::LogBuffer;

/// Longer lines are cut.
const MAX_LINE: usize = 8 * 1024;
/// Read in one turn, after which calls get theirs.
const CHUNK: usize = 8 * 1024;
/// The most that a pipe can hold without privilege. More means that someone is still writing.
const MAX_PIPE: usize = 1024 * 1024;
/// What an error quotes of the last output.
const TAIL_LINES: usize = 10;
const TAIL_WIDTH: usize = 300;

pub struct Output {
    module: Arc<str>,
    log_buffer: Arc<LogBuffer>,
    pipes: [Pipe; 2],
    mask: Mutex<Mask>,
    tail: Mutex<VecDeque<String>>,
    listening: SetOnce<Address>,
}

struct Pipe {
    stream: Stream,
    receiver: pipe::Receiver,
    line: Mutex<Line>,
}

/// The line being read. A full one has been logged, and the rest of it is skipped.
#[derive(Default)]
struct Line {
    bytes: Vec<u8>,
    cut: bool,
}

impl Output {
    pub fn new(
        module: &str,
        log_buffer: Arc<LogBuffer>,
        mask: Mask,
        [stdout, stderr]: [OwnedFd; 2],
    ) -> io::Result<Self> {
        let pipe = |stream, fd| {
            io::Result::Ok(Pipe {
                stream,
                receiver: pipe::Receiver::from_owned_fd(fd)?,
                line: Mutex::default(),
            })
        };
        Ok(Self {
            module: module.into(),
            log_buffer,
            pipes: [pipe(Stream::Stdout, stdout)?, pipe(Stream::Stderr, stderr)?],
            mask: Mutex::new(mask),
            tail: Mutex::default(),
            listening: SetOnce::new(),
        })
    }

    pub fn set_mask(&self, mask: Mask) {
        *self.mask.lock() = mask;
    }

    pub async fn listening(&self) -> &Address {
        self.listening.wait().await
    }

    /// Keeps both pipes empty until they close.
    pub async fn pump(&self) {
        let pump = async |pipe: &Pipe| {
            while pipe.receiver.readable().await.is_ok() {
                match pipe.receiver.try_io(|| self.read(pipe)) {
                    Ok(1..) => tokio::task::yield_now().await,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    Ok(0) | Err(_) => break,
                }
            }
        };
        tokio::join!(pump(&self.pipes[0]), pump(&self.pipes[1]));
    }

    /// Logs what has been written so far. It does not wait for the pipes to close, as a
    /// descendant may hold them open for ever.
    pub fn flush(&self) {
        for pipe in &self.pipes {
            for _ in 0..MAX_PIPE / CHUNK {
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
        let mut chunk = [0; CHUNK];
        let mut line = pipe.line.lock();
        let count = nix::unistd::read(&pipe.receiver, &mut chunk)?;
        for piece in chunk[..count].split_inclusive(|&byte| byte == b'\n') {
            let text = piece.strip_suffix(b"\n");
            self.extend_line(pipe.stream, &mut line, text.unwrap_or(piece));
            if text.is_some() {
                self.end_line(pipe.stream, &mut line);
            }
        }
        Ok(count)
    }

    fn extend_line(&self, stream: Stream, line: &mut Line, text: &[u8]) {
        if line.cut {
            return;
        }
        line.bytes.extend_from_slice(text);
        if line.bytes.len() > MAX_LINE {
            let kept = String::from_utf8_lossy(&line.bytes[..MAX_LINE]);
            let masked = self.mask.lock().cut_text(&logs::printable(&kept));
            self.log(stream, masked + "… [cut]");
            *line = Line { bytes: Vec::new(), cut: true };
        }
    }

    fn end_line(&self, stream: Stream, line: &mut Line) {
        let Line { bytes, cut: false } = std::mem::take(line) else { return };
        let text = String::from_utf8_lossy(&bytes);
        let announced = (stream == Stream::Stdout).then(|| Address::from_listening_line(&text));
        if announced.flatten().is_none_or(|address| self.listening.set(address).is_err()) {
            let masked = self.mask.lock().text(&logs::printable(&text)).into_owned();
            self.log(stream, masked);
        }
    }

    fn log(&self, stream: Stream, message: String) {
        if !message.trim().is_empty() {
            let mut tail = self.tail.lock();
            if tail.len() == TAIL_LINES {
                tail.pop_front();
            }
            tail.push_back(message[..message.floor_char_boundary(TAIL_WIDTH)].to_owned());
        }
        self.log_buffer.write(Some(Arc::clone(&self.module)), stream, Level::Info, message);
    }
}
