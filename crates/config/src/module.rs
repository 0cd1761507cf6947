//! One module's settings, once its file has been read.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use lf_base::Secret;
use lf_http::{Auth, Outgoing};
use lf_protocol::{Address, Field, Kind, Slot};

use crate::auth::{AwaitedAuth, Webhook, header_secret};
use crate::connector::Connector;
use crate::installs;
use crate::outgoing::{self, OutgoingError};
use crate::source::Source;
use crate::supervision::{Supervision, Timeouts};

/// Everything needed to run or reach one module. Equal specs describe the same module.
#[derive(Clone, Debug, PartialEq)]
pub struct ModuleSpec {
    /// Unique within the project.
    pub name: String,
    /// The module's `lf-external.yaml`, or the `lf.yaml` whose `core` names it.
    pub file: PathBuf,
    /// The folder that holds the file, with links resolved.
    pub dir: PathBuf,
    /// `None` when the file does not say.
    pub kind: Option<Kind>,
    /// The slot that a core module fills.
    pub slot: Option<Slot>,
    pub source: Source,
    /// How `lf` authenticates to the module.
    pub auth: Option<Auth>,
    /// Set instead of `auth` while the files do not hold the secret.
    pub awaited_auth: Option<AwaitedAuth>,
    pub(crate) auth_field: Option<String>,
    /// The modules and processes that must be ready first.
    pub after: Vec<String>,
    /// The project's timeouts, with the module's overrides.
    pub timeouts: Timeouts,
    /// A core module's `settings`, if they are a mapping of values.
    pub settings: BTreeMap<String, String>,
    /// A core module's `settings`, if they are a list, or those that a bridge needs. Their values
    /// come from its install.
    pub declared_settings: Vec<Field>,
    /// The fields of its install entry.
    pub install: BTreeMap<String, Secret>,
    /// The name of that entry, if the secrets file or the environment has it.
    pub install_entry: Option<String>,
    /// How its webhooks are signed, where the manifest does not say.
    pub webhook: Option<Webhook>,
    pub connector: Option<Arc<Connector>>,
}

impl ModuleSpec {
    /// The name of the module's install: its entry in the secrets file, else the module's own name.
    pub fn install_name(&self) -> &str {
        self.install_entry.as_deref().unwrap_or(&self.name)
    }

    /// The install's value for a field.
    pub fn install_field(&self, field: &str) -> Option<&Secret> {
        installs::field(&self.install, field)
    }

    /// The keys that the module's file gives it directly, as far as their names show.
    pub fn plain_keys(&self) -> Vec<Secret> {
        match &self.source {
            Source::Local(process) => process.plain_keys(),
            Source::Remote { .. } => Vec::new(),
        }
    }

    /// False for a field with which `lf` authenticates its calls to the module.
    pub fn may_be_setting(&self, name: &str, value: &Secret) -> bool {
        let signs_calls = self.auth.as_ref().is_some_and(|auth| auth.secret == *value);
        !signs_calls && !name.to_lowercase().starts_with("outgoing_")
    }

    /// The install's field that `auth` names.
    pub fn auth_field(&self) -> Option<&str> {
        self.auth_field.as_deref()
    }

    /// Adds the install fields that the store holds; those from the files win. An error's message
    /// completes the phrase "module `x` …".
    pub fn with_stored(&self, stored: &BTreeMap<String, Secret>) -> anyhow::Result<Self> {
        let mut spec = Self { install: stored.clone(), ..self.clone() };
        spec.install.extend(self.install.clone());
        if let Source::Remote { address, .. } = &spec.source {
            ensure!(
                address.is_confidential() || stored.is_empty(),
                "has secrets, which are never sent over plain HTTP beyond loopback; use https://"
            );
        }
        if let Some(AwaitedAuth { header, advice }) = spec.awaited_auth.take()
            && let Some(field) = self.auth_field()
        {
            let secret = stored.get(field).with_context(|| {
                format!("has no secret: run `lf connect {}`. In the files, {advice}", self.name)
            })?;
            let secret = header_secret(field, secret)
                .map_err(|error| anyhow!("has a bad secret: {error}"))?;
            spec.auth = Some(Auth { header, secret });
        }
        Ok(spec)
    }

    /// The sign-in that a remote module's install asks for with its `outgoing_*` fields.
    pub fn outgoing(&self) -> Result<Option<Outgoing>, OutgoingError> {
        let Source::Remote { address, .. } = &self.source else { return Ok(None) };
        let header = self.auth.as_ref().map(|auth| &auth.header);
        let header = header.or(self.awaited_auth.as_ref().map(|auth| &auth.header));
        outgoing::read(&self.install, &address.origin, header)
    }

    /// Where a module that someone else runs is called.
    pub fn address(&self) -> Option<&Address> {
        match &self.source {
            Source::Local(_) => None,
            Source::Remote { address, .. } => Some(address),
        }
    }

    /// Whether a recording answers in the module's place.
    pub fn is_replay(&self) -> bool {
        self.source.is_replay()
    }

    /// `None` for a module that someone else runs.
    pub fn supervision(&self) -> Option<&Supervision> {
        match &self.source {
            Source::Local(process) => Some(&process.supervision),
            Source::Remote { .. } => None,
        }
    }
}
