//! A recording in a module's place: protocol 2 envelopes in, recorded answers out.

use lf_base::json::{self, Object};
use lf_call::path::filled;
use lf_call::recording::{Exchange, Recording};
use lf_protocol::{Answer, CallError, Malformed, Manifest, Request};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::conversation::ReplayRequest;
use super::driver::Replay;
use super::script::Script;

/// The code of a call that the recording does not have, or not at this point.
const DIVERGED: &str = "replay_diverged";
/// The host asks for the manifest any number of times, so those calls are not matched.
const MANIFEST: &str = "manifest";

/// The name of the module that a replay answers as.
pub struct RecordedModule(pub String);

impl RecordedModule {
    /// The module's own requests.
    pub fn script(&self, recordings: Vec<(usize, Recording)>) -> anyhow::Result<Script> {
        let Self(name) = self;
        Recording::check_calls(&recordings, name)?;
        Ok(Script::of_some(recordings, |exchange| {
            exchange.args = comparable(name, &exchange.method, &exchange.args);
            exchange.family == *name && exchange.method != MANIFEST
        }))
    }

    pub async fn answer(&self, replay: &Replay, body: &[u8]) -> Result<Vec<u8>, Malformed> {
        let (Self(name), Request { method, params, .. }) = (self, Request::parse(body)?);
        if method == MANIFEST {
            let manifest = Manifest { adapter_type: Some(name.clone()), ..Manifest::default() };
            return Ok(Answer::new(Ok(&json::raw(&manifest))).to_vec());
        }
        let (family, args) = (name.clone(), comparable(name, &method, params.to_raw()));
        Ok(match replay.ask(ReplayRequest { family, method: method.into(), args }).await {
            Ok(Exchange { error: Some(error), .. }) => CallError::from(error).to_answer(),
            Ok(Exchange { answer, .. }) => Answer::new(Ok(&answer.unwrap_or_default())).to_vec(),
            Err(divergence) => CallError::new(DIVERGED, divergence.0).to_answer(),
        })
    }
}

/// A form of the params that is the same whether or not a host has filled them in.
fn comparable(module: &str, method: &str, params: &RawValue) -> Box<RawValue> {
    without_write_time(filled(module, method, params.get()).as_deref().unwrap_or(params))
}

/// The params without the time of a write, which the host fills in from its clock.
fn without_write_time(params: &RawValue) -> Box<RawValue> {
    let without = || {
        let mut params = Object::deserialize(params).ok()?;
        let mut context = params.object("mutationContext")?;
        context.remove("occurredAt");
        params.set("mutationContext", json::raw(&context));
        Some(json::raw(&params))
    };
    without().unwrap_or_else(|| params.to_owned())
}
