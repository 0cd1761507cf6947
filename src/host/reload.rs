//! Makes a running host match what its files now say, touching only what has changed.

use std::sync::Arc;

use futures_util::future::{join, join_all};
use lf_api::reload::Reloaded;
use lf_call::modules::Module;
use lf_config::{ModuleSpec, Project};
use lf_discovery::Location;
use lf_yaml::{Problem, Problems};

use super::{CommandError, Host};
use crate::bundled::BUNDLE;

/// Counts, so that a watcher can tell that there was a reload however brief it was.
#[derive(Clone, Copy, Default)]
pub struct Reloads {
    pub begun: u64,
    pub ended: u64,
}

impl Host {
    /// Follows the reloads, whoever asks for them.
    pub fn reloads(&self) -> tokio::sync::watch::Receiver<Reloads> {
        self.reloads.subscribe()
    }

    /// Reads the files again and applies them, and logs what came of it. If they have a problem,
    /// nothing changes. It runs to its end even if this future is dropped.
    pub async fn reload(self: &Arc<Self>) -> Result<Reloaded, CommandError> {
        let host = Arc::clone(self);
        let reloading = tokio::spawn(async move {
            host.reloads.send_modify(|reloads| reloads.begun += 1);
            let outcome = host.apply_files().await;
            host.reloads.send_modify(|reloads| reloads.ended += 1);
            match &outcome {
                Ok(reloaded) => log(reloaded),
                Err(error) => tracing::error!("reload: nothing was changed:\n{error}"),
            }
            outcome
        });
        reloading.await.map_err(|_| CommandError::Closing)?
    }

    /// Returns when the copies that `reloaded` replaced have finished their calls and gone.
    pub async fn settle(&self, reloaded: &Reloaded) {
        let modules: Vec<_> =
            reloaded.changed.iter().filter_map(|name| self.supervisor.module(name)).collect();
        join_all(modules.iter().map(|module| module.settled())).await;
    }

    async fn apply_files(&self) -> Result<Reloaded, CommandError> {
        let _one_at_a_time = self.reloading.lock().await;
        let location = self.project.location.clone();
        let read = tokio::task::spawn_blocking(move || {
            Ok((Project::load(&location, BUNDLE)?, Location::find(Some(&location.file))?))
        });
        let (project, location) =
            read.await.map_err(|_| CommandError::Closing)?.map_err(CommandError::Config)?;
        if self.is_closing() {
            return Err(CommandError::Closing);
        }
        self.take_on(&project).map_err(CommandError::Config)?;

        // Now, for the first events of a new module; and again below, by the new manifests.
        let standing = self.events.current_plan();
        self.events.adopt(&project, &standing);

        let mut reloaded =
            Reloaded { needs_restart: self.fixed_keys(&project, &location), ..Reloaded::default() };
        let mut leaving = self.supervisor.modules();
        leaving.retain(|module| !project.modules.iter().any(|spec| spec.name == module.name()));
        let changes = project.modules.iter().filter_map(|spec| self.change(spec));
        let changes: Vec<_> = changes.collect();
        let applied = join_all(changes.iter().map(|change| self.apply(change)));
        // Removals go on beside them, since a renamed module may need the old one's port or files.
        let (applied, _) =
            join(applied, join_all(leaving.iter().map(|module| self.remove(module)))).await;

        for (Change { module, spec }, outcome) in changes.iter().zip(applied) {
            match (spec, &outcome) {
                (None, _) => reloaded.added.push(module.name().to_owned()),
                (Some(_), Ok(())) => reloaded.changed.push(module.name().to_owned()),
                (Some(_), Err(_)) => {}
            }
            reloaded.failures.extend(outcome.err().map(|error| error.to_string()));
        }
        reloaded.removed = leaving.iter().map(|module| module.name().to_owned()).collect();
        self.events.load_manifests().await;
        reloaded.failures.extend(self.events.adopt(&project, &standing));
        self.events.reconcile_all().await;
        Ok(reloaded)
    }

    /// The last checks before anything changes, and the host's own part of the change.
    fn take_on(&self, project: &Project) -> Result<(), Problems> {
        let problem = |key: &str, message: String| Problem {
            key: Some(key.into()),
            ..Problem::in_file(&project.location.file, message)
        };
        // Every module's place in the order depends on these, so no part can be applied without them.
        let installed = |project: &Project| {
            let backends = project.core.iter();
            backends
                .filter_map(|(&slot, it)| Some((slot, it.installed()?.to_owned())))
                .collect::<Vec<_>>()
        };
        if installed(project) != installed(&self.project) {
            return Err(problem(
                "core",
                "has changed, which needs a full restart (`lf down`, `lf up`)".into(),
            )
            .into());
        }
        if let Some((identity, files)) = self.identity.as_ref().zip(project.tls.as_ref()) {
            identity.replace(files).map_err(|error| problem("tls", format!("{error:#}")))?;
        }
        self.credentials.set_file_entries(project.connections.clone());
        self.runs.set_cap(project.max_run_cost);
        self.connectors.adopt(project);
        Ok(())
    }

    /// The keys that have changed and that a running host cannot follow.
    fn fixed_keys(&self, new: &Project, location: &Location) -> Vec<String> {
        let old = &self.project;
        let keys = [
            ("core", old.core != new.core),
            ("keyFile", old.key != new.key),
            ("listen", old.listen != new.listen),
            ("maxBodySize", old.max_body_size != new.max_body_size),
            ("publicListen", old.public_listen != new.public_listen),
            ("publicUrl", old.public_url != new.public_url),
            ("stateDir", old.location.state_dir != location.state_dir),
            ("team", old.team != new.team),
            ("tls", old.tls.is_some() != new.tls.is_some()),
        ];
        keys.into_iter().filter(|&(_, changed)| changed).map(|(key, _)| key.to_owned()).collect()
    }

    fn change(&self, spec: &Arc<ModuleSpec>) -> Option<Change> {
        match self.supervisor.module(&spec.name) {
            Some(module) => {
                (module.spec() != *spec).then(|| Change { module, spec: Some(Arc::clone(spec)) })
            }
            None => Some(Change { module: self.supervisor.add(Arc::clone(spec)), spec: None }),
        }
    }

    async fn apply(&self, Change { module, spec }: &Change) -> Result<(), CommandError> {
        match spec {
            Some(spec) => Ok(module.amend(Arc::clone(spec)).await?),
            None => self.boot(module).await,
        }
    }

    async fn remove(&self, module: &Arc<Module>) {
        self.events.dismiss(module).await;
        // It is forgotten only once it has stopped, so that its doors stay open until then.
        module.stop_permanently().await;
        self.supervisor.remove(module.name());
        self.metrics.forget(module.name());
        self.log_buffer.forget(module.name());
    }
}

/// A module that is new, or one with the spec that it is to take on.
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
