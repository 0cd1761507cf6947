//! Starts, stops and restarts modules by name.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use lf_base::suggest;
use lf_call::modules::{Module, ModuleError, Supervisor};
use lf_config::{ModuleSpec, Project, SlotBackend};
use lf_protocol::Kind;
use lf_yaml::Problems;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::services::Services;

/// Why a command about a module, or a reload, was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("there is no module `{name}`; {hint}")]
    Unknown { name: String, hint: String },
    #[error("lf is shutting down")]
    Closing,
    #[error(transparent)]
    Config(Problems),
    #[error(transparent)]
    Module(#[from] ModuleError),
}

pub struct ModuleCommands {
    project: Arc<Project>,
    supervisor: Arc<Supervisor>,
    shutdown: CancellationToken,
}

impl ModuleCommands {
    pub fn new(services: &Services) -> Arc<Self> {
        Arc::new(Self {
            project: Arc::clone(&services.project),
            supervisor: Arc::clone(&services.supervisor),
            shutdown: services.closing.clone(),
        })
    }

    pub fn get(&self, name: &str) -> Result<Arc<Module>, CommandError> {
        self.supervisor.module(name).ok_or_else(|| {
            let modules = self.supervisor.modules();
            let names: Vec<_> = modules.iter().map(|module| module.name()).collect();
            let name = &name[..name.floor_char_boundary(100)];
            CommandError::Unknown { name: name.to_owned(), hint: suggest::hint(name, &names) }
        })
    }

    /// Boots every module, and returns when each is ready or has failed once.
    pub async fn boot_all(&self) {
        // The project lists dependencies first, so that no dependant finds one still stopped.
        let specs = self.project.modules.iter();
        let modules: Vec<_> = specs.filter_map(|spec| self.supervisor.module(&spec.name)).collect();
        join_all(modules.iter().map(|module| self.boot(module))).await;
    }

    /// Starts a module, and those that it comes after.
    pub async fn start(&self, name: &str) -> Result<Arc<Module>, CommandError> {
        let module = self.startable(name)?;
        let dependencies = self.dependencies(&module);
        let starts = dependencies.iter().chain([&module]).map(|module| module.start());
        join_all(starts).await.into_iter().collect::<Result<(), _>>()?;
        Ok(module)
    }

    pub async fn stop(&self, name: &str) -> Result<Arc<Module>, CommandError> {
        let module = self.get(name)?;
        module.stop(Instant::now()).await?;
        Ok(module)
    }

    pub async fn restart(&self, name: &str) -> Result<Arc<Module>, CommandError> {
        let module = self.startable(name)?;
        module.restart().await?;
        Ok(module)
    }

    /// Starts a module if it is one that runs from the start.
    pub async fn boot(&self, module: &Module) -> Result<(), CommandError> {
        if self.is_in_use(&module.spec()) {
            module.boot().await?;
        }
        Ok(())
    }

    /// False only for a core module that no slot names.
    pub fn is_in_use(&self, spec: &ModuleSpec) -> bool {
        spec.kind != Some(Kind::Core) || self.fills_a_slot(&spec.name)
    }

    pub fn fills_a_slot(&self, name: &str) -> bool {
        self.project.core.values().filter_map(SlotBackend::installed).any(|backend| backend == name)
    }

    fn startable(&self, name: &str) -> Result<Arc<Module>, CommandError> {
        if self.shutdown.is_cancelled() { Err(CommandError::Closing) } else { self.get(name) }
    }

    /// Everything that `module` comes after, directly or not.
    fn dependencies(&self, module: &Module) -> Vec<Arc<Module>> {
        let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
        let mut pending = module.spec().after.clone();
        while let Some(name) = pending.pop() {
            if let Some(dependency) = self.supervisor.module(&name).filter(|_| seen.insert(name)) {
                pending.extend_from_slice(&dependency.spec().after);
                found.push(dependency);
            }
        }
        found
    }
}
