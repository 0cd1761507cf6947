//! The core slots. Four are traits, filled by a bundled module in this process or by any module
//! over the wire, and nothing above this folder can tell which. The rest are always over the wire.

mod wire;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use lf_protocol::slots::{Files, Limiter, LoopGuard, OpenStore, STORE_VERSION, Settings, Store};
use lf_protocol::{CallError, Slot};

use crate::bundled::{self, Filling};
use crate::config::{Filler, Project, Secret};
use crate::supervisor::Supervisor;
pub use wire::Wire;

/// The bundled store's file, in the state folder.
pub const STORE_FILE: &str = "state.db";

pub struct Slots {
    pub store: Arc<dyn Store>,
    pub limiter: Arc<dyn Limiter>,
    pub files: Arc<dyn Files>,
    pub guard: Option<Arc<dyn LoopGuard>>,
    pub models: Option<Arc<Wire>>,
    pub judge: Option<Arc<Wire>>,
    pub ocr: Option<Arc<Wire>>,
    pub browser: Option<Arc<Wire>>,
    tenant: Tenant,
}

enum Tenant {
    Known(String),
    /// A store that is a module may come back with other contents, so it is asked each time.
    Of(Arc<Wire>),
}

impl Slots {
    /// Opens those that run in this process. The others are opened as each copy of them starts.
    pub async fn open(project: &Project, supervisor: &Supervisor) -> anyhow::Result<Self> {
        let state_dir = &project.location.state_dir;
        let filler = |slot| {
            project.core.get(&slot).with_context(|| format!("nothing fills the {slot} slot"))
        };
        let wire = |name: &str| {
            let module =
                supervisor.module(name).with_context(|| format!("there is no module `{name}`"))?;
            anyhow::Ok(Arc::new(Wire::new(module, project.max_body_size)))
        };
        let wired =
            |slot| project.core.get(&slot).and_then(Filler::installed).map(wire).transpose();
        let (store, tenant): (Arc<dyn Store>, _) = match filler(Slot::Store)? {
            Filler::Installed(name) => (wire(name)?, Tenant::Of(wire(name)?)),
            Filler::Bundled { name, settings } => {
                let (store, tenant) = open_with_tenant(name, settings, state_dir).await?;
                (store, Tenant::Known(tenant))
            }
        };
        let limiter = match filler(Slot::Limiter)? {
            Filler::Installed(name) => wire(name)?,
            Filler::Bundled { name, settings } => open_limiter(name, settings).await?,
        };
        let files = match filler(Slot::Files)? {
            Filler::Installed(name) => wire(name)?,
            Filler::Bundled { name, .. } => files_in(name, state_dir)?,
        };
        let guard: Option<Arc<dyn LoopGuard>> = match project.core.get(&Slot::LoopGuard) {
            Some(Filler::Installed(name)) => Some(wire(name)?),
            Some(Filler::Bundled { name, settings }) => Some(open_guard(name, settings).await?),
            None => None,
        };
        let (models, judge) = (wired(Slot::Models)?, wired(Slot::Judge)?);
        let (ocr, browser) = (wired(Slot::Ocr)?, wired(Slot::Browser)?);
        Ok(Self { store, limiter, files, guard, models, judge, ocr, browser, tenant })
    }

    /// The name of the store's contents, under which this project's documents are kept.
    pub async fn tenant(&self) -> Result<String, CallError> {
        match &self.tenant {
            Tenant::Known(tenant) => Ok(tenant.clone()),
            Tenant::Of(store) => store.tenant().await,
        }
    }
}

/// The bundled store of this name, which keeps any file of its own in `folder`.
pub async fn open_store(
    name: &str,
    settings: &BTreeMap<String, Secret>,
    folder: &Path,
) -> anyhow::Result<Arc<dyn Store>> {
    Ok(open_with_tenant(name, settings, folder).await?.0)
}

async fn open_with_tenant(
    name: &str,
    settings: &BTreeMap<String, Secret>,
    folder: &Path,
) -> anyhow::Result<(Arc<dyn Store>, String)> {
    let Some(Filling::Store(make)) = filling(name) else { bail!("{name} is not a store") };
    let store = make(folder.join(STORE_FILE));
    let opened =
        store.open(OpenStore { settings: exposed(settings), store_version: STORE_VERSION }).await;
    let opened = opened.map_err(|error| anyhow!("cannot open the store: {}", error.message))?;
    Ok((store, opened.tenant))
}

async fn open_limiter(
    name: &str,
    settings: &BTreeMap<String, Secret>,
) -> anyhow::Result<Arc<dyn Limiter>> {
    let Some(Filling::Limiter(make)) = filling(name) else { bail!("{name} is not a limiter") };
    let limiter = make();
    let opened = limiter.open(exposed(settings)).await;
    opened.map_err(|error| anyhow!("cannot open the limiter: {}", error.message))?;
    Ok(limiter)
}

fn files_in(name: &str, folder: &Path) -> anyhow::Result<Arc<dyn Files>> {
    let Some(Filling::Files(make)) = filling(name) else { bail!("{name} keeps no files") };
    Ok(make(folder.join("files")))
}

async fn open_guard(
    name: &str,
    settings: &BTreeMap<String, Secret>,
) -> anyhow::Result<Arc<dyn LoopGuard>> {
    let Some(Filling::LoopGuard(make)) = filling(name) else { bail!("{name} is not a loop guard") };
    let guard = make();
    let opened = guard.open(exposed(settings)).await;
    opened.map_err(|error| anyhow!("cannot open the loop guard: {}", error.message))?;
    Ok(guard)
}

fn filling(name: &str) -> Option<Filling> {
    bundled::find(name).ok()?.fills
}

fn exposed(settings: &BTreeMap<String, Secret>) -> Settings {
    settings.iter().map(|(name, value)| (name.clone(), value.expose().into())).collect()
}
