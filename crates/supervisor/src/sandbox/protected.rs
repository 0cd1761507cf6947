//! What a host keeps from its modules.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use lf_config::{Project, Sandbox};

use super::enforcer::{Confinement, Enforcer};
use super::plan::{self, RequiredPaths};
use super::private::PrivatePaths;

/// The paths that no sandboxed process may reach, whatever it lists. Clones share one set.
#[derive(Clone)]
pub struct Protected {
    paths: Arc<PrivatePaths>,
    /// Made when the first process needs the standard sandbox.
    enforcer: Arc<OnceLock<Enforcer>>,
}

impl Protected {
    pub fn of(project: &Project, socket_dirs: &[&Path]) -> Self {
        Self { paths: Arc::new(PrivatePaths::of(project, socket_dirs)), enforcer: Arc::default() }
    }

    /// Protects a folder from the processes that start later.
    pub fn add(&self, folder: &Path) {
        self.paths.add([folder.into()]);
    }

    /// Protects the files that a reload has named, also from running processes where that can be
    /// done. The earlier files stay protected.
    pub fn add_project(&self, project: &Project) {
        self.paths.add_project(project);
        if let Some(enforcer) = self.enforcer.get() {
            enforcer.update();
        }
    }

    /// What the standard sandbox cannot do on this machine, once a process has needed it.
    pub fn warning(&self) -> Option<&'static str> {
        self.enforcer.get()?.warning()
    }

    pub(crate) fn standard(&self, required: &RequiredPaths<'_>) -> anyhow::Result<Confinement> {
        let create = || {
            let enforcer = Enforcer::new(&self.paths);
            enforcer.warning().inspect(|warning| tracing::warn!("{warning}"));
            enforcer
        };
        self.enforcer.get_or_init(create).confine(required)
    }

    pub(crate) fn strict(
        &self,
        required: &RequiredPaths<'_>,
        listed: &Sandbox,
    ) -> anyhow::Result<Confinement> {
        Confinement::strict(&plan::strict(required, listed, &self.paths)?)
    }
}
