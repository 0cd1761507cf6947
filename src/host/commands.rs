//! Starts, stops and restarts modules and processes by name.

use std::sync::Arc;

use futures_util::future::{join, join_all};
use lf_base::suggest;
use lf_call::modules::{Module, ModuleError, Supervisor};
use lf_config::{ModuleSpec, Project, SlotBackend};
use lf_protocol::Kind;
use lf_supervisor::plain::PlainProcess;
use lf_yaml::Problems;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::processes::Processes;
use super::services::Services;
use super::units::{self, Unit};

/// Why a command about a module or a process, or a reload, was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("there is no {noun} `{name}`; {hint}")]
    Unknown { noun: &'static str, name: String, hint: String },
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
    processes: Arc<Processes>,
    shutdown: CancellationToken,
}

impl ModuleCommands {
    pub fn new(services: &Services) -> Arc<Self> {
        Arc::new(Self {
            project: Arc::clone(&services.project),
            supervisor: Arc::clone(&services.supervisor),
            processes: Arc::clone(&services.processes),
            shutdown: services.closing.clone(),
        })
    }

    pub fn get(&self, name: &str) -> Result<Arc<Module>, CommandError> {
        self.supervisor.module(name).ok_or_else(|| unknown("module", name, &self.module_units()))
    }

    pub fn process(&self, name: &str) -> Result<Arc<PlainProcess>, CommandError> {
        self.processes.get(name).ok_or_else(|| unknown("process", name, &self.processes.units()))
    }

    pub fn unit(&self, name: &str) -> Result<Unit, CommandError> {
        self.find(name).ok_or_else(|| {
            let processes = self.processes.units();
            let noun = if processes.is_empty() { "module" } else { "module or process" };
            unknown(noun, name, &[self.module_units(), processes].concat())
        })
    }

    pub fn find(&self, name: &str) -> Option<Unit> {
        let process = self.processes.get(name).map(Unit::Process);
        process.or_else(|| self.supervisor.module(name).map(Unit::Module))
    }

    fn module_units(&self) -> Vec<Unit> {
        self.supervisor.modules().into_iter().map(Unit::Module).collect()
    }

    /// Every module, and the processes that the modules come after, dependencies first.
    pub fn modules_with_dependencies(&self) -> Vec<Unit> {
        self.with_dependencies(&self.module_units())
    }

    fn with_dependencies(&self, units: &[Unit]) -> Vec<Unit> {
        let names = Vec::from_iter(units.iter().map(|unit| unit.name().to_owned()));
        units::with_dependencies(&names, |name| self.find(name))
    }

    /// Boots every module and process, and returns when each is ready or has failed once.
    /// `after_modules` does not wait for the processes that no module needs.
    pub async fn boot_all(&self, after_modules: impl Future<Output = ()>) {
        let first = self.modules_with_dependencies();
        let rest = units::without(self.with_dependencies(&self.processes.units()), &first);
        let modules = async {
            join_all(first.iter().map(|unit| self.boot_unit(unit))).await;
            after_modules.await;
        };
        join(modules, join_all(rest.iter().map(|unit| self.boot_unit(unit)))).await;
    }

    /// Starts a module or a process, and all that it comes after.
    pub async fn start(&self, name: &str) -> Result<(), CommandError> {
        Ok(units::start_all(&self.with_dependencies(&[self.startable(name)?])).await?)
    }

    pub async fn stop(&self, name: &str) -> Result<(), CommandError> {
        Ok(self.unit(name)?.stop(Instant::now()).await?)
    }

    pub async fn restart(&self, name: &str) -> Result<(), CommandError> {
        Ok(self.startable(name)?.restart().await?)
    }

    /// Starts a module or a process if it is one that runs from the start.
    pub async fn boot_unit(&self, unit: &Unit) -> Result<(), CommandError> {
        match unit {
            Unit::Module(module) => self.boot(module).await,
            Unit::Process(process) if process.spec().is_manual => Ok(()),
            Unit::Process(process) => Ok(process.boot().await?),
        }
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

    fn startable(&self, name: &str) -> Result<Unit, CommandError> {
        if self.shutdown.is_cancelled() { Err(CommandError::Closing) } else { self.unit(name) }
    }
}

fn unknown(noun: &'static str, name: &str, known: &[Unit]) -> CommandError {
    let name = &name[..name.floor_char_boundary(100)];
    let hint = suggest::hint(name, &Vec::from_iter(known.iter().map(Unit::name)));
    CommandError::Unknown { noun, name: name.to_owned(), hint }
}
