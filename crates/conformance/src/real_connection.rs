//! Reads the module's install and connection from the project's own store, and writes a changed
//! connection back, because a rotated token exists nowhere else and its predecessor no longer works.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lf_base::{Secret, json};
use lf_call::credentials::{self, CallCredential, Credentials, REFRESH_TOKEN};
use lf_call::modules::Instance;
use lf_call::slots::{BundledStore, STORE_FILE};
use lf_config::{ModuleSpec, Project, SlotBackend};
use lf_discovery::state;
use lf_protocol::{Manifest, Slot};
use serde_json::Value;

/// Whether the project has the default store on disk, so that reading it starts and asks nothing.
pub fn has_default_store(project: &Project) -> bool {
    uses_default_store(project) && project.location.state_dir.join(STORE_FILE).exists()
}

fn uses_default_store(project: &Project) -> bool {
    let is_default = matches!(
        project.core.get(&Slot::Store),
        Some(SlotBackend::Bundled { settings, .. }) if settings.is_empty()
    );
    is_default && !project.core.contains_key(&Slot::Secrets)
}

/// `spec` with the fields that `lf connect` has put in the default store.
pub async fn with_install(project: &Project, spec: &ModuleSpec) -> Result<ModuleSpec> {
    if !has_default_store(project) {
        return Ok(spec.clone());
    }
    let stored = open(project).await?.install(&spec.name).await?;
    if stored.is_empty() {
        return Ok(spec.clone());
    }
    spec.with_stored(&stored).with_context(|| format!("module `{}`", spec.name))
}

/// The connection `name` as a host of `project` would send it. `None` if nothing is stored yet.
pub async fn read(
    project: &Project,
    instance: &Instance,
    name: &str,
) -> Result<Option<CallCredential>> {
    if uses_default_store(project) && !has_default_store(project) {
        return Ok(None);
    }
    Ok(Some(credentials::choose(&open(project).await?, instance, Some(name)).await?))
}

/// Whether a host or the module may have replaced the credential's secrets, or may do so now.
pub fn can_rotate(credential: &CallCredential, manifest: &Manifest) -> bool {
    manifest.offers("refreshCredential")
        || json::at(&credential.to_wire(), ["fields", REFRESH_TOKEN]).is_some()
}

/// Stores the fields in which the credential `now` differs from `sent`, as the checks began.
pub async fn save(project: &Project, sent: &CallCredential, now: &Value) -> Result<()> {
    let before: Value = serde_json::from_str(sent.to_wire().get())?;
    let fields = now["fields"].as_object().into_iter().flatten();
    let changes: credentials::Fields = fields
        .filter(|&(name, value)| before["fields"][name] != *value)
        .filter_map(|(name, value)| Some((name.clone(), Secret::new(value.as_str()?.into()))))
        .collect();
    if changes.is_empty() {
        return Ok(());
    }
    sent.merge_into(&open(project).await?, changes).await
}

async fn open(project: &Project) -> Result<Credentials> {
    ensure!(!project.core.contains_key(&Slot::Secrets), "a module keeps the project's secrets");
    if !project.location.state_dir.exists() {
        state::prepare(&project.location)?;
    }
    let bundled = BundledStore::of(project, Duration::ZERO).await?;
    let store = bundled.context("the store is not a bundled one")?.store;
    Ok(Credentials::new(store, project.key.clone(), project.connections.clone()))
}
