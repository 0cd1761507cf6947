//! A project's processes. They are built before the rest of a host, since the store may need one.

use std::ops::Deref;
use std::sync::Arc;

use anyhow::Context;
use lf_config::Project;
use lf_supervisor::logs::{Console, LogBuffer};
use lf_supervisor::plain::{self, Resources};
use lf_supervisor::{Protected, Reaper, Registry};

use super::api_gate::ApiGate;
use super::units::{self, Unit};

pub struct Processes {
    pub api_gate: Arc<ApiGate>,
    set: plain::Processes,
    /// The project's `core.after`.
    core_after: Vec<String>,
}

impl Deref for Processes {
    type Target = plain::Processes;

    fn deref(&self) -> &Self::Target {
        &self.set
    }
}

impl Processes {
    /// Starts the guardian, but no process.
    pub fn new(
        project: &Project,
        protected: Protected,
        log_buffer: Arc<LogBuffer>,
    ) -> anyhow::Result<Arc<Self>> {
        let reaper = Reaper::start().context("cannot start the guardian process")?;
        let (registry, api_gate) = (Registry::default(), Arc::new(ApiGate::default()));
        let api = Arc::clone(&api_gate) as _;
        let set = plain::Processes::new(Resources { reaper, registry, log_buffer, protected, api });
        project.processes.iter().for_each(|spec| drop(set.add(Arc::clone(spec))));
        Ok(Arc::new(Self { api_gate, set, core_after: project.core_after.clone() }))
    }

    pub fn units(&self) -> Vec<Unit> {
        self.all().into_iter().map(Unit::Process).collect()
    }

    /// The processes that the slots need, dependencies first.
    pub fn core(&self) -> Vec<Unit> {
        units::with_dependencies(&self.core_after, |name| self.get(name).map(Unit::Process))
    }

    pub async fn start_core(&self) -> anyhow::Result<()> {
        units::start_all(&self.core()).await.context("cannot open the slots (core.after)")
    }

    /// Stops these processes for good, each after those that come after it.
    pub async fn stop(units: &[Unit]) {
        let stop = async |unit: &Unit| {
            if let Unit::Process(process) = unit {
                process.stop_permanently().await;
            }
        };
        units::stop_in_reverse(units, Unit::comes_after, stop).await;
    }

    pub async fn stop_all(&self) {
        Self::stop(&self.units()).await;
    }

    /// Runs `work`, which opens the store without a host, beside the processes that the store needs.
    pub async fn beside_core<T>(
        project: &Project,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let has_host = || lf_client::Client::at(&project.location).is_ok();
        if project.core_after.is_empty() || has_host() {
            return work.await;
        }
        let log_buffer = LogBuffer::new(Console::silent());
        let processes = Self::new(project, Protected::of(project, &[]), log_buffer)?;
        let outcome = async { processes.start_core().await.map(|()| work)?.await }.await;
        processes.stop_all().await;
        outcome
    }
}
