//! `lf up --watch`: reloads on configuration edits, and restarts a module or a process on code edits.

mod pattern;
mod scope;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use lf_api::status::State;
use lf_call::modules::Supervisor;
use parking_lot::Mutex;
use scope::{Changes, Edits};
use snapshot::{Snapshot, Specs};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::processes::Processes;
use super::reload::Reloader;
use super::services::Services;
use super::units::Unit;

/// How long the files must be left alone before they are scanned.
const DEBOUNCE_INTERVAL: Duration = Duration::from_millis(150);
/// The scan happens after this long even if the files keep changing.
const DEBOUNCE_TIMEOUT: Duration = Duration::from_secs(2);

type Task = AbortOnDropHandle<()>;

/// Follows every edit from now until the task is dropped.
pub fn spawn(services: &Services, reloader: &Arc<Reloader>) -> anyhow::Result<Task> {
    let watch = Arc::new(ProjectWatcher {
        supervisor: Arc::clone(&services.supervisor),
        processes: Arc::clone(&services.processes),
        reloader: Arc::clone(reloader),
        shutdown: services.closing.clone(),
        rescan: Arc::default(),
        reload: Notify::new(),
        after_reload: Mutex::default(),
        restarts: Mutex::default(),
    });
    let mut snapshot = watch.plan()?;
    snapshot.walk();
    snapshot.failure.take().map_or(Ok(()), Err)?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        join(watch.follow_edits(snapshot), watch.run_reloads()).await;
    })))
}

/// Nothing here queues: a `Notify` keeps one request, and the maps one entry for each module.
struct ProjectWatcher {
    supervisor: Arc<Supervisor>,
    processes: Arc<Processes>,
    reloader: Arc<Reloader>,
    shutdown: CancellationToken,
    /// Notified when a file that matters may have changed.
    rescan: Arc<Notify>,
    reload: Notify,
    /// Edits to modules that the next reload should replace anyway.
    after_reload: Mutex<Edits>,
    restarts: Mutex<BTreeMap<String, Task>>,
}

impl ProjectWatcher {
    fn plan(&self) -> anyhow::Result<Snapshot> {
        let running = Specs {
            modules: self.supervisor.modules().iter().map(|module| module.spec()).collect(),
            processes: self.processes.all().iter().map(|process| process.spec()).collect(),
        };
        Snapshot::plan(&self.reloader.location(), &running, Arc::clone(&self.rescan))
    }

    fn unit(&self, name: &str) -> Option<Unit> {
        let module = self.supervisor.module(name).map(Unit::Module);
        module.or_else(|| self.processes.get(name).map(Unit::Process))
    }

    async fn follow_edits(self: &Arc<Self>, mut snapshot: Snapshot) {
        loop {
            self.rescan.notified().await;
            let quiet =
                async { while timeout(DEBOUNCE_INTERVAL, self.rescan.notified()).await.is_ok() {} };
            let _ = timeout(DEBOUNCE_TIMEOUT, quiet).await;

            let watch = Arc::clone(self);
            let scan = move || (watch.plan().map(|next| snapshot.replace_with(next)), snapshot);
            let Ok((changes, latest)) = tokio::task::spawn_blocking(scan).await else { return };
            snapshot = latest;
            if self.shutdown.is_cancelled() {
                return;
            }
            let applied = changes.map(|changes| self.apply(changes, snapshot.specs.as_ref()));
            if let Some(failure) = applied.err().or_else(|| snapshot.failure.take()) {
                tracing::error!("watch: {failure:#}");
            }
        }
    }

    /// A module that lags behind its files, as after a failed reload, is left to a reload: a
    /// restart would give it the new code with the old configuration.
    fn apply(&self, Changes { reload, edits }: Changes, specs: Option<&Specs>) {
        let is_outdated = |name: &str| {
            specs.is_some_and(|Specs { modules, processes }| match self.unit(name) {
                Some(Unit::Module(module)) => !modules.contains(&module.spec()),
                Some(Unit::Process(process)) => !processes.contains(&process.spec()),
                None => modules.iter().any(|spec| spec.name == name),
            })
        };
        let (later, now) = edits.into_iter().partition::<Edits, _>(|(name, _)| is_outdated(name));
        if let Some(file) = reload.as_ref().or(later.values().next()) {
            tracing::info!("{} has changed; reloading", self.relative(file).display());
            self.after_reload.lock().extend(later);
            self.reload.notify_one();
        }
        now.into_iter().for_each(|(name, file)| self.restart(name, &file));
    }

    /// Runs beside `follow_edits`, since a reload lasts as long as its slowest start or drain.
    async fn run_reloads(&self) {
        loop {
            self.reload.notified().await;
            let mut edits = std::mem::take(&mut *self.after_reload.lock());
            // The outcome is in the log.
            let reloaded = self.reloader.reload().await.unwrap_or_default();
            let replaced = reloaded.added.iter().chain(&reloaded.changed).chain(&reloaded.removed);
            replaced.for_each(|name| drop(edits.remove(name)));
            edits.into_iter().for_each(|(name, file)| self.restart(name, &file));
            self.restarts.lock().retain(|name, _| !reloaded.removed.contains(name));
            // The modules have changed, so the scope must be worked out again.
            self.rescan.notify_one();
        }
    }

    /// Does not wait for a restart that is under way: the supervisor lets the newer overtake it.
    fn restart(&self, name: String, file: &Path) {
        let Some(unit) = self.unit(&name) else { return };
        let (shutdown, file) = (self.shutdown.clone(), self.relative(file).to_owned());
        let restart = async move {
            let is_off = matches!(unit.state(), State::Idle | State::Stopping | State::Stopped);
            if shutdown.is_cancelled() || is_off {
                return;
            }
            tracing::info!(module = unit.name(), "{} has changed; restarting", file.display());
            // The supervisor has logged why, and the module's output is in the log too.
            if unit.refresh().await.is_err() && unit.state() == State::Ready {
                let advice = "if two copies cannot run at once, set `overlap: false`";
                tracing::warn!(module = unit.name(), "the old copy serves on; {advice}");
            }
        };
        self.restarts.lock().insert(name, AbortOnDropHandle::new(tokio::spawn(restart)));
    }

    fn relative<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(self.reloader.location().root).unwrap_or(file)
    }
}
