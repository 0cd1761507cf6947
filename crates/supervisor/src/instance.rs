//! A copy of a module that is ready for calls.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use lf_base::{Mask, Secret};
use lf_config::ModuleSpec;
use lf_http::Endpoint;
use lf_protocol::{Kind, Manifest};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::SetOnce;
use tokio::time::Instant;

use super::memory::Memory;
use super::traffic::Traffic;

/// Install fields that `lf` knows to be no secret.
const PUBLIC_FIELDS: [&str; 7] = [
    "base_url_override",
    "client_id",
    "oauth_authorize_url",
    "oauth_token_url",
    "outgoing_audience",
    "outgoing_auth",
    "outgoing_header",
];

pub struct Instance {
    pub spec: Arc<ModuleSpec>,
    pub endpoint: Endpoint,
    pub manifest: Arc<Manifest>,
    pub memory: Memory,
    /// What each request carries as `settings`.
    pub settings: Option<Box<RawValue>>,
    pub mask: Mask,
    pub ready_since: Instant,
    pub traffic: Traffic,
    unreachable: SetOnce<String>,
}

impl Instance {
    pub fn new(
        spec: Arc<ModuleSpec>,
        endpoint: Endpoint,
        tokens: &[Secret],
        manifest: Manifest,
    ) -> Self {
        let is_public = |name: &str| {
            PUBLIC_FIELDS.contains(&name)
                || manifest
                    .settings
                    .iter()
                    .any(|it| !it.secret && it.name.eq_ignore_ascii_case(name))
        };
        let secrets = spec.install.iter().filter(|(name, _)| !is_public(name)).map(|(_, it)| it);
        let mask =
            Mask::new(secrets.chain(tokens).chain(spec.auth.as_ref().map(|auth| &auth.secret)));
        endpoint.hide_tokens_in(&mask);
        let settings = declared_settings(&spec, &manifest);
        let (ready_since, (memory, traffic, unreachable)) = (Instant::now(), Default::default());
        let manifest = Arc::new(manifest);
        Self { spec, endpoint, manifest, memory, settings, mask, ready_since, traffic, unreachable }
    }

    /// Takes this copy out of service, and has its owner replace it.
    pub fn report_unreachable(&self, why: String) {
        let _ = self.unreachable.set(why);
    }

    pub(super) fn is_reachable(&self) -> bool {
        !self.unreachable.initialized()
    }

    pub(super) async fn unreachable(&self) -> &str {
        self.unreachable.wait().await
    }
}

/// The install's values for the settings that `manifest` declares. A core module's manifest
/// declares none, and its whole install is its settings.
fn declared_settings(spec: &ModuleSpec, manifest: &Manifest) -> Option<Box<RawValue>> {
    let mut settings: BTreeMap<&str, &str> =
        spec.settings.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    for name in spec.install.keys().filter(|_| manifest.kind() == Kind::Core) {
        settings.extend(install_setting(spec, name).map(|value| (name.as_str(), value.expose())));
    }
    for field in &manifest.settings {
        match install_setting(spec, &field.name) {
            Some(value) => drop(settings.insert(&field.name, value.expose())),
            None if field.optional || settings.contains_key(field.name.as_str()) => {}
            None => tracing::warn!(
                module = spec.name,
                "declares the setting `{}`, which has no value; add it to its entry in the secrets file",
                field.name
            ),
        }
    }
    (!settings.is_empty()).then(|| to_raw_value(&settings).ok()).flatten()
}

fn install_setting<'a>(spec: &'a ModuleSpec, name: &str) -> Option<&'a Secret> {
    let value = spec.install_field(name)?;
    let signs_calls = spec.auth.as_ref().is_some_and(|auth| auth.secret == *value);
    (!signs_calls && !name.to_lowercase().starts_with("outgoing_")).then_some(value)
}

/// One call's hold on an instance, which is not stopped under it before the drain's deadline.
pub struct Lease {
    instance: Arc<Instance>,
    number: u64,
}

impl Lease {
    pub(super) fn new(instance: &Arc<Instance>) -> Self {
        Self { instance: Arc::clone(instance), number: instance.traffic.begin() }
    }

    /// Names this call to whoever must later report on it, without holding the instance in service.
    pub fn receipt(&self) -> (Arc<Instance>, u64) {
        (Arc::clone(&self.instance), self.number)
    }
}

impl Deref for Lease {
    type Target = Instance;

    fn deref(&self) -> &Instance {
        &self.instance
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.traffic.end();
    }
}
