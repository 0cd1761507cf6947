//! Listens on a connector's triggers: whether their connections are fit, and what their payloads must be.

use std::collections::HashMap;
use std::sync::Arc;

use lf_base::json;
use lf_call::dispatch::refusal;
use lf_call::modules::Module;
use lf_config::schema::{Issue, Strictness};
use lf_config::{Listen, ListenTrigger, Overlay};
use lf_protocol::{CallError, Manifest};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Events, check_listen};
use crate::connectors::{Connected, UNFIT};

/// A connection's overlay, or why that connection will not do.
type Activation = Result<Option<Arc<Overlay>>, String>;

/// By listen.
#[derive(Default)]
pub struct Activations(Mutex<HashMap<String, Activation>>);

impl Activations {
    pub fn refusal(&self, listen: &Listen) -> Option<String> {
        listen.trigger.as_ref()?;
        self.0.lock().get(&listen.name)?.clone().err()
    }

    pub fn overlay(&self, listen: &Listen) -> Option<Arc<Overlay>> {
        self.0.lock().get(&listen.name)?.clone().ok()?
    }
}

impl Events {
    /// Checks the connection of each of a module's trigger listens, and says whether all will do.
    pub(super) async fn activate_all(&self, module: &Module, manifest: &Manifest) -> bool {
        let (plan, mut is_in_order) = (self.plan(), true);
        for listen in plan.listens.values().filter(|it| it.module == module.name()) {
            if let (Some(trigger), []) = (&listen.trigger, &*check_listen(listen, manifest)) {
                is_in_order &= self.activate(module, listen, trigger).await.is_ok();
            }
        }
        is_in_order
    }

    /// A failure that says nothing of the connection leaves the listen as it was.
    pub(super) async fn activate(
        &self,
        module: &Module,
        listen: &Listen,
        trigger: &ListenTrigger,
    ) -> Result<Connected, CallError> {
        let ListenTrigger { connector, declared, .. } = trigger;
        let connecting =
            self.connectors.connect(module, connector, listen.using.as_deref(), &declared.scopes);
        let outcome = connecting.await.and_then(|connected| {
            let mut config = listen.config.clone();
            config.retain(|key, _| declared.input.contains_key(key));
            let scope = connector.scope(connected.overlay.as_deref());
            let checked = scope.input("config", &declared.input, &json::raw(&config));
            checked.map(|_| connected).map_err(|issues| refusal(UNFIT, Issue::list(&issues)))
        });
        let standing = match &outcome {
            Ok(connected) => Ok(connected.overlay.clone()),
            Err(error) if error.code == UNFIT => Err(format!("{UNFIT}: {}", error.message)),
            Err(_) => return outcome,
        };
        let before = self.activations.0.lock().insert(listen.name.clone(), standing.clone());
        if let (true, Err(why)) = (before.as_ref() != Some(&standing), standing) {
            tracing::error!("listen `{}` is not active: {why}", listen.name);
        }
        outcome
    }
}

/// Holds a payload to its trigger's output, and gives its delivery id if the trigger has those.
pub fn admit(
    trigger: &ListenTrigger,
    overlay: Option<&Overlay>,
    payload: Option<&RawValue>,
) -> Result<Option<String>, String> {
    let ListenTrigger { connector, declared, .. } = trigger;
    let Some(output) = &declared.output else { return Ok(None) };
    let payload = payload.unwrap_or(RawValue::NULL);
    let checked = connector.scope(overlay).output("payload", output, Strictness::Valid, payload);
    checked.map_err(|issues| Issue::list(&issues))?;
    let id = declared.delivery_id.as_deref().and_then(|field| json::at(payload, [field]));
    Ok(id.and_then(|it| String::deserialize(it).ok()))
}
