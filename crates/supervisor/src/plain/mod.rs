//! Plain processes: an application, a database, a migration. They are the `processes` of `lf.yaml`.
//!
//! `service` tells the supervisor how one starts and stops, `ready` makes the checks that say when
//! it is ready, and `launcher` runs its command and its scripts.

mod launcher;
mod ready;
mod service;

use std::collections::BTreeMap;
use std::sync::Arc;

use lf_config::ProcessSpec;
use parking_lot::RwLock;

pub use self::launcher::{Api, ApiAccess, Resources, check};
pub use self::service::ProcessService;
use crate::supervised::Supervised;

pub type PlainProcess = Supervised<ProcessService>;

/// The set of a project's processes.
pub struct Processes {
    all: RwLock<BTreeMap<String, Arc<PlainProcess>>>,
    service: Arc<ProcessService>,
}

impl Processes {
    pub fn new(resources: Resources) -> Self {
        Self { all: RwLock::default(), service: Arc::new(ProcessService(Arc::new(resources))) }
    }

    /// Adds a process, stopped.
    pub fn add(&self, spec: Arc<ProcessSpec>) -> Arc<PlainProcess> {
        let name = spec.name.clone();
        let process = Arc::new(Supervised::new(name.clone(), Arc::clone(&self.service), spec));
        self.resources().registry.add(&process);
        self.all.write().insert(name, Arc::clone(&process));
        process
    }

    pub fn remove(&self, name: &str) {
        self.all.write().remove(name);
    }

    pub fn get(&self, name: &str) -> Option<Arc<PlainProcess>> {
        self.all.read().get(name).cloned()
    }

    /// All processes, in order of name.
    pub fn all(&self) -> Vec<Arc<PlainProcess>> {
        self.all.read().values().cloned().collect()
    }

    pub fn resources(&self) -> &Resources {
        &self.service.0
    }
}
