//! What the features share for making a recording's notes, and for finding them in a replay.

use std::sync::Arc;

use lf_base::json;
use lf_call::modules::{Module, Supervisor};
use lf_call::path::Caller;
use lf_call::recording::{Cause, NoteKind, Playback, comparable};
use lf_config::{ModuleSpec, Overlay, Process, Program, Source};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// The notifier's topic for a replay's progress.
pub const PROGRESS_TOPIC: &str = "replay/";

/// `None` unless a recording is answering in the module's place.
pub fn playback(module: &Module) -> Option<Arc<Playback>> {
    module.view().serving.last()?.playback.clone()
}

/// The earliest call that is still to be made to any module which replays the same file. The notes
/// before its place are due.
pub fn next_call(supervisor: &Supervisor, of: &Playback) -> Option<Cause> {
    let next = |(name, first): (&String, &Cause)| {
        let module = supervisor.module(name)?;
        match playback(&module) {
            Some(own) => own.next_call().filter(|_| own.file == of.file).cloned(),
            None => replays(&module.spec(), of).then(|| first.clone()),
        }
    };
    of.first_calls.iter().filter_map(next).min_by_key(|cause| cause.place)
}

fn replays(spec: &ModuleSpec, of: &Playback) -> bool {
    let Source::Local(Process { program: Program::Replay { file, .. }, .. }) = &spec.source else {
        return false;
    };
    file.canonicalize().is_ok_and(|file| file == of.file)
}

/// Notes what the host has decided for the caller's request, if the host is recording.
pub fn note(caller: &Caller, kind: NoteKind, args: &impl Serialize, value: &impl Serialize) {
    if let Some(recorder) = caller.recorder() {
        recorder.note(&caller.module, kind, &comparable_args(args), value);
    }
}

/// What [`note`] was given with these args, if the caller's module is a replay.
pub fn recall<T: DeserializeOwned>(
    caller: &Caller,
    kind: NoteKind,
    args: &impl Serialize,
) -> Option<T> {
    playback(&caller.module)?.take(kind, &comparable_args(args), |_| true)
}

fn comparable_args(args: &impl Serialize) -> Box<RawValue> {
    comparable("", "", &json::raw(args))
}

/// A payload of the module's `trigger`, without the fields that are declared `sensitive`.
pub fn redacted_payload(
    module: &Module,
    trigger: &str,
    overlay: Option<&Overlay>,
    payload: &RawValue,
) -> Box<RawValue> {
    let redacted = module.spec().connector.as_ref().and_then(|connector| {
        let output = connector.triggers.get(trigger)?.output.as_ref()?;
        Some(connector.scope(overlay).redact_output(output, payload).value)
    });
    redacted.unwrap_or_else(|| payload.to_owned())
}
