//! A bundled store, open in this process.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use lf_base::Secret;
use lf_config::{Bundled, Project, SlotBackend, SlotFactory};
use lf_protocol::slots::{OpenStore, STORE_VERSION, Store};
use lf_protocol::{Slot, display_duration};
use tokio::time::{Instant, sleep};

use super::exposed;

/// The default store's file, in the state folder.
pub const STORE_FILE: &str = "state.db";
/// No event announces that a database has come up.
const PAUSE: Duration = Duration::from_millis(250);

pub struct BundledStore {
    pub store: Arc<dyn Store>,
    pub tenant: String,
}

impl BundledStore {
    /// The project's store, unless a module of its own fills the slot.
    pub async fn of(project: &Project, patience: Duration) -> anyhow::Result<Option<Self>> {
        let Some(SlotBackend::Bundled { module, settings }) = project.core.get(&Slot::Store) else {
            return Ok(None);
        };
        Self::open(module, settings, &project.location.state_dir, patience).await.map(Some)
    }

    /// The store keeps any file of its own in `folder`. A shared one that is away is waited for.
    pub async fn open(
        Bundled { name, fills, .. }: &Bundled,
        settings: &BTreeMap<String, Secret>,
        folder: &Path,
        patience: Duration,
    ) -> anyhow::Result<Self> {
        let Some(SlotFactory::Store(make)) = fills else { bail!("{name} is not a store") };
        let (store, started, mut is_told) = (make(folder.join(STORE_FILE)), Instant::now(), false);
        loop {
            let request = OpenStore { settings: exposed(settings), store_version: STORE_VERSION };
            let error = match store.open(request).await {
                Ok(opened) => return Ok(Self { store, tenant: opened.tenant }),
                Err(error) => error,
            };
            if !error.retryable || !store.is_shared() || started.elapsed() >= patience {
                bail!("cannot open the store: {}", error.message);
            }
            if !std::mem::replace(&mut is_told, true) {
                tracing::warn!(
                    "waiting up to {} for the store: {}",
                    display_duration(patience),
                    error.message
                );
            }
            sleep(PAUSE).await;
        }
    }
}
