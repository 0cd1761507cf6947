//! The folder that a test and its rogues share.
//!
//! `journal` holds a JSON line `{module, pid, event, detail}` for each `start`, `announce`,
//! `signal`, `call`, `door`, `credential`, `relay`, `wait`, `note`, `kv`, `sh`, `duplicate`, `asked`
//! and `answer`, in the order that they happened across all processes. `MODULE.METHOD` is a script:
//! the whole answer to that method. Any other file is a gate, which is open while it exists.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, mem, process, thread};

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub struct SharedFolder {
    folder: PathBuf,
    journal: File,
    module: String,
}

impl SharedFolder {
    pub fn open(folder: PathBuf) -> Result<Self> {
        let journal = File::options().create(true).append(true).open(folder.join("journal"))?;
        let home = env::current_dir()?;
        let module = home.file_name().context("the working folder has no name")?;
        Ok(Self { folder, journal, module: module.to_string_lossy().into_owned() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn module(&self) -> &str {
        &self.module
    }

    pub fn exists(&self) -> bool {
        self.folder.exists()
    }

    /// Appends an entry in one write, so that entries of different processes never interleave.
    pub fn record(&self, event: &str, detail: Value) {
        let entry =
            json!({"module": self.module, "pid": process::id(), "event": event, "detail": detail});
        if (&self.journal).write_all(format!("{entry}\n").as_bytes()).is_err() {
            // Tests prove that nothing happened by an entry's absence, so none may go missing.
            process::abort();
        }
    }

    /// Locks a file until exit, like a module that cannot run twice. If the file is already locked,
    /// journals a `duplicate` and fails.
    pub fn lock_singleton(&self) -> Result<()> {
        let lock = File::create(self.folder.join(format!("{}.lock", self.module)))?;
        let locked = lock.try_lock().inspect_err(|_| self.record("duplicate", json!(null)));
        mem::forget(lock);
        locked.context("another instance is running")
    }

    pub fn script(&self, method: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(format!("{}.{method}", self.module))).ok()
    }

    pub fn is_open(&self, gate: &str) -> bool {
        self.folder.join(gate).exists()
    }

    pub fn wait_at(&self, gate: &str) {
        self.record("wait", json!(gate));
        while !self.is_open(gate) {
            thread::sleep(Duration::from_millis(10));
        }
    }
}
