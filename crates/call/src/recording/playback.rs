//! How far the replay of one module has got: which of its recorded calls have been made again, and
//! which of its notes have been used.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use lf_base::json;
use lf_protocol::slots::same_json;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::comparable::{comparable, fingerprint};
use super::format::{Exchange, Recording, UNRECORDED};
use super::notes::{Note, NoteKind};

/// The code of a request that the recording does not have, or not at this point.
pub const DIVERGED: &str = "replay_diverged";

/// A recorded call that the notes from `place` on came after.
#[derive(Clone)]
pub struct Cause {
    /// How many of the file's notes were made before the call.
    pub place: usize,
    /// How a message names the call.
    pub name: String,
}

/// It belongs to one instance, so a restart rewinds it.
pub struct Playback {
    /// With links resolved.
    pub file: PathBuf,
    module: String,
    /// The module's notes, each with its place among the file's.
    notes: Vec<(usize, Note)>,
    /// The module's calls by their place, each with its comparable params.
    calls: Vec<(Cause, Exchange)>,
    /// The first call to each of the file's modules.
    pub first_calls: HashMap<String, Cause>,
    progress: Mutex<Progress>,
}

struct Progress {
    is_used: Vec<bool>,
    /// The indexes of the calls that are still to be made, by the fingerprint of their params.
    unmade: HashMap<u64, Vec<usize>>,
    is_made: Vec<bool>,
    first_unmade: usize,
}

impl Playback {
    pub fn read(file: &Path, module: &str) -> anyhow::Result<Self> {
        let (mut notes, mut calls) = (Vec::new(), Vec::new());
        for (line, recording) in Recording::read_all(file)? {
            notes.extend(recording.notes.notes);
            for (index, call) in recording.requests.into_iter().enumerate() {
                let later = recording.notes.before.get(index).copied().unwrap_or(0);
                let (family, method) = (call.family.escape_debug(), call.method.escape_debug());
                let args = json::excerpt(&call.args);
                let name = format!("request {index} of line {line}, {family}.{method} {args}");
                calls.push((Cause { place: notes.len().saturating_sub(later), name }, call));
            }
        }
        calls.retain(|(_, call)| can_be_matched(call));
        calls.sort_by_key(|(cause, _)| cause.place);
        let first_calls =
            calls.iter().rev().map(|(cause, call)| (call.family.clone(), cause.clone())).collect();
        calls.retain(|(_, call)| call.family == module);
        let mut unmade = HashMap::<_, Vec<_>>::new();
        for (index, (_, call)) in calls.iter_mut().enumerate() {
            (call.args, call.answer) = (comparable(module, &call.method, &call.args), None);
            unmade.entry(fingerprint(&call.args)).or_default().push(index);
        }
        let notes =
            Vec::from_iter(notes.into_iter().enumerate().filter(|(_, own)| own.module == module));
        let (is_used, is_made) = (vec![false; notes.len()], vec![false; calls.len()]);
        let progress = Progress { is_used, unmade, is_made, first_unmade: 0 }.into();
        Ok(Self {
            file: file.canonicalize()?,
            module: module.into(),
            notes,
            calls,
            first_calls,
            progress,
        })
    }

    /// Takes note of a call that has been answered from the recording.
    pub(crate) fn count_call(&self, method: &str, params: &RawValue) {
        let args = comparable(&self.module, method, params);
        let progress = &mut *self.progress.lock();
        let Some(alike) = progress.unmade.get_mut(&fingerprint(&args)) else { return };
        let is_same = |&index: &usize| {
            let (_, call) = &self.calls[index];
            call.method == method && same_json(&call.args, &args)
        };
        let Some(found) = alike.iter().position(is_same) else { return };
        progress.is_made[alike.remove(found)] = true;
        while progress.is_made.get(progress.first_unmade) == Some(&true) {
            progress.first_unmade += 1;
        }
    }

    /// The module's earliest call that is still to be made.
    pub fn next_call(&self) -> Option<&Cause> {
        self.calls.get(self.progress.lock().first_unmade).map(|(cause, _)| cause)
    }

    /// Every note of a kind, with its place, whether or not it has been used.
    pub fn notes(&self, kind: NoteKind) -> impl Iterator<Item = &(usize, Note)> {
        self.notes.iter().filter(move |(_, note)| note.kind == kind)
    }

    /// The notes of a kind that have not been used, each with its place.
    pub fn unused(&self, kind: NoteKind) -> Vec<&(usize, Note)> {
        let progress = self.progress.lock();
        let notes = self.notes.iter().zip(&progress.is_used);
        notes.filter(|((_, note), used)| note.kind == kind && !**used).map(|(own, _)| own).collect()
    }

    pub fn mark_used(&self, place: usize) {
        if let Ok(index) = self.notes.binary_search_by_key(&place, |(place, _)| *place) {
            self.progress.lock().is_used[index] = true;
        }
    }

    /// Uses up the earliest note that has these args, and a value that `fits`.
    pub fn take<T: DeserializeOwned>(
        &self,
        kind: NoteKind,
        args: &RawValue,
        fits: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let progress = &mut *self.progress.lock();
        self.notes.iter().zip(&mut progress.is_used).find_map(|((_, note), is_used)| {
            let is_wanted = !*is_used && note.kind == kind && same_json(&note.args, args);
            let value = is_wanted.then(|| T::deserialize(&*note.value).ok())?.filter(&fits)?;
            *is_used = true;
            Some(value)
        })
    }
}

/// A replay does not match `manifest`, nor a call whose params were too deep to record.
fn can_be_matched(call: &Exchange) -> bool {
    let code = call.error.as_ref().and_then(|error| error.code.as_deref());
    call.method != "manifest" && !(code == Some(UNRECORDED) && call.args.get() == "null")
}
