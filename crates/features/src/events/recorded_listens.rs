//! Records what the host chose for each created listen, so that a replay chooses the same.

use jiff::Timestamp;
use lf_api::listens::{CreatedListen, ListenRequest};
use lf_api::status::WebhookStatus;
use lf_base::json::{self, Object};
use lf_call::modules::Module;
use lf_call::recording::NoteKind;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::recorded::playback;
use crate::shared::Shared;

/// The parts of a created listen that its request need not give.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chosen {
    pub name: String,
    pub using: Option<String>,
    pub created_at: Timestamp,
    pub webhook: Option<WebhookStatus>,
}

pub fn note(shared: &Shared, asked: &ListenRequest, created: &CreatedListen) {
    let Some((recorder, module)) = shared.recorder().zip(shared.supervisor.module(&asked.module))
    else {
        return;
    };
    let CreatedListen { name, request, created_at, webhook, .. } = created.clone();
    let chosen = Chosen { name, using: request.using, created_at, webhook };
    recorder.note(&module, NoteKind::Listen, &args(&module, asked), &chosen);
}

/// What was chosen for this request, if its module is a replay that has it.
pub async fn recall(shared: &Shared, asked: &ListenRequest) -> Option<Chosen> {
    let module = shared.supervisor.module(&asked.module).filter(|own| own.spec().is_replay())?;
    let playback = module.ready().await.ok()?.playback.clone()?;
    let fits = |chosen: &Chosen| asked.using.is_none() || asked.using == chosen.using;
    playback.take(NoteKind::Listen, &args(&module, asked), fits)
}

/// The webhook that served the listen `name`, if `module` is a replay.
pub fn webhook(shared: &Shared, module: &str, name: &str) -> Option<WebhookStatus> {
    let playback = playback(&*shared.supervisor.module(module)?)?;
    let notes = playback.notes(NoteKind::Listen);
    let mut all = notes.filter_map(|(_, note)| Chosen::deserialize(&*note.value).ok());
    all.find(|chosen| chosen.name == name)?.webhook
}

/// What the listen selects. How it is delivered may differ in a replay, as a test's port does.
fn args(module: &Module, asked: &ListenRequest) -> Box<RawValue> {
    let selection =
        ListenRequest { using: None, every: None, fire: None, concurrency: None, ..asked.clone() };
    let mut args = Object::deserialize(&*json::raw(&selection)).unwrap_or_default();
    if let Some(connector) = &module.spec().connector
        && let Some(trigger) = asked.trigger.as_ref().and_then(|name| connector.triggers.get(name))
        && let Some(config) = args.get("config")
    {
        args.set("config", connector.scope(None).redact(&trigger.input, config).value);
    }
    json::raw(&args)
}
