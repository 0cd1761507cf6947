//! The core slots. Each is a trait, filled by a bundled module in this process or by any module
//! over the wire, and nothing above this folder can tell which.

mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use lf_protocol::Slot;
use lf_protocol::slots::{Limiter, OpenStore, STORE_VERSION, Settings, Store};

use crate::bundled::{self, InProcess};
use crate::config::{Filler, Project, Secret};
use crate::supervisor::Supervisor;
use wire::Wire;

pub struct Slots {
    pub store: Arc<dyn Store>,
    pub limiter: Arc<dyn Limiter>,
}

impl Slots {
    /// Opens those that run in this process. The others are opened as each copy of them starts.
    pub async fn open(project: &Project, supervisor: &Supervisor) -> anyhow::Result<Self> {
        let filler = |slot| {
            project.core.get(&slot).with_context(|| format!("nothing fills the {slot} slot"))
        };
        let wire = |name: &str| {
            let module =
                supervisor.module(name).with_context(|| format!("there is no module `{name}`"))?;
            anyhow::Ok(Arc::new(Wire::new(module, project.max_body_size)))
        };
        let store = match filler(Slot::Store)? {
            Filler::Installed(name) => wire(name)?,
            Filler::Bundled { name, settings } => {
                open_store(name, settings, &project.location.state_dir).await?
            }
        };
        let limiter = match filler(Slot::Limiter)? {
            Filler::Installed(name) => wire(name)?,
            Filler::Bundled { name, settings } => open_limiter(name, settings).await?,
        };
        Ok(Self { store, limiter })
    }
}

/// The bundled store of this name, which keeps any file of its own in `folder`.
pub async fn open_store(
    name: &str,
    settings: &BTreeMap<String, Secret>,
    folder: &std::path::Path,
) -> anyhow::Result<Arc<dyn Store>> {
    let Some(InProcess::Store(make)) = in_process(name) else { bail!("{name} is not a store") };
    let store = make(folder.join("state.db"));
    let opened =
        store.open(OpenStore { settings: exposed(settings), store_version: STORE_VERSION }).await;
    opened.map_err(|error| anyhow!("cannot open the store: {}", error.message))?;
    Ok(store)
}

async fn open_limiter(
    name: &str,
    settings: &BTreeMap<String, Secret>,
) -> anyhow::Result<Arc<dyn Limiter>> {
    let Some(InProcess::Limiter(make)) = in_process(name) else { bail!("{name} is not a limiter") };
    let limiter = make();
    let opened = limiter.open(exposed(settings)).await;
    opened.map_err(|error| anyhow!("cannot open the limiter: {}", error.message))?;
    Ok(limiter)
}

fn in_process(name: &str) -> Option<InProcess> {
    bundled::find(name).ok()?.in_process
}

fn exposed(settings: &BTreeMap<String, Secret>) -> Settings {
    settings.iter().map(|(name, value)| (name.clone(), value.expose().into())).collect()
}
