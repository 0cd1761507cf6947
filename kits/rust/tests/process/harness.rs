use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Shorter than the kit's own timeouts, so that nothing passes by waiting one of them out.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(20);

pub fn example(name: &str) -> Command {
    let path = std::env::current_exe().unwrap().parent().unwrap().join("../examples").join(name);
    assert!(path.exists(), "{path:?} is missing: run `cargo test` without `--test`");
    let mut command = Command::new(path);
    command.env_clear().env("MODULE_TOKEN", "s3cret").env("LF_EXIT_WITH_PARENT", "1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub struct Process {
    pub child: Child,
    lines: Receiver<String>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || stdout.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { child, lines }
    }

    pub fn on_socket(name: &str, socket: &Path) -> Self {
        let process = Self::spawn(example(name).env("MODULE_SOCKET", socket).env("PORT", "0"));
        assert_eq!(process.line(), format!("listening unix:{}", socket.display()));
        process
    }

    pub fn line(&self) -> String {
        self.lines.recv_timeout(WAIT_TIMEOUT).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().try_into().unwrap()), signal).unwrap();
    }

    /// Waits for stdout to close first: `Child::wait` has no deadline, and closes stdin.
    pub fn exit(&mut self) -> ExitStatus {
        assert_eq!(self.lines.recv_timeout(WAIT_TIMEOUT), Err(RecvTimeoutError::Disconnected));
        self.child.wait().unwrap()
    }

    /// What a process that must refuse to start says.
    pub fn refusal(command: &mut Command) -> String {
        let mut process = Self::spawn(command);
        assert_eq!(process.exit().code(), Some(1));
        std::io::read_to_string(process.child.stderr.take().unwrap()).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Served {
    pub process: Process,
    pub socket: PathBuf,
    _folder: TempDir,
}

impl Served {
    pub fn start(name: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let socket = folder.path().join("module.sock");
        Self { process: Process::on_socket(name, &socket), socket, _folder: folder }
    }

    pub fn connect(&self) -> Connection<UnixStream> {
        let stream = UnixStream::connect(&self.socket).unwrap();
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        Connection::new(stream)
    }
}

pub struct Connection<S>(BufReader<S>);

impl<S: Read + Write> Connection<S> {
    pub fn new(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn write(&mut self, text: &str) -> &mut Self {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self
    }

    pub fn post(&mut self, body: &str) -> &mut Self {
        self.write(&format!(
            "POST / HTTP/1.1\r\nauthorization: Bearer s3cret\r\nx-listen-fire-team: blue\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    pub fn send(&mut self, method: &str, params: Value) -> &mut Self {
        let request = json!({
            "protocolVersion": "2", "method": method, "cacheScopeId": "c0ffee", "params": params,
        });
        self.post(&request.to_string())
    }

    pub fn response(&mut self) -> (u16, String) {
        let lines = (&mut self.0).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        (head[0].split(' ').nth(1).unwrap().parse().unwrap(), String::from_utf8(body).unwrap())
    }

    pub fn answer(&mut self) -> Value {
        let (status, body) = self.response();
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).answer()
    }

    pub fn wait_until_closed(&mut self) {
        assert_eq!(self.0.read(&mut [0]).unwrap(), 0);
    }
}
