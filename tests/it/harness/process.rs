//! A child process that cannot outlive its test.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{eventually, wait_for};

/// The process is killed on drop. If the test is failing by then, the end of its stderr is printed.
pub struct Process {
    child: Mutex<Child>,
    pid: Pid,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// The exit status and output of a finished process.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with(command, |command| command)
    }

    /// `redirect` may send a stream somewhere other than the file that records it.
    pub fn spawn_with(
        command: &mut Command,
        redirect: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = redirect(command).spawn().unwrap();
        let pid = Pid::from_raw(child.id().try_into().unwrap());
        Self { child: Mutex::new(child), pid, stdout, stderr }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn signal(&self, signal: Signal) {
        assert!(self.is_running(), "the process has already exited");
        kill(self.pid, signal).unwrap();
    }

    /// Writes `input` to the process's stdin, and closes stdin.
    pub fn feed(&self, input: &str) -> &Self {
        let mut stdin = self.child.lock().unwrap().stdin.take().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        self
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Waits for a whole line on stdout that starts with `prefix`, and gives the rest of it.
    #[track_caller]
    pub fn line_after(&self, prefix: &str) -> String {
        wait_for(&format!("`{prefix}` is printed"), || {
            let running = self.is_running();
            let stdout = self.stdout();
            let mut lines = stdout.split_inclusive('\n');
            let rest = lines.find_map(|line| line.strip_prefix(prefix)?.strip_suffix('\n'));
            assert!(running || rest.is_some(), "exited without printing `{prefix}`");
            rest.map(str::to_owned)
        })
    }

    /// Waits for `text` on stderr, and returns all of stderr.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        eventually(&format!("`{text}` is logged"), || self.stderr().contains(text));
        self.stderr()
    }

    pub fn is_running(&self) -> bool {
        self.child.lock().unwrap().try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(&self) -> Output {
        let status = wait_for("it exits", || self.child.lock().unwrap().try_wait().unwrap());
        Output { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
        if thread::panicking() {
            let stderr = self.stderr();
            eprintln!("stderr of process {}:", self.pid);
            for line in stderr.lines().skip(stderr.lines().count().saturating_sub(60)) {
                eprintln!("  | {line:.300}");
            }
        }
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let Self { status, stdout, stderr } = &self;
        assert_eq!(status.code(), Some(code), "{status}\nstdout: {stdout}\nstderr: {stderr}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

/// The test's own user, or `nobody` if that is root.
pub fn unprivileged() -> u32 {
    match Uid::effective() {
        own if own.is_root() => User::from_name("nobody").unwrap().unwrap().uid.as_raw(),
        own => own.as_raw(),
    }
}
