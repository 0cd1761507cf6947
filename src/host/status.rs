//! A host's status and readiness, and the readings for its metrics.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use lf_api::status::{ModuleStatus, ProcessStatus, State, Status, ThrottleStatus};
use lf_call::credentials::{Credentials, HealthCounter};
use lf_call::limits::Limits;
use lf_call::metrics::{Format, Metrics, Totals};
use lf_call::modules::{Module, Supervisor};
use lf_call::slots::Slots;
use lf_features::events::Events;
use lf_protocol::{Kind, Slot};
use lf_supervisor::logs::LogBuffer;
use lf_supervisor::plain::PlainProcess;
use lf_supervisor::{Reaper, sys};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::addresses::Addresses;
use super::commands::ModuleCommands;
use super::processes::Processes;
use super::readings::{Disk, Readings};
use super::reload::Reloader;
use super::services::Services;

/// A store that hangs must not hold up the status, which reports that.
const CONNECTIONS_TIMEOUT: Duration = Duration::from_secs(2);

pub struct StatusReporter {
    started: Instant,
    supervisor: Arc<Supervisor>,
    processes: Arc<Processes>,
    slots: Arc<Slots>,
    credentials: Arc<Credentials>,
    connection_health: HealthCounter,
    state_dir: PathBuf,
    metrics: Arc<Metrics>,
    events: Arc<Events>,
    limits: Arc<Limits>,
    modules: Arc<ModuleCommands>,
    addresses: Arc<Addresses>,
    reloader: Arc<Reloader>,
    log_buffer: Arc<LogBuffer>,
    shutdown: CancellationToken,
}

impl StatusReporter {
    pub fn new(
        services: &Services,
        events: &Arc<Events>,
        modules: &Arc<ModuleCommands>,
        addresses: &Arc<Addresses>,
        reloader: &Arc<Reloader>,
    ) -> Arc<Self> {
        Arc::new(Self {
            started: Instant::now(),
            supervisor: Arc::clone(&services.supervisor),
            processes: Arc::clone(&services.processes),
            slots: Arc::clone(&services.slots),
            credentials: Arc::clone(&services.credentials),
            connection_health: HealthCounter::new(&services.credentials),
            state_dir: services.project.location.state_dir.clone(),
            metrics: Arc::clone(&services.metrics),
            events: Arc::clone(events),
            limits: Arc::clone(&services.limits),
            modules: Arc::clone(modules),
            addresses: Arc::clone(addresses),
            reloader: Arc::clone(reloader),
            log_buffer: Arc::clone(&services.log_buffer),
            shutdown: services.closing.clone(),
        })
    }

    /// The part of the status that needs no I/O: no memory use, backlogs, connections or store error.
    pub fn brief(&self) -> Status {
        Status {
            pid: std::process::id(),
            project: self.reloader.location().file,
            socket: self.addresses.control_socket(),
            url: self.addresses.url(),
            public_url: self.addresses.public_url(),
            listens: self.events.listens.statuses(),
            created_listens: self.events.listens.created_count(),
            throttles: self.throttles(),
            webhooks: self.events.subscriptions.statuses(),
            webhook_refusals: self.events.webhook_history.refusals.counts(),
            schedules: self.events.schedule_statuses(),
            uptime_seconds: self.started.elapsed().as_secs(),
            reloads: self.reloader.subscribe().borrow().ended,
            modules: self.supervisor.modules().iter().map(|module| self.brief_of(module)).collect(),
            processes: self
                .processes
                .all()
                .iter()
                .map(|process| brief_of_process(process))
                .collect(),
            failing_connections: Vec::new(),
            store_error: None,
            dropped_log_lines: self.log_buffer.console().dropped(),
        }
    }

    pub async fn full(&self) -> Status {
        let mut status = self.measured().await;
        let (listens, (), listed, store_error) = tokio::join!(
            self.events.receipts.listen_statuses(),
            self.events
                .webhook_history
                .add_backlogs(&mut status.webhooks, &self.events.subscriptions),
            timeout(CONNECTIONS_TIMEOUT, self.credentials.list()),
            self.slots.monitor.failure(),
        );
        let mut failing_connections = listed.ok().and_then(Result::ok).unwrap_or_default();
        failing_connections.retain(|connection| connection.error.is_some());
        Status { listens, failing_connections, store_error, ..status }
    }

    /// The brief status, with memory use.
    async fn measured(&self) -> Status {
        let mut status = self.brief();
        let modules = status.modules.iter_mut().map(|each| (&*each.pids, &mut each.memory_bytes));
        let processes =
            status.processes.iter_mut().map(|each| (&*each.pids, &mut each.memory_bytes));
        let entries = modules.chain(processes).collect();
        measure(self.supervisor.reaper(), entries).await;
        status
    }

    pub async fn full_of(&self, module: &Module) -> ModuleStatus {
        let mut status = self.brief_of(module);
        measure(self.supervisor.reaper(), vec![(&status.pids, &mut status.memory_bytes)]).await;
        status
    }

    pub async fn full_of_process(&self, process: &PlainProcess) -> ProcessStatus {
        let mut status = brief_of_process(process);
        measure(self.supervisor.reaper(), vec![(&status.pids, &mut status.memory_bytes)]).await;
        status
    }

    fn throttles(&self) -> Vec<ThrottleStatus> {
        let mut throttles = self.limits.throttles();
        throttles.retain(|throttle| self.supervisor.module(&throttle.module).is_some());
        throttles
    }

    /// Fails if this host should be sent no traffic.
    pub async fn check_ready(&self) -> anyhow::Result<()> {
        ensure!(!self.shutdown.is_cancelled(), "lf is shutting down");
        let is_unready = |module: &&Arc<Module>| {
            let view = module.view();
            let is_lazy = view.spec.supervision().is_some_and(|own| own.idle_timeout.is_some());
            // A host whose `wake` slot is down loses nothing, and should go on getting traffic.
            let is_needed =
                self.modules.is_in_use(&view.spec) && view.spec.slot != Some(Slot::Wake);
            is_needed && !is_lazy && view.state != State::Ready
        };
        let unready = self.supervisor.modules().iter().filter(is_unready).count();
        ensure!(unready == 0, "modules that are not ready: {unready}; see `lf status`");
        // Anyone may ask, so the answer leaves out the reason, which names the database.
        let probed = self.slots.probe().await;
        ensure!(self.slots.monitor.failure().await.is_none(), "the store failed; see `lf status`");
        let Err(error) = probed else { return Ok(()) };
        tracing::warn!("not ready: {error:#}");
        bail!("{}; see `lf logs`", error.to_string().split(':').next().unwrap_or_default())
    }

    pub async fn metrics(&self, format: Format) -> Result<String, std::fmt::Error> {
        let (status, backlogs, connections, store_error, disk) = tokio::join!(
            self.measured(),
            self.events.backlogs(),
            timeout(CONNECTIONS_TIMEOUT, self.connection_health.count()),
            self.slots.monitor.failure(),
            Disk::holding(self.state_dir.clone()),
        );
        let readings = Readings {
            status: Status { store_error, ..status },
            backlogs,
            connections: connections.ok().and_then(Result::ok),
            disk,
        };
        self.metrics.encode(readings.families(&self.metrics), format)
    }

    /// A module's status without its memory use.
    pub fn brief_of(&self, module: &Module) -> ModuleStatus {
        let Totals { calls, errors, microdollars, .. } = self.metrics.totals(module.name());
        let view = module.view();
        let kind = view.spec.kind.or(view.description.as_ref().map(|manifest| manifest.kind()));
        let uptimes = view.serving.iter().map(|instance| instance.ready_since.elapsed().as_secs());
        ModuleStatus {
            name: module.name().to_owned(),
            kind: kind.unwrap_or(Kind::Adapter),
            state: view.state,
            pids: view.pids.clone(),
            restarts: view.restarts,
            uptime_seconds: uptimes.max(),
            memory_bytes: None,
            calls,
            errors,
            cost_microdollars: microdollars,
            last_exit: view.last_exit.clone(),
            error: view.error.clone(),
        }
    }
}

/// A process's status without its memory use.
fn brief_of_process(process: &PlainProcess) -> ProcessStatus {
    let view = process.view();
    let uptimes = view.serving.iter().map(|instance| instance.ready_since.elapsed().as_secs());
    ProcessStatus {
        name: process.name().to_owned(),
        state: view.state,
        pids: view.pids.clone(),
        restarts: view.restarts,
        uptime_seconds: uptimes.max().filter(|_| view.state != State::Completed),
        memory_bytes: None,
        last_exit: view.last_exit.clone(),
        error: view.error.clone(),
    }
}

/// Fills in the memory use of each list of pids. It uses a thread, since reading `/proc` can block
/// on another process.
async fn measure(reaper: &Reaper, entries: Vec<(&[u32], &mut Option<u64>)>) {
    let roots: Vec<_> = entries.iter().map(|(pids, _)| reaper.roots(pids)).collect();
    let read = move || roots.into_iter().map(sys::resident_bytes).collect();
    let sizes: Vec<_> = tokio::task::spawn_blocking(read).await.unwrap_or_default();
    for ((_, memory), size) in entries.into_iter().zip(sizes) {
        *memory = size;
    }
}
