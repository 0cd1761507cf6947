//! Builds a request as a host would send it.

use std::time::SystemTime;

use jiff::Timestamp;
use lf_protocol::methods::{Fields, Position};
use lf_protocol::{CallError, Manifest, NO_SCOPE, PROTOCOL_VERSION, code};
use serde_json::{Value, json};

use super::fake_host::DOORS_URL;
use crate::Credential;

/// What every call carries.
#[derive(Clone, Default)]
pub(super) struct Install {
    pub settings: Fields,
    pub credential: Option<Credential>,
    pub team: Option<String>,
    pub cache_scope_id: Option<String>,
}

impl Install {
    pub fn request(
        &self,
        manifest: &Manifest,
        method: &str,
        mut params: Value,
        now: SystemTime,
    ) -> Result<String, CallError> {
        self.check_declared(manifest)?;
        if let Some(params) = params.as_object_mut() {
            fill(manifest.adapter_type.as_deref().unwrap_or_default(), method, params, now);
        }
        let limits = json!({"url": format!("{DOORS_URL}/limits"), "ticket": "test"});
        let inbound = json!({"url": format!("{DOORS_URL}/inbound")});
        let request = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "method": method,
            "cacheScopeId": self.cache_scope_id.as_deref().unwrap_or(NO_SCOPE),
            "params": params,
            "settings": self.settings,
            "credential": self.credential,
            "hostLimits": manifest.host_limits.then_some(limits),
            "inbound": manifest.inbound.is_some().then_some(inbound),
        });
        Ok(request.to_string())
    }

    /// A host passes on only what is declared, so a test must not give the module more.
    fn check_declared(&self, manifest: &Manifest) -> Result<(), CallError> {
        let refuse = |name: &str, key: &str| {
            let message =
                format!("no host would send {name:?}; declare it in the module's `{key}`");
            Err(CallError::new(code::BAD_REQUEST, message))
        };
        let is_setting = |name: &str| {
            manifest.settings.iter().any(|field| field.name == name)
                || manifest.position_args.iter().any(|arg| arg.name == name)
        };
        if let Some(name) = self.settings.keys().find(|name| !is_setting(name)) {
            return refuse(name, "settings");
        }
        match &self.credential {
            Some(sent) if manifest.credentials.iter().all(|spec| spec.name != sent.name) => {
                refuse(&sent.name, "credentials")
            }
            _ => Ok(()),
        }
    }
}

/// Adds the params that `lf call` adds.
fn fill(adapter_type: &str, method: &str, params: &mut Fields, now: SystemTime) {
    let root = Position::root(adapter_type);
    let has_edge = params.contains_key("edge");
    let defaults = match method {
        "createRecord" | "updateRecord" | "deleteRecord" | "linkRecords" | "unlinkRecords" => {
            let now = format!("{:.3}", Timestamp::try_from(now).unwrap_or(Timestamp::MAX));
            json!({"mutationContext": {"source": {"type": "structured_input"}, "occurredAt": now}})
        }
        "resolveEntity" => json!({"candidates": [], "constraints": {"any": []}}),
        "getRelated" | "iterateRelatedPage" | "iterateRelated" => {
            json!({"position": root, "direction": "outgoing"})
        }
        "edgesFrom" => json!({"position": root}),
        "getFieldValue" => json!({}),
        "invokePlugin" => json!({"config": {}, "extractedContext": {}}),
        "poll" if !has_edge => json!({"config": {}}),
        "ensureEventSubscription" if !has_edge => json!({"events": []}),
        _ => return,
    };
    for (key, value) in defaults.as_object().into_iter().flatten() {
        params.entry(key).or_insert_with(|| value.clone());
    }
    if let Some(Value::Object(position)) = params.get_mut("position") {
        position.entry("adapterType").or_insert_with(|| adapter_type.into());
    }
}
