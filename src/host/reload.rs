//! Makes a running host match what its files now say, touching only what has changed.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use futures_util::future::{join, join_all};
use lf_api::reload::Reloaded;
use lf_call::credentials::Credentials;
use lf_call::metrics::Metrics;
use lf_call::modules::{Module, Supervisor};
use lf_call::runs::Runs;
use lf_config::{ModuleSpec, Project};
use lf_discovery::Location;
use lf_features::connectors::Connectors;
use lf_features::events::Events;
use lf_http::tls::Identity;
use lf_supervisor::Protected;
use lf_supervisor::logs::LogBuffer;
use lf_yaml::Problems;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use super::check::problem;
use super::commands::{CommandError, ModuleCommands};
use super::descriptors;
use super::features::Features;
use super::services::Services;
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

    async fn apply_files(&self) -> Result<Reloaded, CommandError> {
        let _guard = self.one_at_a_time.lock().await;
        let Location { file, state_dir, .. } = self.project.location.clone();
        let file = self.named_file.get().cloned().unwrap_or(file);
        let read = tokio::task::spawn_blocking(move || {
            let found = Location::find(Some(&file))?;
            Ok((Project::load(&Location { state_dir, ..found.clone() }, BUNDLE)?, found))
        });
        let (project, location) =
            read.await.map_err(|_| CommandError::Closing)?.map_err(CommandError::Config)?;
        if self.shutdown.is_cancelled() {
            return Err(CommandError::Closing);
        }
        self.apply_settings(&project).map_err(CommandError::Config)?;
        *self.location.lock() = project.location.clone();
        self.protected.add_project(&project);

        // The listens are applied now, to catch a new module's first events, and again below once
        // the new manifests are known.
        let previous = self.events.listens.plan();
        self.events.adopt(&project, &previous).await;

        let needs_restart = self.keys_needing_restart(&project, &location);
        let mut reloaded = Reloaded { needs_restart, ..Reloaded::default() };
        let mut removed = self.supervisor.modules();
        removed.retain(|module| !project.modules.iter().any(|spec| spec.name == module.name()));
        let changes = project.modules.iter().filter_map(|spec| self.change(spec));
        let changes: Vec<_> = changes.collect();
        let applied = join_all(changes.iter().map(|change| self.apply(change)));
        // Removals run alongside, since a renamed module may need the old one's port or files.
        let (applied, _) =
            join(applied, join_all(removed.iter().map(|module| self.remove(module)))).await;

        for (Change { module, spec }, outcome) in changes.iter().zip(applied) {
            match (spec, &outcome) {
                (None, _) => reloaded.added.push(module.name().to_owned()),
                (Some(_), Ok(())) => reloaded.changed.push(module.name().to_owned()),
                (Some(_), Err(_)) => {}
            }
            reloaded.failures.extend(outcome.err().map(|error| error.to_string()));
        }
        reloaded.removed = removed.iter().map(|module| module.name().to_owned()).collect();
        self.events.listens.load_manifests().await;
        reloaded.failures.extend(self.events.adopt(&project, &previous).await);
        self.events.reconcile_all().await;
        reloaded.unwithdrawn = self.events.subscriptions.unwithdrawn();
        Ok(reloaded)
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
            ("core", old.core != new.core),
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
                (is_stale || module.spec() != spec).then_some(Change { module, spec: Some(spec) })
            }
            None => Some(Change { module: self.supervisor.add(spec), spec: None }),
        }
    }

    async fn apply(&self, Change { module, spec }: &Change) -> Result<(), CommandError> {
        match spec {
            Some(spec) => Ok(module.amend(Arc::clone(spec)).await?),
            None => self.modules.boot(module).await,
        }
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

/// A changed module with its new spec, or an added module with none.
struct Change {
    module: Arc<Module>,
    spec: Option<Arc<ModuleSpec>>,
}

fn log(reloaded: &Reloaded) {
    reloaded.changes().for_each(|(verb, name)| tracing::info!("reload: {verb} `{name}`"));
    reloaded.warnings().for_each(|warning| tracing::warn!("reload: {warning}"));
    reloaded.failures.iter().for_each(|failure| tracing::error!("reload: {failure}"));
    if reloaded.changes().next().is_none() && reloaded.failures.is_empty() {
        tracing::info!("reload: no module has changed");
    }
}
