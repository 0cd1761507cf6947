//! The core slots. Four are traits, filled by a bundled module in this process or by any module
//! over the wire, and nothing above this folder can tell which. The rest are always over the wire.

mod monitor;
mod secrets;
mod wire;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use lf_base::Secret;
use lf_config::{Bundled, Project, SlotBackend, SlotFactory};
use lf_protocol::slots::{
    Files, InstallKv, KvClient, Limiter, LoopGuard, OpenStore, Release, STORE_VERSION, Settings,
    Store,
};
use lf_protocol::{CallError, Slot, display_duration};
use tokio::time::{Instant, sleep, timeout};

pub use self::monitor::MonitoredStore;
use self::monitor::{PROBE, PROBE_TIMEOUT};
pub use self::wire::ModuleSlot;
use crate::modules::Supervisor;

/// The default store's file, in the state folder.
pub const STORE_FILE: &str = "state.db";
/// The default folder of stored files, in the state folder.
pub const FILES_FOLDER: &str = "files";
/// The store is polled, because no event announces that a database has come up.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub struct Slots {
    pub store: Arc<dyn Store>,
    /// The same store, for asking whether it takes writes.
    pub monitor: Arc<MonitoredStore>,
    pub limiter: Arc<dyn Limiter>,
    pub files: Arc<dyn Files>,
    pub guard: Option<Arc<dyn LoopGuard>>,
    /// Whether the guard runs in this process, and so knows of no write but those of this store's hosts.
    pub is_guard_bundled: bool,
    pub models: Option<Arc<ModuleSlot>>,
    pub judge: Option<Arc<ModuleSlot>>,
    pub ocr: Option<Arc<ModuleSlot>>,
    pub browser: Option<Arc<ModuleSlot>>,
    pub secrets: Option<Arc<ModuleSlot>>,
    pub wake: Option<Arc<ModuleSlot>>,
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
    ) -> Result<Self> {
        let backend =
            |slot| project.core.get(&slot).context(format!("nothing fills the {slot} slot"));
        let wire = |name: &str| {
            let module = supervisor.module(name).context(format!("there is no module `{name}`"))?;
            anyhow::Ok(Arc::new(ModuleSlot::new(module, project.max_body_size)))
        };
        let wired =
            |slot| project.core.get(&slot).and_then(SlotBackend::installed).map(wire).transpose();
        let (store, tenant): (Arc<dyn Store>, _) = match (bundled_store, wired(Slot::Store)?) {
            (Some(BundledStore { store, tenant, .. }), _) => (store, Tenant::Known(tenant)),
            (None, Some(wire)) => (wire.clone(), Tenant::Of(wire)),
            (None, None) => bail!("nothing fills the store slot"),
        };
        let monitor = MonitoredStore::new(store);
        let store: Arc<dyn Store> = monitor.clone();
        let limiter: Arc<dyn Limiter> = match backend(Slot::Limiter)? {
            SlotBackend::Installed(name) => wire(name)?,
            SlotBackend::Bundled { module: Bundled { name, fills, .. }, settings } => {
                let Some(SlotFactory::Limiter(make)) = fills else {
                    bail!("{name} is not a limiter")
                };
                let limiter = make(project.location.state_dir.clone());
                let opened = limiter.open(exposed(settings)).await;
                opened.map_err(|error| anyhow!("cannot open the limiter: {}", error.message))?;
                limiter
            }
        };
        let files: Arc<dyn Files> = match backend(Slot::Files)? {
            SlotBackend::Installed(name) => wire(name)?,
            SlotBackend::Bundled { module, .. } => match module.fills {
                Some(SlotFactory::Files(make)) => {
                    make(project.location.state_dir.join(FILES_FOLDER), Arc::clone(&store))
                }
                _ => bail!("{} keeps no files", module.name),
            },
        };
        let guard: Option<Arc<dyn LoopGuard>> = match project.core.get(&Slot::LoopGuard) {
            Some(SlotBackend::Installed(name)) => Some(wire(name)?),
            Some(SlotBackend::Bundled { module: Bundled { name, fills, .. }, settings }) => {
                let Some(SlotFactory::LoopGuard(make)) = fills else {
                    bail!("{name} is not a loop guard")
                };
                let guard = make(Arc::clone(&store));
                let opened = guard.open(exposed(settings)).await;
                opened.map_err(|error| anyhow!("cannot open the loop guard: {}", error.message))?;
                Some(guard)
            }
            None => None,
        };
        let (models, judge) = (wired(Slot::Models)?, wired(Slot::Judge)?);
        let (ocr, browser) = (wired(Slot::Ocr)?, wired(Slot::Browser)?);
        let (secrets, wake) = (wired(Slot::Secrets)?, wired(Slot::Wake)?);
        Ok(Self {
            store,
            monitor,
            limiter,
            files,
            guard,
            is_guard_bundled: matches!(backend(Slot::LoopGuard), Ok(SlotBackend::Bundled { .. })),
            models,
            judge,
            ocr,
            browser,
            secrets,
            wake,
            tenant,
        })
    }

    /// The name of the store's contents, under which this project's documents are kept.
    pub async fn tenant(&self) -> Result<String, CallError> {
        match &self.tenant {
            Tenant::Known(tenant) => Ok(tenant.clone()),
            Tenant::Of(store) => store.tenant().await,
        }
    }

    /// Checks that the store and the limiter answer, with requests that change nothing. A failure of
    /// the limiter is returned, and one of the store goes to the [`monitor`](Self::monitor).
    pub async fn probe(&self) -> Result<()> {
        let kv = InstallKv::new(Arc::clone(&self.store), PROBE);
        let release = self.limiter.release(Release { permit: PROBE.into() });
        // A shared store can turn read-only while this host writes nothing. A delete shows that.
        let request = async {
            match self.store.is_shared() {
                true => kv.delete(PROBE).await.map(drop),
                false => kv.get(PROBE).await.map(drop),
            }
        };
        let (store, limiter) =
            tokio::join!(probe(Slot::Store, request), probe(Slot::Limiter, release));
        if let Err(error) = store {
            self.monitor.report_failing(&error.to_string());
        }
        limiter
    }
}

async fn probe<T>(slot: Slot, request: impl Future<Output = Result<T, CallError>>) -> Result<()> {
    match timeout(PROBE_TIMEOUT, request).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) => bail!("the {slot} failed: {}", error.message),
        Err(_) => bail!("the {slot} does not answer"),
    }
}

pub struct BundledStore {
    pub store: Arc<dyn Store>,
    pub tenant: String,
    /// Where a store that is not shared keeps its data.
    pub file: Option<PathBuf>,
}

impl BundledStore {
    /// The project's store, unless an installed module fills the slot.
    pub async fn of(project: &Project, timeout: Duration) -> Result<Option<Self>> {
        let Some(SlotBackend::Bundled { module, settings }) = project.core.get(&Slot::Store) else {
            return Ok(None);
        };
        Self::open(module, settings, &project.location.state_dir, timeout).await.map(Some)
    }

    /// The store keeps its file, if it has one, in `folder`. A shared store that cannot be reached
    /// is retried until `timeout`.
    pub async fn open(
        Bundled { name, fills, .. }: &Bundled,
        settings: &BTreeMap<String, Secret>,
        folder: &Path,
        timeout: Duration,
    ) -> Result<Self> {
        let Some(SlotFactory::Store(make)) = fills else { bail!("{name} is not a store") };
        let store = make(folder.join(STORE_FILE));
        let (started, mut has_warned) = (Instant::now(), false);
        loop {
            let request = OpenStore { settings: exposed(settings), store_version: STORE_VERSION };
            let error = match store.open(request).await {
                Ok(opened) => {
                    let name = settings.get("path").map_or(STORE_FILE, Secret::expose);
                    let file = (!store.is_shared()).then(|| folder.join(name));
                    return Ok(Self { store, tenant: opened.tenant, file });
                }
                Err(error) => error,
            };
            if !error.retryable || !store.is_shared() || started.elapsed() >= timeout {
                bail!("cannot open the store: {}", error.message);
            }
            if !std::mem::replace(&mut has_warned, true) {
                let timeout = display_duration(timeout);
                tracing::warn!("waiting up to {timeout} for the store: {}", error.message);
            }
            sleep(RETRY_INTERVAL).await;
        }
    }
}

fn exposed(settings: &BTreeMap<String, Secret>) -> Settings {
    settings.iter().map(|(name, value)| (name.clone(), value.expose().into())).collect()
}
