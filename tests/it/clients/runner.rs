//! A client's runner: a process that takes operations on stdin, and prints their answers.

use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use crate::harness::{Process, WAIT_TIMEOUT};

pub struct Runner {
    pub process: Process,
    stdin: PipeWriter,
    lines: Receiver<String>,
    /// What the runner has printed, and no step has yet asked for.
    unread: Vec<Value>,
    last_id: u64,
}

impl Runner {
    pub fn spawn(mut command: Command) -> Self {
        let ((input, stdin), (stdout, output)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let process = Process::spawn_with(&mut command, |child| child.stdin(input).stdout(output));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|l| sender.send(l))
        });
        Self { process, stdin, lines, unread: Vec::new(), last_id: 0 }
    }

    /// Starts an operation, and returns its id.
    pub fn send(&mut self, operation: &str, with: &Value) -> u64 {
        self.last_id += 1;
        let line = format!("{}\n", json!({"id": self.last_id, "do": operation, "with": with}));
        self.stdin.write_all(line.as_bytes()).unwrap();
        self.last_id
    }

    pub fn answer(&mut self, id: u64) -> Value {
        self.first(|line| line["id"] == id)
    }

    /// Waits until the consumer's handler has been given another receipt.
    pub fn handling(&mut self) -> Value {
        self.first(|line| line.get("handling").is_some())["handling"].take()
    }

    fn first(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(index);
            }
            let line = self.lines.recv_timeout(WAIT_TIMEOUT);
            let line = line.unwrap_or_else(|error| panic!("{error}, after {:?}", self.unread));
            self.unread.push(serde_json::from_str(&line).expect(&line));
        }
    }
}
