//! Checks that a core module can fill its slot, and opens the slot.

use anyhow::{Context, bail, ensure};
use lf_http::Connection;
use lf_protocol::methods::Method;
use lf_protocol::slots::{
    OpenGuard, OpenLimiter, OpenStore, STORE_VERSION, Settings, required_methods,
};
use lf_protocol::{Manifest, Request, Slot};
use serde::Deserialize;
use serde_json::value::to_raw_value;

use super::instance::Instance;
use super::request::ask;

pub fn check_slot(slot: Slot, manifest: &Manifest) -> anyhow::Result<()> {
    if let Some(other) = manifest.slot.filter(|&other| other != slot) {
        bail!("fills the {other} slot by its manifest, not the {slot} slot");
    }
    let missing: Vec<_> =
        required_methods(slot).iter().copied().filter(|method| !manifest.offers(method)).collect();
    ensure!(
        missing.is_empty(),
        "cannot fill the {slot} slot: its manifest lacks {}",
        missing.join(", ")
    );
    Ok(())
}

/// Calls the `open` of the instance's slot, if it has one. A module may get many such calls.
pub async fn open_slot(instance: &Instance, connection: Connection) -> anyhow::Result<()> {
    let settings =
        instance.settings.as_deref().map(Settings::deserialize).transpose()?.unwrap_or_default();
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

async fn call<M: Method>(
    instance: &Instance,
    connection: Connection,
    params: M,
) -> anyhow::Result<M::Output> {
    let params = to_raw_value(&params)?;
    let request =
        Request { settings: instance.settings.as_deref(), ..Request::new(M::NAME, &params) };
    let result = ask(&instance.endpoint, connection, &request, &instance.mask).await?;
    serde_path_to_error::deserialize(&*result)
        .with_context(|| format!("answered `{}` wrongly", M::NAME))
}
