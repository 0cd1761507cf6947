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

#[derive(Clone, PartialEq)]
enum Activation {
    Active(Option<Arc<Overlay>>),
    Refused(String),
}

/// Remembers, for each trigger listen, how the last check of its connection went.
pub struct Activations {
    connectors: Arc<Connectors>,
    by_listen: Mutex<HashMap<String, Activation>>,
}

impl Activations {
    pub fn new(connectors: &Arc<Connectors>) -> Self {
        Self { connectors: connectors.clone(), by_listen: Mutex::default() }
    }

    /// Why the listen's connection was refused, if it was.
    pub fn refusal(&self, listen: &Listen) -> Option<String> {
        match self.by_listen.lock().get(&listen.name)? {
            Activation::Refused(reason) if listen.trigger.is_some() => Some(reason.clone()),
            _ => None,
        }
    }

    pub fn overlay(&self, listen: &Listen) -> Option<Arc<Overlay>> {
        match self.by_listen.lock().get(&listen.name)? {
            Activation::Active(overlay) => overlay.clone(),
            Activation::Refused(_) => None,
        }
    }

    /// Checks the listen's connection and config, if the listen has a trigger. A failure that is
    /// not the connection's fault leaves the listen as it was.
    pub async fn activate(
        &self,
        module: &Module,
        listen: &Listen,
    ) -> Result<Option<Connected>, CallError> {
        let Some(ListenTrigger { connector, declared, .. }) = &listen.trigger else {
            return Ok(None);
        };
        let connecting =
            self.connectors.connect(module, connector, listen.using.as_deref(), &declared.scopes);
        let outcome = connecting.await.and_then(|connected| {
            let mut config = listen.config.clone();
            config.retain(|key, _| declared.input.contains_key(key));
            let scope = connector.scope(connected.overlay.as_deref());
            let checked = scope.input("config", &declared.input, &json::raw(&config));
            checked.map_err(|issues| refusal(BAD_CONNECTION, Issue::list(&issues)))?;
            Ok(connected)
        });
        let activation = match &outcome {
            Ok(connected) => Activation::Active(connected.overlay.clone()),
            Err(error) if error.code == BAD_CONNECTION => {
                Activation::Refused(format!("{BAD_CONNECTION}: {}", error.message))
            }
            Err(_) => return outcome.map(Some),
        };
        let before = self.by_listen.lock().insert(listen.name.clone(), activation.clone());
        if let Activation::Refused(reason) = &activation
            && before.as_ref() != Some(&activation)
        {
            tracing::error!("listen `{}` is not active: {reason}", listen.name);
        }
        outcome.map(Some)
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
