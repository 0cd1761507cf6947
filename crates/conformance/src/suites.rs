//! Chooses the suites of checks that a module's manifest calls for.

use lf_protocol::{Kind, Manifest};

use crate::client::ModuleClient;
use crate::run::Run;
use crate::stub_host::StubHost;
use crate::{adapter, doors, envelope, plugins, slots};

/// Runs every suite that applies. `name` is the module's name in its project.
pub async fn check(
    run: &mut Run<'_, '_>,
    client: &ModuleClient,
    manifest: &Manifest,
    stub_host: Option<&StubHost>,
    name: Option<&str>,
) {
    envelope::check(run, client, manifest).await;
    if let (Kind::Core, Some(slot)) = (manifest.kind(), manifest.slot) {
        let settings =
            client.settings.as_ref().and_then(|json| serde_json::from_str(json.get()).ok());
        let (settings, interrupt) = (settings.unwrap_or_default(), &run.plan.interrupt);
        slots::check(slot, manifest, &settings, client, interrupt, run.report).await;
    }
    if let Some(package) = &manifest.plugins {
        plugins::check(run, client, manifest, &package.plugins, is_adapter(manifest)).await;
    }
    if is_adapter(manifest) {
        let wakes = adapter::check(run, client, manifest).await;
        let emits = manifest.supported_triggers.iter().any(|trigger| trigger == "webhook");
        let name = name.or(manifest.adapter_type.as_deref()).unwrap_or_default();
        doors::check(run, stub_host, name, [emits, wakes]).await;
    }
}

/// A module that names no kind may serve plugins as well as an adapter.
fn is_adapter(manifest: &Manifest) -> bool {
    let lists_types = manifest.methods.iter().any(|method| method == "listEntryPoints");
    manifest.kind() == Kind::Adapter || (manifest.kind.is_none() && lists_types)
}
