//! What a module that listens must get through before it counts as ready.

use std::sync::Arc;

use anyhow::{Context, ensure};
use http::{HeaderName, HeaderValue};
use lf_base::{Mask, Secret};
use lf_config::ModuleSpec;
use lf_http::{Auth, Endpoint};
use lf_protocol::{Kind, Manifest, TEAM_HEADER};
use lf_supervisor::StartDeadline;

use super::instance::Instance;
use super::request::{ask_manifest, connect, masked};
use super::slot::{check_slot, open_slot};

/// Reads the manifest, and opens a core module's slot. `tokens` are further secrets to mask.
pub async fn handshake(
    spec: &Arc<ModuleSpec>,
    endpoint: Endpoint,
    team: &HeaderValue,
    auth: Option<&Auth>,
    tokens: &[Secret],
    deadline: StartDeadline,
) -> anyhow::Result<Instance> {
    let mut endpoint = endpoint.with_header(HeaderName::from_static(TEAM_HEADER), team.clone());
    if let Some(auth) = auth {
        endpoint = endpoint.with_auth(auth)?;
    }
    let mask = Mask::new(spec.install.values().chain(tokens));
    endpoint.hide_tokens_in(&mask);

    let manifest = deadline.run("answer `manifest`", read_manifest(spec, &endpoint, &mask)).await?;
    let manifest = manifest.map_err(|error| masked(error, &mask))?;
    let instance = Instance::new(Arc::clone(spec), endpoint, tokens, manifest);
    if instance.manifest.kind() == Kind::Core {
        let open = async { open_slot(&instance, connect(&instance.endpoint).await?).await };
        let opened = deadline.run("answer its slot's `open`", open).await?;
        opened.map_err(|error| masked(error, &mask))?;
    }
    Ok(instance)
}

/// Asks for the manifest, and checks it against the module's file. An error completes a sentence
/// that begins with the module's name, and must still be masked.
pub async fn read_manifest(
    spec: &ModuleSpec,
    endpoint: &Endpoint,
    mask: &Mask,
) -> anyhow::Result<Manifest> {
    let result = ask_manifest(endpoint, connect(endpoint).await?, mask).await?;
    let manifest = Manifest::parse(&result).context("has a manifest that lf refuses")?;
    check_kind_and_name(spec, &manifest)?;
    if let Some(slot) = spec.slot {
        check_slot(slot, &manifest)?;
    }
    Ok(manifest)
}

fn check_kind_and_name(spec: &ModuleSpec, manifest: &Manifest) -> anyhow::Result<()> {
    let kind = spec.kind.unwrap_or(manifest.kind());
    ensure!(
        (spec.kind == Some(Kind::Core)) == (manifest.kind() == Kind::Core),
        "is of kind `{0}` by its manifest; write `kind: {0}` in {1}",
        manifest.kind(),
        spec.file.display()
    );
    if let (Kind::Adapter, Some(adapter_type)) = (kind, &manifest.adapter_type) {
        ensure!(
            *adapter_type == spec.name,
            "has the adapterType `{adapter_type}` in its manifest, and an adapter's name must \
             equal that; write `name: {adapter_type}` in {}",
            spec.file.display()
        );
    }
    Ok(())
}
