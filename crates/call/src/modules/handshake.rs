//! What a module that listens must get through before it counts as ready.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use lf_base::{Mask, Secret};
use lf_config::{ModuleSpec, Process, Program, Source};
use lf_http::{Connection, Endpoint};
use lf_protocol::methods::Method;
use lf_protocol::slots::{OpenGuard, OpenLimiter, OpenStore, STORE_VERSION, required_methods};
use lf_protocol::{Kind, Manifest, Request, Slot};
use lf_supervisor::StartDeadline;
use serde_json::value::to_raw_value;

use super::instance::Instance;
use super::request::{ask, connect, host_release, manifest_request, masked};
use crate::recording::Playback;

/// Reads the manifest, and opens a core module's slot. `keys` are further secrets to mask.
pub async fn handshake(
    spec: &Arc<ModuleSpec>,
    endpoint: Endpoint,
    keys: &[Secret],
    deadline: StartDeadline,
) -> Result<Instance> {
    let mask = Mask::new(spec.install.values().chain(keys));
    endpoint.hide_tokens_in(&mask);

    let manifest = deadline.run("answer `manifest`", read_manifest(spec, &endpoint, &mask)).await?;
    let manifest = manifest.map_err(|error| masked(error, &mask))?;
    let mut instance = Instance::new(Arc::clone(spec), endpoint, keys, manifest);
    if let Source::Local(Process { program: Program::Replay { file, module }, .. }) = &spec.source {
        let (file, module) = (file.clone(), module.clone());
        let read = tokio::task::spawn_blocking(move || Playback::read(&file, &module));
        instance.playback = Some(Arc::new(read.await?.context("has a recording that lf refuses")?));
    }
    if instance.manifest.kind() == Kind::Core {
        let open = async { open_slot(&instance, connect(&instance.endpoint).await?).await };
        let opened = deadline.run("answer its slot's `open`", open).await?;
        opened.map_err(|error| masked(error, &mask))?;
    }
    Ok(instance)
}

/// Asks for the manifest, and checks it against the module's file. An error completes a sentence
/// that begins with the module's name, and must still be masked.
pub async fn read_manifest(spec: &ModuleSpec, target: &Endpoint, mask: &Mask) -> Result<Manifest> {
    let result = ask(target, connect(target).await?, &manifest_request(spec), mask).await?;
    let manifest = Manifest::parse(&result).context("has a manifest that lf refuses")?;
    let (kind, file) = (manifest.kind(), spec.file.display());
    ensure!(
        (spec.kind == Some(Kind::Core)) == (kind == Kind::Core),
        "is of kind `{kind}` by its manifest; write `kind: {kind}` in {file}"
    );
    if let (Kind::Adapter, Some(adapter_type)) = (spec.kind.unwrap_or(kind), &manifest.adapter_type)
    {
        ensure!(
            *adapter_type == spec.name,
            "has the adapterType `{adapter_type}` in its manifest, and an adapter's name must \
             equal that; write `name: {adapter_type}` in {file}"
        );
    }
    let Some(slot) = spec.slot else { return Ok(manifest) };
    let filled = manifest.slot.unwrap_or(slot);
    ensure!(filled == slot, "fills the {filled} slot by its manifest, not the {slot} slot");
    let missing = required_methods(slot).iter().copied().filter(|method| !manifest.offers(method));
    let missing = missing.collect::<Vec<_>>().join(", ");
    ensure!(missing.is_empty(), "cannot fill the {slot} slot: its manifest lacks {missing}");
    Ok(manifest)
}

/// Calls the `open` of the instance's slot, if it has one. A module may get many such calls.
pub async fn open_slot(instance: &Instance, connection: Connection) -> Result<()> {
    let settings = instance.parsed_settings()?;
    match instance.manifest.slot {
        Some(Slot::Limiter) => call(instance, connection, OpenLimiter { settings }).await,
        Some(Slot::LoopGuard) => call(instance, connection, OpenGuard { settings }).await,
        Some(Slot::Store) => {
            let asked = OpenStore { settings, store_version: STORE_VERSION };
            let given = call(instance, connection, asked).await?.store_version;
            ensure!(
                given == STORE_VERSION,
                "speaks store contract {given}, and this lf speaks {STORE_VERSION}"
            );
            Ok(())
        }
        _ => Ok(()),
    }
}

async fn call<M: Method>(to: &Instance, connection: Connection, params: M) -> Result<M::Output> {
    let params = to_raw_value(&params)?;
    let (settings, host_release) = (to.settings.as_deref(), host_release(&to.spec));
    let request = Request { settings, host_release, ..Request::new(M::NAME, &params) };
    let result = ask(&to.endpoint, connection, &request, &to.mask).await?;
    serde_path_to_error::deserialize(&*result)
        .with_context(|| format!("answered `{}` wrongly", M::NAME))
}
