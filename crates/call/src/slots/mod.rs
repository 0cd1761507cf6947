//! The core slots. Four are traits, filled by a bundled module in this process or by any module
//! over the wire, and nothing above this folder can tell which. The rest are always over the wire.

mod bundled_store;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
pub use bundled_store::{BundledStore, STORE_FILE};
use lf_base::Secret;
use lf_config::{Bundled, Project, SlotBackend, SlotFactory};
use lf_protocol::slots::{Files, KvCall, KvOp, Limiter, LoopGuard, Release, Settings, Store};
use lf_protocol::{CallError, Slot};
use tokio::time::timeout;

use crate::modules::Supervisor;
pub use wire::ModuleSlot;

/// The name of no install, key or permit.
const PROBE: &str = "@lf/probe";
const PROBE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Slots {
    pub store: Arc<dyn Store>,
    pub limiter: Arc<dyn Limiter>,
    pub files: Arc<dyn Files>,
    pub guard: Option<Arc<dyn LoopGuard>>,
    pub models: Option<Arc<ModuleSlot>>,
    pub judge: Option<Arc<ModuleSlot>>,
    pub ocr: Option<Arc<ModuleSlot>>,
    pub browser: Option<Arc<ModuleSlot>>,
    tenant: Tenant,
}

enum Tenant {
    Known(String),
    /// A store that is a module may come back with other contents, so it is asked each time.
    Of(Arc<ModuleSlot>),
}

impl Slots {
    /// Opens those that run in this process. The others are opened as each copy of them starts.
    pub async fn open(
        project: &Project,
        bundled_store: Option<BundledStore>,
        supervisor: &Supervisor,
    ) -> anyhow::Result<Self> {
        let state_dir = &project.location.state_dir;
        let backend = |slot| {
            project.core.get(&slot).with_context(|| format!("nothing fills the {slot} slot"))
        };
        let wire = |name: &str| {
            let module =
                supervisor.module(name).with_context(|| format!("there is no module `{name}`"))?;
            anyhow::Ok(Arc::new(ModuleSlot::new(module, project.max_body_size)))
        };
        let wired =
            |slot| project.core.get(&slot).and_then(SlotBackend::installed).map(wire).transpose();
        let (store, tenant): (Arc<dyn Store>, _) = match (bundled_store, wired(Slot::Store)?) {
            (Some(BundledStore { store, tenant }), _) => (store, Tenant::Known(tenant)),
            (None, Some(wire)) => (wire.clone(), Tenant::Of(wire)),
            (None, None) => bail!("nothing fills the store slot"),
        };
        let limiter = match backend(Slot::Limiter)? {
            SlotBackend::Installed(name) => wire(name)?,
            SlotBackend::Bundled { module, settings } => open_limiter(module, settings).await?,
        };
        let files = match backend(Slot::Files)? {
            SlotBackend::Installed(name) => wire(name)?,
            SlotBackend::Bundled { module, .. } => files_in(module, state_dir)?,
        };
        let guard: Option<Arc<dyn LoopGuard>> = match project.core.get(&Slot::LoopGuard) {
            Some(SlotBackend::Installed(name)) => Some(wire(name)?),
            Some(SlotBackend::Bundled { module, settings }) => {
                Some(open_guard(module, settings).await?)
            }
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

    /// Asks the store and the limiter something that changes nothing, and says why one did not answer.
    pub async fn probe(&self) -> anyhow::Result<()> {
        let read =
            self.store.kv(KvCall { install: PROBE.into(), op: KvOp::Get { key: PROBE.into() } });
        let release = self.limiter.release(Release { permit: PROBE.into() });
        let (read, release) =
            tokio::join!(timeout(PROBE_PATIENCE, read), timeout(PROBE_PATIENCE, release));
        for (slot, outcome) in
            [(Slot::Store, read.map(|it| it.map(drop))), (Slot::Limiter, release)]
        {
            let outcome = outcome.map_err(|_| anyhow!("the {slot} does not answer"))?;
            outcome.map_err(|error| anyhow!("the {slot} failed: {}", error.message))?;
        }
        Ok(())
    }
}

async fn open_limiter(
    Bundled { name, fills, .. }: &Bundled,
    settings: &BTreeMap<String, Secret>,
) -> anyhow::Result<Arc<dyn Limiter>> {
    let Some(SlotFactory::Limiter(make)) = fills else { bail!("{name} is not a limiter") };
    let limiter = make();
    let opened = limiter.open(exposed(settings)).await;
    opened.map_err(|error| anyhow!("cannot open the limiter: {}", error.message))?;
    Ok(limiter)
}

fn files_in(
    Bundled { name, fills, .. }: &Bundled,
    folder: &Path,
) -> anyhow::Result<Arc<dyn Files>> {
    let Some(SlotFactory::Files(make)) = fills else { bail!("{name} keeps no files") };
    Ok(make(folder.join("files")))
}

async fn open_guard(
    Bundled { name, fills, .. }: &Bundled,
    settings: &BTreeMap<String, Secret>,
) -> anyhow::Result<Arc<dyn LoopGuard>> {
    let Some(SlotFactory::LoopGuard(make)) = fills else { bail!("{name} is not a loop guard") };
    let guard = make();
    let opened = guard.open(exposed(settings)).await;
    opened.map_err(|error| anyhow!("cannot open the loop guard: {}", error.message))?;
    Ok(guard)
}

fn exposed(settings: &BTreeMap<String, Secret>) -> Settings {
    settings.iter().map(|(name, value)| (name.clone(), value.expose().into())).collect()
}
