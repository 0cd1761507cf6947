//! Opens the bundled modules that fill a slot in this process.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use lf_base::Secret;
use lf_config::{Bundled, Project, SlotBackend, SlotFactory};
use lf_protocol::slots::{Files, Limiter, LoopGuard, OpenStore, STORE_VERSION, Settings, Store};
use lf_protocol::{Slot, display_duration};
use tokio::time::{Instant, sleep};

/// The default store's file, in the state folder.
pub const STORE_FILE: &str = "state.db";
/// The store is polled, because no event announces that a database has come up.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub struct BundledStore {
    pub store: Arc<dyn Store>,
    pub tenant: String,
}

impl BundledStore {
    /// The project's store, unless an installed module fills the slot.
    pub async fn of(project: &Project, timeout: Duration) -> anyhow::Result<Option<Self>> {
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
    ) -> anyhow::Result<Self> {
        let Some(SlotFactory::Store(make)) = fills else { bail!("{name} is not a store") };
        let store = make(folder.join(STORE_FILE));
        let (started, mut has_warned) = (Instant::now(), false);
        loop {
            let request = OpenStore { settings: exposed(settings), store_version: STORE_VERSION };
            let error = match store.open(request).await {
                Ok(opened) => return Ok(Self { store, tenant: opened.tenant }),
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

pub async fn open_limiter(
    Bundled { name, fills, .. }: &Bundled,
    settings: &BTreeMap<String, Secret>,
) -> anyhow::Result<Arc<dyn Limiter>> {
    let Some(SlotFactory::Limiter(make)) = fills else { bail!("{name} is not a limiter") };
    let limiter = make();
    let opened = limiter.open(exposed(settings)).await;
    opened.map_err(|error| anyhow!("cannot open the limiter: {}", error.message))?;
    Ok(limiter)
}

pub fn open_files(
    Bundled { name, fills, .. }: &Bundled,
    folder: &Path,
) -> anyhow::Result<Arc<dyn Files>> {
    let Some(SlotFactory::Files(make)) = fills else { bail!("{name} keeps no files") };
    Ok(make(folder.join("files")))
}

pub async fn open_guard(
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
