//! A recording in a module's place: protocol 2 envelopes in, recorded answers out.

use lf_base::json;
use lf_call::recording::{DIVERGED, Exchange, GENERATED, NoteKind, Recording, comparable};
use lf_protocol::{Answer, CallError, Malformed, Manifest, Request};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::conversation::ReplayRequest;
use super::driver::Replay;
use super::script::Script;

/// The host asks for the manifest any number of times, so those calls are not matched.
const MANIFEST: &str = "manifest";

/// The module that a replay answers as.
pub struct RecordedModule {
    name: String,
    manifest: Box<RawValue>,
}

impl RecordedModule {
    /// Also returns the module's own requests.
    pub fn new(name: &str, recordings: Vec<(usize, Recording)>) -> anyhow::Result<(Self, Script)> {
        Recording::check_calls(&recordings, name)?;
        let mut notes = recordings.iter().flat_map(|(_, recording)| &recording.notes.notes);
        let manifest = match notes
            .rfind(|note| note.kind == NoteKind::Manifest && note.module == name)
        {
            Some(note) => note.value.clone(),
            None => json::raw(&Manifest { adapter_type: Some(name.into()), ..Manifest::default() }),
        };
        let script = Script::of_some(recordings, |exchange| {
            exchange.args = comparable(name, &exchange.method, &exchange.args);
            exchange.family == name && exchange.method != MANIFEST
        });
        Ok((Self { name: name.into(), manifest }, script))
    }

    pub async fn answer(&self, replay: &Replay, body: &[u8]) -> Result<Vec<u8>, Malformed> {
        let (Self { name, manifest }, Request { method, params, .. }) =
            (self, Request::parse(body)?);
        if method == MANIFEST {
            return Ok(Answer::new(Ok(manifest)).to_vec());
        }
        let (family, args) = (name.clone(), comparable(name, &method, params.to_raw()));
        let given = ReplayRequest { family, method: method.into(), args };
        let keyless =
            with_generated_key(&given).filter(|own| !replay.has(&given) && replay.has(own));
        Ok(match replay.ask(keyless.unwrap_or(given)).await {
            Ok(Exchange { error: Some(error), .. }) => CallError::from(error).to_answer(),
            Ok(Exchange { answer, .. }) => Answer::new(Ok(&answer.unwrap_or_default())).to_vec(),
            Err(divergence) => CallError::new(DIVERGED, divergence.0).to_answer(),
        })
    }
}

/// An action's request as it is recorded if its key is one that a host has generated. A host that
/// takes the replay for a remote module sends the key itself.
fn with_generated_key(request: &ReplayRequest) -> Option<ReplayRequest> {
    let key = String::deserialize(json::at(&request.args, ["context", "idempotencyKey"])?).ok()?;
    let args = request.args.get().replace(json::raw(&key).get(), json::raw(GENERATED).get());
    Some(ReplayRequest { args: RawValue::from_string(args).ok()?, ..request.clone() })
}
