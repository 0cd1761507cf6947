//! The core slots. Four are traits, filled by a bundled module in this process or by any module
//! over the wire, and nothing above this folder can tell which. The rest are always over the wire.

mod bundled;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
pub use bundled::{BundledStore, STORE_FILE};
use bundled::{open_files, open_guard, open_limiter};
use lf_config::{Project, SlotBackend};
use lf_protocol::slots::{Files, InstallKv, KvClient, Limiter, LoopGuard, Release, Store};
use lf_protocol::{CallError, Slot};
use tokio::time::timeout;

use crate::modules::Supervisor;
pub use wire::ModuleSlot;

/// A name that no install, key or permit has.
const PROBE: &str = "@lf/probe";
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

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
    /// Opens the slots that run in this process. The others are opened as each instance starts.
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
            SlotBackend::Bundled { module, .. } => open_files(module, state_dir)?,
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

    /// Checks that the store and the limiter answer, with requests that change nothing.
    pub async fn probe(&self) -> anyhow::Result<()> {
        let kv = InstallKv::new(Arc::clone(&self.store), PROBE);
        let release = self.limiter.release(Release { permit: PROBE.into() });
        let (store, limiter) =
            tokio::join!(probe(Slot::Store, kv.get(PROBE)), probe(Slot::Limiter, release));
        store.and(limiter)
    }
}

async fn probe<T>(
    slot: Slot,
    request: impl Future<Output = Result<T, CallError>>,
) -> anyhow::Result<()> {
    match timeout(PROBE_TIMEOUT, request).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) => bail!("the {slot} failed: {}", error.message),
        Err(_) => bail!("the {slot} does not answer"),
    }
}
