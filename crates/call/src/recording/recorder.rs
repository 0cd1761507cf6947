//! Keeps each run's calls until it ends, and then adds its line to the file, with the notes that
//! have been made since the last line.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use indexmap::IndexMap;
use lf_api::runs::Ending;
use lf_base::{Mask, json, readable};
use lf_protocol::CallError;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::draft::Draft;
use super::file::RecordingFile;
use super::format::UNRECORDED;
use super::masking::{learn_webhook_keys, mask_twice};
use super::notes::{Note, NoteKind};
use crate::modules::Module;

/// How much memory the runs that have not ended may hold in all.
const MAX_TOTAL_MIB: usize = 512;
/// The bytes that a request is counted as, beside its payloads.
const REQUEST_OVERHEAD: usize = 512;

/// What a caller was given, or `None` if the caller left first.
type Ended = Option<Result<Box<RawValue>, CallError>>;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(
        "the run is not recorded: open runs held over {MAX_TOTAL_MIB} MiB; end each one sooner"
    )]
    TooLarge,
    #[error("cannot write {}: {error}", file.display())]
    Unwritten { file: PathBuf, error: io::Error },
}

pub struct Recorder {
    path: PathBuf,
    file: Arc<Mutex<RecordingFile>>,
    /// In the order of their first calls. Calls without a run are the run `None`.
    runs: Mutex<IndexMap<Option<String>, Arc<Mutex<Run>>>>,
    notebook: Arc<Mutex<Notebook>>,
    total_size: Arc<AtomicUsize>,
    /// The host's own secrets.
    mask: Mask,
}

#[derive(Default)]
struct Notebook {
    unwritten: Vec<Note>,
    /// How many notes have been made, written or not.
    total: usize,
    /// The kind, module and args of each note that is made only once.
    once: HashSet<(NoteKind, String, String)>,
    has_overflowed: bool,
}

struct Run {
    /// `None` once the run has been dropped for exceeding [`MAX_TOTAL_MIB`].
    draft: Option<Draft>,
    size: usize,
    total_size: Arc<AtomicUsize>,
}

/// One call's entry in a recording.
pub struct RecordedCall {
    run: Arc<Mutex<Run>>,
    index: usize,
    method: String,
    host_mask: Mask,
    /// These are written when the call ends, because by then all of its secrets are known.
    args: Box<RawValue>,
}

impl Recorder {
    /// Lines are added to whatever the file holds.
    pub fn open(path: &Path, mask: Mask) -> anyhow::Result<Self> {
        let file = RecordingFile::open(path);
        let file = file.with_context(|| format!("cannot record to {}", path.display()))?;
        let (path, file) = (path.into(), Arc::new(file.into()));
        Ok(Self {
            path,
            file,
            runs: Mutex::default(),
            notebook: Arc::default(),
            total_size: Arc::default(),
            mask,
        })
    }

    pub(crate) fn begin(
        &self,
        run: Option<String>,
        module: &str,
        method: &str,
        args: Box<RawValue>,
    ) -> Option<RecordedCall> {
        let mut runs = self.runs.lock();
        let run = runs.entry(run).or_insert_with(|| self.new_run());
        let size = REQUEST_OVERHEAD + method.len();
        let index = run.lock().grow(size)?.add_request(module, method, self.notebook.lock().total);
        Some(RecordedCall {
            run: Arc::clone(run),
            index,
            method: method.into(),
            host_mask: self.mask.clone(),
            args,
        })
    }

    /// Notes something that an application is about to be told. A replay tells it again once every
    /// call that has been begun by now has been made, so the note must come before the telling.
    pub fn note(&self, module: &Module, kind: NoteKind, args: &RawValue, value: &impl Serialize) {
        let note = self.masked_note(module, kind, args, value);
        self.add(&mut self.notebook.lock(), note);
    }

    /// As [`note`](Self::note), unless a note with these args has been made already.
    pub fn note_once(
        &self,
        module: &Module,
        kind: NoteKind,
        args: &RawValue,
        value: &impl Serialize,
    ) {
        let key = (kind, module.name().to_owned(), args.get().to_owned());
        let notebook = &mut *self.notebook.lock();
        if notebook.once.insert(key) {
            self.add(notebook, self.masked_note(module, kind, args, value));
        }
    }

    fn masked_note(
        &self,
        module: &Module,
        kind: NoteKind,
        args: &RawValue,
        value: &impl Serialize,
    ) -> Note {
        let serving = module.view().serving.clone();
        let mut masks = Vec::from_iter(serving.iter().map(|instance| instance.mask.clone()));
        if masks.is_empty() {
            masks.push(Mask::new(module.spec().install.values()));
        }
        masks.push(self.mask.clone());
        let masked = |json: Box<RawValue>| {
            masks.iter().fold(json, |json, mask| mask.json(&json).unwrap_or(json))
        };
        let (args, value) = (masked(args.to_owned()), masked(json::raw(value)));
        Note { kind, module: module.name().into(), args, value }
    }

    fn add(&self, notebook: &mut Notebook, note: Note) {
        let size = size_of_note(&note);
        if self.total_size.load(Relaxed) + size <= MAX_TOTAL_MIB << 20 {
            self.total_size.fetch_add(size, Relaxed);
            notebook.unwritten.push(note);
            (notebook.total, notebook.has_overflowed) = (notebook.total + 1, false);
        } else if !std::mem::replace(&mut notebook.has_overflowed, true) {
            tracing::error!(
                "events and awaits are missing from the recording: what is still to be written \
                 is over {MAX_TOTAL_MIB} MiB; end a run sooner"
            );
        }
    }

    /// Returns when the run's line is on disk. A later call of the same run starts another line.
    pub async fn end(&self, id: Option<&str>, ending: Ending) -> Result<(), RecordError> {
        let id = id.map(str::to_owned);
        let run = self.runs.lock().shift_remove(&id).unwrap_or_else(|| self.new_run());
        let draft = run.lock().draft.clone().ok_or(RecordError::TooLarge)?;
        let (file, mask) = (Arc::clone(&self.file), self.mask.clone());
        let (notebook, total_size) = (Arc::clone(&self.notebook), Arc::clone(&self.total_size));
        let write = move || {
            let masked = mask.json(&json::raw(&ending)).map(|text| Ending::deserialize(&*text));
            let ending = masked.unwrap_or(Ok(ending))?;
            // The notes are taken under the file's lock, so that they are written in their order.
            let mut file = file.lock();
            let (notes, total) = {
                let notebook = notebook.lock();
                (notebook.unwritten.clone(), notebook.total)
            };
            let (count, size) = (notes.len(), notes.iter().map(size_of_note).sum());
            file.append(&(json::compact(&json::raw(&draft.end(ending, notes, total))) + "\n"))?;
            notebook.lock().unwritten.drain(..count);
            total_size.fetch_sub(size, Relaxed);
            Ok::<_, io::Error>(())
        };
        let written = tokio::task::spawn_blocking(write).await;
        written.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            self.runs.lock().insert(id, run);
            RecordError::Unwritten { file: self.path.clone(), error }
        })
    }

    /// Ends every run that is still open, with a result of `null`.
    pub async fn finish(&self) -> Result<(), RecordError> {
        let mut open: Vec<_> = self.runs.lock().keys().cloned().collect();
        // Notes need a line to be written with.
        if open.is_empty() && !self.notebook.lock().unwritten.is_empty() {
            open.push(None);
        }
        let mut outcome = Ok(());
        for id in open {
            outcome = outcome.and(self.end(id.as_deref(), Ending::Result(Box::default())).await);
        }
        outcome
    }

    fn new_run(&self) -> Arc<Mutex<Run>> {
        let total_size = Arc::clone(&self.total_size);
        Arc::new(Run { draft: Some(Draft::default()), size: 0, total_size }.into())
    }
}

impl Run {
    /// The draft, if there is room to add `size` bytes to it.
    fn grow(&mut self, size: usize) -> Option<&mut Draft> {
        self.draft.as_ref()?;
        self.size += size;
        if self.total_size.fetch_add(size, Relaxed) + size > MAX_TOTAL_MIB << 20 {
            tracing::error!("{}", RecordError::TooLarge);
            self.total_size.fetch_sub(std::mem::take(&mut self.size), Relaxed);
            self.draft = None;
        }
        self.draft.as_mut()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.total_size.fetch_sub(self.size, Relaxed);
    }
}

impl RecordedCall {
    /// `mask` holds the secrets of the module that was called, and `served` are its methods.
    pub fn finish(self, ended: Ended, mask: &Mask, served: &[&str]) {
        let result = ended.as_ref().and_then(|outcome| outcome.as_deref().ok());
        learn_webhook_keys(mask, &self.method, [&*self.args].into_iter().chain(result));
        let masked = |json: &RawValue| mask_twice(mask, &self.host_mask, json);
        let (args, ended) = without_deep_values(self.args, ended);
        let args = masked(&args).unwrap_or(args);
        if let Some(draft) = self.run.lock().grow(args.get().len()) {
            draft.describe(self.index, args, served);
        }
        let (size, outcome) = match ended {
            None => return,
            Some(Ok(result)) => (result.get().len(), Ok(masked(&result).unwrap_or(result))),
            Some(Err(error)) => {
                // A secret may be anywhere in `data`, so the error is searched as JSON.
                let text = json::raw(&error);
                let masked = masked(&text).map(|text| CallError::deserialize(&*text));
                let Ok(error) = masked.unwrap_or(Ok(error)) else { return };
                (text.get().len(), Err(error.into()))
            }
        };
        if let Some(draft) = self.run.lock().grow(size) {
            draft.answer(self.index, outcome);
        }
    }
}

fn size_of_note(note: &Note) -> usize {
    REQUEST_OVERHEAD + note.args.get().len() + note.value.get().len()
}

/// A value that is too deep would make its run's whole line unreadable, so the call is recorded as
/// a failure that says so.
fn without_deep_values(args: Box<RawValue>, ended: Ended) -> (Box<RawValue>, Ended) {
    let left_out = |what, why| Some(Err(CallError::new(UNRECORDED, format!("{what} {why}"))));
    if let Err(why) = readable::check_depth(&args) {
        return (Box::default(), left_out("the value of `params`", why));
    }
    let checked = match &ended {
        Some(Ok(result)) => readable::check_depth(result),
        Some(Err(error)) => readable::check_depth(&json::raw(&error.data)),
        None => Ok(()),
    };
    (args, checked.map_or_else(|why| left_out("the answer", why), |()| ended))
}
