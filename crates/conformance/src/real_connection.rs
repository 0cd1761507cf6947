//! Keeps the connection that the checks use in step with the project's own store, because a token
//! that has been rotated exists nowhere else, and its predecessor no longer works.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lf_base::{Secret, json};
use lf_call::credentials::{self, CallCredential, Credentials, REFRESH_TOKEN};
use lf_call::modules::Instance;
use lf_call::slots::{BundledStore, STORE_FILE};
use lf_config::{Project, SlotBackend};
use lf_discovery::state;
use lf_protocol::{Manifest, Slot};
use serde_json::Value;

/// The connection `name` as a host of `project` would send it. `None` if nothing is stored yet.
pub async fn read(
    project: &Project,
    instance: &Instance,
    name: &str,
) -> Result<Option<CallCredential>> {
    let is_default_store = matches!(
        project.core.get(&Slot::Store),
        Some(SlotBackend::Bundled { settings, .. }) if settings.is_empty()
    );
    let is_all_local = is_default_store && !project.core.contains_key(&Slot::Secrets);
    if is_all_local && !project.location.state_dir.join(STORE_FILE).exists() {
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
