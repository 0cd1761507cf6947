//! The set of a project's modules.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::future::{join, join_all};
use lf_config::ModuleSpec;
use lf_protocol::Manifest;
use lf_supervisor::logs::LogBuffer;
use lf_supervisor::{KILL_TIMEOUT, Reaper, Registry, Supervised};
use parking_lot::RwLock;
use tokio::time::{Instant, timeout};

use super::process::{HostInfo, Keyring, Process, Spawner};
use super::service::{Installs, ModuleService};

/// A supervised module. [`Supervised`] has the methods that start, stop and lease it.
pub struct Module(Arc<Supervised<ModuleService>>);

impl Module {
    /// The last manifest that was read, even if the instance that gave it has gone.
    pub fn manifest(&self) -> Option<Arc<Manifest>> {
        self.view().description.clone()
    }

    /// As [`manifest`](Self::manifest), but starts a lazy module if it has never run.
    pub async fn known_manifest(&self) -> Result<Arc<Manifest>, impl Display> {
        match self.manifest() {
            Some(manifest) => Ok(manifest),
            None => self.ready().await.map(|instance| Arc::clone(&instance.manifest)),
        }
    }
}

impl Deref for Module {
    type Target = Supervised<ModuleService>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub struct Supervisor {
    pub keyring: Arc<Keyring>,
    modules: RwLock<BTreeMap<String, Arc<Module>>>,
    service: Arc<ModuleService>,
}

impl Supervisor {
    pub fn new(
        reaper: Arc<Reaper>,
        registry: Registry,
        log_buffer: Arc<LogBuffer>,
        installs: impl Installs + 'static,
        host_info: HostInfo,
    ) -> Arc<Self> {
        let keyring = Arc::new(Keyring::default());
        let service = Arc::new(ModuleService {
            host_info,
            spawner: Spawner {
                reaper,
                log_buffer,
                keyring: keyring.clone(),
                socket_count: 0.into(),
                turn: tokio::sync::Mutex::default(),
            },
            installs: Box::new(installs),
            registry,
        });
        Arc::new(Self { keyring, modules: RwLock::default(), service })
    }

    /// Adds a module, stopped.
    pub fn add(&self, spec: Arc<ModuleSpec>) -> Arc<Module> {
        let supervised = Supervised::new(spec.name.clone(), Arc::clone(&self.service), spec);
        let module = Arc::new(Module(Arc::new(supervised)));
        self.service.registry.add(&module.0);
        self.modules.write().insert(module.name().to_owned(), Arc::clone(&module));
        module
    }

    pub fn remove(&self, name: &str) {
        self.modules.write().remove(name);
    }

    pub fn module(&self, name: &str) -> Option<Arc<Module>> {
        self.modules.read().get(name).cloned()
    }

    /// All modules, in order of name.
    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.modules.read().values().cloned().collect()
    }

    /// Spawns a module's process with no handshake and no restarts, for the conformance checks.
    pub async fn spawn_unsupervised(
        &self,
        host_info: &HostInfo,
        spec: &ModuleSpec,
        config: &lf_config::Process,
    ) -> anyhow::Result<Process> {
        self.service.spawner.spawn(host_info, spec, config).await
    }

    pub fn reaper(&self) -> &Reaper {
        &self.service.spawner.reaper
    }

    /// Stops every module with no drain and no grace.
    pub async fn kill_all(&self) {
        let (modules, reaper) = (self.modules(), self.reaper());
        let stops = join_all(modules.iter().map(|module| module.stop(Instant::now())));
        // The stops are sent first, so that the kills are not taken for crashes.
        let _ = timeout(KILL_TIMEOUT, join(stops, async { reaper.kill_all() })).await;
    }
}
