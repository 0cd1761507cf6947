//! Makes a running host match what its files now say, touching only what has changed.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use futures_util::future::{join, join_all};
use lf_api::reload::Reloaded;
use lf_call::credentials::Credentials;
use lf_call::metrics::Metrics;
use lf_call::modules::{Module, Supervisor};
use lf_call::runs::Runs;
use lf_config::{ModuleSpec, ProcessSpec, Project};
use lf_discovery::Location;
use lf_features::connectors::Connectors;
use lf_features::events::Events;
use lf_features::listens::Plan;
use lf_http::tls::Identity;
use lf_supervisor::Protected;
use lf_supervisor::logs::LogBuffer;
use lf_supervisor::plain::PlainProcess;
use lf_yaml::Problems;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use super::check::problem;
use super::commands::{CommandError, ModuleCommands};
use super::descriptors;
use super::features::Features;
use super::processes::Processes;
use super::services::Services;
use super::units::Unit;
use crate::bundled::BUNDLE;

/// How many reloads have begun and ended. Counts let a subscriber notice even a brief reload.
#[derive(Clone, Copy, Default)]
pub struct ReloadCounts {
    pub begun: u64,
    pub ended: u64,
}

pub struct Reloader {
    /// The project as it was when the host started.
    project: Arc<Project>,
    /// The project's file by way of the links that it was named with, which may be pointed anew.
    named_file: OnceLock<PathBuf>,
    /// Where the last reload found the project.
    location: parking_lot::Mutex<Location>,
    one_at_a_time: Mutex<()>,
    counts: watch::Sender<ReloadCounts>,
    shutdown: CancellationToken,
    // The rest are the parts that a reload updates.
    supervisor: Arc<Supervisor>,
    processes: Arc<Processes>,
    modules: Arc<ModuleCommands>,
    credentials: Arc<Credentials>,
    runs: Arc<Runs>,
    metrics: Arc<Metrics>,
    connectors: Arc<Connectors>,
    events: Arc<Events>,
    identity: Option<Arc<Identity>>,
    protected: Protected,
    log_buffer: Arc<LogBuffer>,
}

impl Reloader {
    pub fn new(
        services: &Services,
        features: &Features,
        modules: &Arc<ModuleCommands>,
        identity: Option<Arc<Identity>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            project: Arc::clone(&services.project),
            named_file: OnceLock::new(),
            location: services.project.location.clone().into(),
            one_at_a_time: Mutex::default(),
            counts: watch::Sender::default(),
            shutdown: services.closing.clone(),
            supervisor: Arc::clone(&services.supervisor),
            processes: Arc::clone(&services.processes),
            modules: Arc::clone(modules),
            credentials: Arc::clone(&services.credentials),
            runs: Arc::clone(&services.runs),
            metrics: Arc::clone(&services.metrics),
            connectors: Arc::clone(&features.connectors),
            events: Arc::clone(&features.events),
            identity,
            protected: services.host_info.protected.clone(),
            log_buffer: Arc::clone(&services.log_buffer),
        })
    }

    /// Makes each reload resolve the links in `file` again.
    pub fn follow(&self, file: PathBuf) {
        self.named_file.get_or_init(|| file);
    }

    pub fn named_file(&self) -> PathBuf {
        self.named_file.get().unwrap_or(&self.project.location.file).clone()
    }

    pub fn location(&self) -> Location {
        self.location.lock().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<ReloadCounts> {
        self.counts.subscribe()
    }

    /// Reads the files again, applies them and logs the outcome. If the files have a problem,
    /// nothing changes. The reload runs to its end even if this future is dropped.
    pub async fn reload(self: &Arc<Self>) -> Result<Reloaded, CommandError> {
        let reloader = Arc::clone(self);
        let reloading = tokio::spawn(async move {
            reloader.counts.send_modify(|counts| counts.begun += 1);
            let outcome = reloader.apply_files().await;
            reloader.counts.send_modify(|counts| counts.ended += 1);
            match &outcome {
                Ok(reloaded) => log(reloaded),
                Err(error) => tracing::error!("reload: nothing was changed:\n{error}"),
            }
            outcome
        });
        reloading.await.map_err(|_| CommandError::Closing)?
    }

    /// Returns when the instances that `reloaded` replaced have finished their calls and exited.
    pub async fn wait_for_drain(&self, reloaded: &Reloaded) {
        let modules: Vec<_> =
            reloaded.changed.iter().filter_map(|name| self.supervisor.module(name)).collect();
        join_all(modules.iter().map(|module| module.settled())).await;
    }

    /// Reads the files, and returns the keys whose changes a reload would not apply.
    pub async fn find_keys_needing_restart(&self) -> Result<Vec<String>, CommandError> {
        let (project, location) = self.read_files().await?;
        Ok(self.keys_needing_restart(&project, &location))
    }

    /// The project with this host's state folder, and its location as the files give it.
    async fn read_files(&self) -> Result<(Project, Location), CommandError> {
        let (file, state_dir) = (self.named_file(), self.project.location.state_dir.clone());
        let read = tokio::task::spawn_blocking(move || {
            let found = Location::find(Some(&file))?;
            Ok((Project::load(&Location { state_dir, ..found.clone() }, BUNDLE)?, found))
        });
        read.await.map_err(|_| CommandError::Closing)?.map_err(CommandError::Config)
    }

    async fn apply_files(&self) -> Result<Reloaded, CommandError> {
        let _guard = self.one_at_a_time.lock().await;
        let (project, location) = self.read_files().await?;
        if self.shutdown.is_cancelled() {
            return Err(CommandError::Closing);
        }
        self.apply_settings(&project).map_err(CommandError::Config)?;
        *self.location.lock() = project.location.clone();
        self.protected.add_project(&project);

        // These go first, since a renamed process may need the old one's port or files.
        let removed = self.remove_processes(&project).await;
        if self.shutdown.is_cancelled() {
            return Err(CommandError::Closing);
        }
        // The listens are applied now, to catch a new module's first events, and again below once
        // the new manifests are known.
        let previous = self.events.listens.plan();
        self.events.adopt(&project, &previous).await;

        // Everything new is added before anything starts, so that each finds what it comes after.
        let changes = Vec::from_iter(project.modules.iter().filter_map(|spec| self.change(spec)));
        let process_changes = project.processes.iter().filter_map(|spec| self.process_change(spec));
        let process_changes = Vec::from_iter(process_changes);
        let hold = self.processes.api_gate.hold();
        let modules = async {
            let reloaded = self.apply_modules(&project, &changes, &previous).await;
            drop(hold);
            reloaded
        };
        let processes = join_all(process_changes.iter().map(|change| self.apply(change)));
        let (mut reloaded, outcomes) = join(modules, processes).await;
        note_outcomes(&mut reloaded, &process_changes, outcomes);
        reloaded.removed.extend(removed);
        Ok(Reloaded { needs_restart: self.keys_needing_restart(&project, &location), ..reloaded })
    }

    /// Applies the changes to the modules, and then the listens.
    async fn apply_modules(
        &self,
        project: &Project,
        changes: &[Change],
        previous: &Plan,
    ) -> Reloaded {
        let mut reloaded = Reloaded::default();
        let mut removed = self.supervisor.modules();
        removed.retain(|module| !project.modules.iter().any(|spec| spec.name == module.name()));
        let applied = join_all(changes.iter().map(|change| self.apply(change)));
        // Removals run alongside, since a renamed module may need the old one's port or files.
        let (applied, _) =
            join(applied, join_all(removed.iter().map(|module| self.remove(module)))).await;

        note_outcomes(&mut reloaded, changes, applied);
        reloaded.removed = removed.iter().map(|module| module.name().to_owned()).collect();
        self.events.listens.load_manifests().await;
        reloaded.failures.extend(self.events.adopt(project, previous).await);
        reloaded.listens = self.events.listens.plan().changes_since(previous);
        self.events.reconcile_all().await;
        reloaded.unwithdrawn = self.events.subscriptions.unwithdrawn();
        reloaded
    }

    /// Makes the last checks before anything changes, then applies the host's own settings.
    fn apply_settings(&self, project: &Project) -> Result<(), Problems> {
        let file = &project.location.file;
        // The start order of every module depends on the slots' modules, so a change to those
        // refuses the whole reload.
        let installed = |project: &Project| -> Vec<_> {
            let backends = project.core.iter().map(|(&slot, backend)| (slot, backend.installed()));
            backends.filter_map(|(slot, name)| Some((slot, name?.to_owned()))).collect()
        };
        if installed(project) != installed(&self.project) {
            let message = "has changed, which needs a full restart (`lf down`, `lf up`)";
            return Err(problem(file, "core", message).into());
        }
        if let Some((identity, files)) = self.identity.as_ref().zip(project.tls.as_ref()) {
            identity.replace(files).map_err(|error| problem(file, "tls", error))?;
        }
        self.credentials.set_file_entries(project.connections.clone(), &project.modules);
        self.runs.set_cap(project.max_run_cost);
        self.connectors.adopt(project);
        descriptors::divide(project);
        Ok(())
    }

    /// The keys that have changed and that a running host cannot apply.
    fn keys_needing_restart(&self, new: &Project, location: &Location) -> Vec<String> {
        let old = &self.project;
        let keys = [
            ("OTEL_*", old.tracing != new.tracing),
            ("core", old.core != new.core || old.core_after != new.core_after),
            ("keyFile", old.key != new.key),
            ("listen", old.listen != new.listen),
            ("maxBodySize", old.max_body_size != new.max_body_size),
            ("maxFileSize", old.max_file_size != new.max_file_size),
            ("publicListen", old.public_listen != new.public_listen),
            ("publicUrl", old.public_url != new.public_url),
            ("stateDir", old.location.state_dir != location.state_dir),
            ("team", old.team != new.team),
            ("tls", old.tls.is_some() != new.tls.is_some()),
        ];
        keys.into_iter().filter(|&(_, changed)| changed).map(|(key, _)| key.to_owned()).collect()
    }

    fn change(&self, spec: &Arc<ModuleSpec>) -> Option<Change> {
        let spec = Arc::clone(spec);
        match self.supervisor.module(&spec.name) {
            Some(module) => {
                let is_stale =
                    module.view().serving.iter().any(|instance| instance.has_lost_its_folder());
                (is_stale || module.spec() != spec).then_some(Change::Module(module, spec))
            }
            None => Some(Change::Added(Unit::Module(self.supervisor.add(spec)))),
        }
    }

    fn process_change(&self, spec: &Arc<ProcessSpec>) -> Option<Change> {
        let spec = Arc::clone(spec);
        match self.processes.get(&spec.name) {
            Some(process) => (process.spec() != spec).then_some(Change::Process(process, spec)),
            None => Some(Change::Added(Unit::Process(self.processes.add(spec)))),
        }
    }

    async fn apply(&self, change: &Change) -> Result<(), CommandError> {
        match change {
            Change::Added(unit) => self.modules.boot_unit(unit).await,
            Change::Module(module, spec) => Ok(module.amend(Arc::clone(spec)).await?),
            Change::Process(process, spec) => Ok(process.amend(Arc::clone(spec)).await?),
        }
    }

    /// Stops and forgets the processes that `project` no longer has, and returns their names.
    async fn remove_processes(&self, project: &Project) -> Vec<String> {
        let mut removed = self.processes.units();
        removed.retain(|unit| !project.process_places.contains_key(unit.name()));
        Processes::stop(&removed).await;
        for unit in &removed {
            self.processes.remove(unit.name());
            self.log_buffer.forget(unit.name());
        }
        removed.iter().map(|unit| unit.name().to_owned()).collect()
    }

    async fn remove(&self, module: &Arc<Module>) {
        self.events.remove_module(module).await;
        // The module is removed only once it has stopped, so that its doors stay open until then.
        module.stop_permanently().await;
        self.supervisor.remove(module.name());
        self.metrics.forget(module.name());
        self.log_buffer.forget(module.name());
    }
}

/// Something new, or a module or a process with its new spec.
enum Change {
    Added(Unit),
    Module(Arc<Module>, Arc<ModuleSpec>),
    Process(Arc<PlainProcess>, Arc<ProcessSpec>),
}

fn note_outcomes(
    reloaded: &mut Reloaded,
    changes: &[Change],
    outcomes: Vec<Result<(), CommandError>>,
) {
    for (change, outcome) in changes.iter().zip(outcomes) {
        match (change, &outcome) {
            (Change::Added(unit), _) => reloaded.added.push(unit.name().to_owned()),
            (Change::Module(_, spec), Ok(())) => reloaded.changed.push(spec.name.clone()),
            (Change::Process(_, spec), Ok(())) => reloaded.changed.push(spec.name.clone()),
            (_, Err(_)) => {}
        }
        reloaded.failures.extend(outcome.err().map(|error| error.to_string()));
    }
}

fn log(reloaded: &Reloaded) {
    reloaded.changes().for_each(|(verb, name)| tracing::info!("reload: {verb} `{name}`"));
    reloaded.warnings().for_each(|warning| tracing::warn!("reload: {warning}"));
    reloaded.failures.iter().for_each(|failure| tracing::error!("reload: {failure}"));
    if reloaded.changes().next().is_none() && reloaded.failures.is_empty() {
        tracing::info!("reload: no module has changed");
    }
}
