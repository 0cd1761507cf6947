//! Keeps each run's calls until it ends, and then adds its line to the file.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use indexmap::IndexMap;
use lf_api::runs::{Ending, RecordedError};
use lf_base::{Mask, json};
use lf_protocol::CallError;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::draft::Draft;

/// What the runs that have not ended may hold between them.
const MAX_HELD_MIB: usize = 512;
/// What a request is taken to weigh beside its payloads.
const OVERHEAD: usize = 512;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("the run is not recorded: open runs held over {MAX_HELD_MIB} MiB; end each one sooner")]
    TooLarge,
    #[error("cannot write {}: {error}", file.display())]
    Unwritten { file: PathBuf, error: io::Error },
}

pub struct Recorder {
    path: PathBuf,
    file: Arc<Mutex<File>>,
    /// In the order of their first calls. Calls without a run are the run `None`.
    runs: Mutex<IndexMap<Option<String>, Arc<Mutex<Run>>>>,
    held: Arc<AtomicUsize>,
    /// The host's own secrets.
    mask: Mask,
}

struct Run {
    /// `None` once it has outgrown the bound.
    draft: Option<Draft>,
    weight: usize,
    held: Arc<AtomicUsize>,
}

/// One call's place in a recording.
pub struct Take {
    run: Arc<Mutex<Run>>,
    index: usize,
    host_mask: Mask,
}

impl Recorder {
    /// Lines are added to whatever the file holds.
    pub fn open(path: &Path, mask: Mask) -> anyhow::Result<Self> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
        let file = file.with_context(|| format!("cannot record to {}", path.display()))?;
        let (runs, held) = Default::default();
        Ok(Self { path: path.into(), file: Arc::new(file.into()), runs, held, mask })
    }

    pub fn begin(&self, run: Option<&str>, module: &str, method: &str) -> Option<Take> {
        let mut runs = self.runs.lock();
        let run = runs.entry(run.map(Into::into)).or_insert_with(|| self.new_run());
        let index = run.lock().grow(OVERHEAD + method.len())?.ask(module, method);
        Some(Take { run: Arc::clone(run), index, host_mask: self.mask.clone() })
    }

    /// Returns when the run's line is on disk. A later call of the same run starts another line.
    pub async fn end(&self, id: Option<&str>, ending: Ending) -> Result<(), RecordError> {
        let id = id.map(str::to_owned);
        let run = self.runs.lock().shift_remove(&id).unwrap_or_else(|| self.new_run());
        let draft = run.lock().draft.clone().ok_or(RecordError::TooLarge)?;
        let (file, mask) = (Arc::clone(&self.file), self.mask.clone());
        let write = move || {
            let ending = Ending::deserialize(&*masked(&json::raw(&ending), &mask))?;
            append(&file.lock(), &(json::compact(&json::raw(&draft.end(ending))) + "\n"))
        };
        let written = tokio::task::spawn_blocking(write).await;
        written.unwrap_or_else(|it| Err(it.into())).map_err(|error| {
            self.runs.lock().insert(id, run);
            RecordError::Unwritten { file: self.path.clone(), error }
        })
    }

    /// Ends every run that is still open, with a result of `null`.
    pub async fn finish(&self) -> Result<(), RecordError> {
        let open: Vec<_> = self.runs.lock().keys().cloned().collect();
        let mut outcome = Ok(());
        for id in open {
            outcome = outcome.and(self.end(id.as_deref(), Ending::Result(Box::default())).await);
        }
        outcome
    }

    fn new_run(&self) -> Arc<Mutex<Run>> {
        let held = Arc::clone(&self.held);
        Arc::new(Run { draft: Some(Draft::default()), weight: 0, held }.into())
    }
}

impl Run {
    /// The draft, if there is room to add `weight` to it.
    fn grow(&mut self, weight: usize) -> Option<&mut Draft> {
        self.draft.as_ref()?;
        self.weight += weight;
        if self.held.fetch_add(weight, Relaxed) + weight > MAX_HELD_MIB << 20 {
            tracing::error!("{}", RecordError::TooLarge);
            self.held.fetch_sub(std::mem::take(&mut self.weight), Relaxed);
            self.draft = None;
        }
        self.draft.as_mut()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.held.fetch_sub(self.weight, Relaxed);
    }
}

impl Take {
    /// `mask` holds the secrets of the module that was called.
    pub fn asked(&self, args: &RawValue, mask: &Mask, methods: impl Iterator<Item = String>) {
        let args = masked(&masked(args, mask), &self.host_mask);
        if let Some(draft) = self.run.lock().grow(args.get().len()) {
            draft.set_args(self.index, args);
            draft.methods.extend(methods);
        }
    }

    /// `outcome` is the result or the error that the caller is about to be given.
    pub fn answered(&self, outcome: Result<&RawValue, &RawValue>, mask: &Mask) {
        let weight = outcome.unwrap_or_else(|error| error).get().len();
        let hide = |json| masked(&masked(json, mask), &self.host_mask);
        let outcome = match outcome {
            Ok(result) => Ok(hide(result)),
            Err(error) => match CallError::deserialize(&*hide(error)) {
                Ok(error) => Err(RecordedError::from(error)),
                Err(_) => return,
            },
        };
        if let Some(draft) = self.run.lock().grow(weight) {
            draft.answer(self.index, outcome);
        }
    }
}

fn masked(json: &RawValue, mask: &Mask) -> Box<RawValue> {
    mask.json(json).unwrap_or_else(|| json.to_owned())
}

/// Leaves no part of a line behind, which would spoil those that follow.
fn append(mut file: &File, line: &str) -> io::Result<()> {
    let before = file.metadata()?;
    file.write_all(line.as_bytes()).inspect_err(|_| drop(file.set_len(before.len())))?;
    if before.is_file() { file.sync_data() } else { Ok(()) }
}
