//! Checks the connections and payloads of listens on a connector's triggers.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::anyhow;
use lf_base::json;
use lf_call::dispatch::refusal;
use lf_call::modules::Module;
use lf_config::schema::{Issue, Strictness};
use lf_config::{Listen, ListenTrigger, Overlay};
use lf_protocol::CallError;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::connectors::{BAD_CONNECTION, Connected, Connectors};
use crate::error::{EventError, Result};

struct Activation {
    overlay: Option<Arc<Overlay>>,
    refusal: Option<String>,
}

/// Remembers, for each trigger listen, how the last check of its connection went.
pub struct Activations {
    connectors: Arc<Connectors>,
    by_listen: Mutex<HashMap<String, Activation>>,
}

impl Activations {
    pub fn new(connectors: Arc<Connectors>) -> Self {
        Self { connectors, by_listen: Mutex::default() }
    }

    /// Why the listen's connection was refused, if it was.
    pub fn refusal(&self, listen: &Listen) -> Option<String> {
        listen.trigger.as_ref().and(self.by_listen.lock().get(&listen.name)?.refusal.clone())
    }

    pub fn overlay(&self, listen: &Listen) -> Option<Arc<Overlay>> {
        self.by_listen.lock().get(&listen.name)?.overlay.clone()
    }

    /// Checks the listen's connection and config, if the listen has a trigger. A failure that is
    /// not the connection's fault leaves the listen as it was.
    pub async fn activate(
        &self,
        module: &Module,
        listen: &Listen,
        using: Option<&str>,
    ) -> Result<Option<Connected>> {
        let Some(trigger) = &listen.trigger else { return Ok(None) };
        let outcome = self.connect(module, listen, trigger, using).await;
        let (overlay, refusal) = match &outcome {
            Ok(connected) => (connected.overlay.clone(), None),
            Err(error) if error.code == BAD_CONNECTION => {
                (None, Some(format!("{BAD_CONNECTION}: {}", error.message)))
            }
            Err(error) => return Err(EventError::Module(error.clone())),
        };
        let activation = Activation { overlay, refusal: refusal.clone() };
        let before = self.by_listen.lock().insert(listen.name.clone(), activation);
        let before = before.and_then(|before| before.refusal);
        if let Some(reason) = refusal.filter(|reason| before.as_ref() != Some(reason)) {
            tracing::error!("listen `{}` is not active: {reason}", listen.name);
        }
        outcome.map(Some).map_err(EventError::Module)
    }

    /// The check that [`activate`](Self::activate) makes, of which nothing is remembered.
    pub async fn connect(
        &self,
        module: &Module,
        listen: &Listen,
        ListenTrigger { connector, declared, .. }: &ListenTrigger,
        using: Option<&str>,
    ) -> Result<Connected, CallError> {
        let connected = self.connectors.connect(module, connector, using, &declared.scopes).await?;
        let mut config = listen.config.clone();
        config.retain(|key, _| declared.input.contains_key(key));
        let scope = connector.scope(connected.overlay.as_deref());
        let checked = scope.input("config", &declared.input, &json::raw(&config));
        checked.map_err(|issues| refusal(BAD_CONNECTION, Issue::list(&issues)))?;
        Ok(connected)
    }

    pub fn forget(&self, listen: &str) {
        self.by_listen.lock().remove(listen);
    }
}

/// Checks a payload against its trigger's output, and returns its delivery id if it has one.
pub fn check_payload(
    ListenTrigger { connector, declared, .. }: &ListenTrigger,
    overlay: Option<&Overlay>,
    payload: Option<&RawValue>,
) -> anyhow::Result<Option<String>> {
    let Some(output) = &declared.output else { return Ok(None) };
    let payload = payload.unwrap_or(RawValue::NULL);
    let checked = connector.scope(overlay).output("payload", output, Strictness::Valid, payload);
    checked.map_err(|issues| anyhow!(Issue::list(&issues)))?;
    let id = declared.delivery_id.as_deref().and_then(|field| json::at(payload, [field]));
    Ok(id.and_then(|id| String::deserialize(id).ok()))
}
