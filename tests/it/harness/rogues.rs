//! Controls and observes a test's rogues, through the folder that they share (see `tests/rogue`).

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use nix::unistd::Pid;
use serde::Deserialize;
use serde_json::Value;

use super::{eventually, example, procfs};

static ROGUE: LazyLock<PathBuf> = LazyLock::new(|| example("rogue", &["tests/rogue"]));

pub struct Rogues(pub(super) PathBuf);

#[derive(Deserialize)]
struct Entry {
    module: String,
    pid: i32,
    event: String,
    detail: Value,
}

impl Rogues {
    /// The command line of a rogue that performs `steps`.
    pub fn rogue(&self, steps: &[&str]) -> Vec<String> {
        let program = [ROGUE.to_str().unwrap(), self.0.to_str().unwrap()];
        program.iter().chain(steps).map(ToString::to_string).collect()
    }

    pub fn open(&self, gate: &str) {
        fs::write(self.0.join(gate), "").unwrap();
    }

    pub fn is_open(&self, gate: &str) -> bool {
        self.0.join(gate).exists()
    }

    pub fn close(&self, gate: &str) {
        fs::remove_file(self.0.join(gate)).unwrap();
    }

    /// Sets the whole answer that `module` gives to `method` from now on.
    pub fn script(&self, module: &str, method: &str, answer: impl ToString) {
        let draft = self.0.join("draft");
        fs::write(&draft, answer.to_string()).unwrap();
        fs::rename(draft, self.0.join(format!("{module}.{method}"))).unwrap();
    }

    /// The params, as sent, of each call of `method` that got a scripted answer.
    pub fn asked(&self, module: &str, method: &str) -> Vec<String> {
        let calls = self.select(module, "asked").filter(|entry| entry.detail["method"] == method);
        calls.map(|entry| entry.detail["params"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until a rogue has reached `gate`.
    #[track_caller]
    pub fn wait_until_reached(&self, gate: &str) {
        eventually(&format!("a rogue waits at `{gate}`"), || {
            self.entries().iter().any(|entry| entry.event == "wait" && entry.detail == gate)
        });
    }

    /// Every process that has started as `module`, oldest first.
    pub fn started(&self, module: &str) -> Vec<Pid> {
        self.select(module, "start").map(|entry| Pid::from_raw(entry.pid)).collect()
    }

    pub fn alive(&self, module: &str) -> Vec<Pid> {
        self.started(module).into_iter().filter(|&pid| procfs::is_alive(pid)).collect()
    }

    /// How many calls of `method` have reached `module`.
    pub fn calls(&self, module: &str, method: &str) -> usize {
        self.select(module, "call").filter(|entry| entry.detail == method).count()
    }

    /// The detail of each `event` of `module`, oldest first.
    pub fn details(&self, module: &str, event: &str) -> Vec<Value> {
        self.select(module, event).map(|entry| entry.detail).collect()
    }

    /// Every `note` of every module. Asserts that none was made twice.
    #[track_caller]
    pub fn distinct_notes(&self) -> HashSet<String> {
        let mut notes = HashSet::new();
        for entry in self.entries().into_iter().filter(|entry| entry.event == "note") {
            let note = entry.detail.as_str().unwrap();
            assert!(notes.insert(note.to_owned()), "`{}` ran {note} twice", entry.module);
        }
        notes
    }

    /// The signals that `module` has received, each with the process that it reached.
    pub fn signals(&self, module: &str) -> Vec<(Pid, Value)> {
        self.select(module, "signal").map(|e| (Pid::from_raw(e.pid), e.detail)).collect()
    }

    /// Asserts that the first of each of `events` came in this order. An event is written
    /// `module event` or `module event detail`.
    #[track_caller]
    pub fn assert_order(&self, events: &[&str]) {
        let journal: Vec<_> = (self.entries().iter())
            .map(|e| format!("{} {} {}", e.module, e.event, e.detail.as_str().unwrap_or_default()))
            .collect();
        let positions: Option<Vec<_>> =
            events.iter().map(|event| journal.iter().position(|e| e.starts_with(event))).collect();
        assert!(positions.is_some_and(|at| at.is_sorted()), "expected {events:?} in {journal:#?}");
    }

    fn select(&self, module: &str, event: &str) -> impl Iterator<Item = Entry> {
        self.entries().into_iter().filter(move |e| e.module == module && e.event == event)
    }

    fn entries(&self) -> Vec<Entry> {
        let journal = fs::read_to_string(self.0.join("journal")).unwrap();
        let whole_lines = journal.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
