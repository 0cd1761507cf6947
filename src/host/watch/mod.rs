//! `lf up --watch`: reloads when the configuration is edited, and restarts a module when its code is.

mod pattern;
mod scope;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use lf_api::status::State;
use lf_config::ModuleSpec;
use parking_lot::Mutex;
use scope::{Edits, Meaning};
use survey::Survey;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Host;

/// How long the files must be left alone before they are looked at.
const QUIET: Duration = Duration::from_millis(150);
/// How long that is waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

impl Host {
    /// Follows every edit from now until the task is dropped.
    pub fn watch(self: &Arc<Self>) -> anyhow::Result<AbortOnDropHandle<()>> {
        let (bell, reload, after_reload, restarts) = Default::default();
        let watch = Watch { host: Arc::clone(self), bell, reload, after_reload, restarts };
        let mut survey = watch.plan()?;
        survey.walk();
        if let Some(failure) = survey.failure.take() {
            return Err(failure);
        }
        let watch = Arc::new(watch);
        Ok(AbortOnDropHandle::new(tokio::spawn(async move {
            join(watch.follow_edits(survey), watch.run_reloads()).await;
        })))
    }
}

/// Nothing here queues: a `Notify` keeps one request, and the maps one entry for each module.
struct Watch {
    host: Arc<Host>,
    /// Rung when a file that matters may have changed.
    bell: Arc<Notify>,
    reload: Notify,
    /// Edits to modules that the next reload should replace anyway.
    after_reload: Mutex<Edits>,
    restarts: Mutex<BTreeMap<String, AbortOnDropHandle<()>>>,
}

impl Watch {
    fn plan(&self) -> anyhow::Result<Survey> {
        let running: Vec<_> = self.host.supervisor.modules().iter().map(|it| it.spec()).collect();
        Survey::plan(&self.host.project.location, &running, Arc::clone(&self.bell))
    }

    async fn follow_edits(self: &Arc<Self>, mut survey: Survey) {
        loop {
            self.bell.notified().await;
            let quiet = async { while timeout(QUIET, self.bell.notified()).await.is_ok() {} };
            let _ = timeout(LONGEST_WAIT, quiet).await;

            let watch = Arc::clone(self);
            let look = move || (watch.plan().map(|next| survey.give_way_to(next)), survey);
            let Ok((meaning, latest)) = tokio::task::spawn_blocking(look).await else { return };
            survey = latest;
            if self.host.is_closing() {
                return;
            }
            let failure = meaning.map(|meaning| self.act(meaning, survey.specs.as_deref())).err();
            if let Some(failure) = failure.or_else(|| survey.failure.take()) {
                tracing::error!("watch: {failure:#}");
            }
        }
    }

    /// A module that lags behind its files, as after a failed reload, is left to a reload: a
    /// restart would give it the new code with the old configuration.
    fn act(&self, Meaning { reload, edits }: Meaning, specs: Option<&[Arc<ModuleSpec>]>) {
        let lags = |name: &str| {
            let running = self.host.supervisor.module(name).map(|module| module.spec());
            specs.is_some_and(|specs| specs.iter().find(|it| it.name == name) != running.as_ref())
        };
        let (later, now): (Edits, Edits) = edits.into_iter().partition(|(name, _)| lags(name));
        if let Some(file) = reload.as_ref().or(later.values().next()) {
            tracing::info!("{} has changed; reloading", self.short(file).display());
            self.after_reload.lock().extend(later);
            self.reload.notify_one();
        }
        now.into_iter().for_each(|(name, file)| self.restart(name, &file));
    }

    /// Beside the edits, since a reload lasts as long as its slowest start or drain.
    async fn run_reloads(&self) {
        loop {
            self.reload.notified().await;
            let mut edits = std::mem::take(&mut *self.after_reload.lock());
            // The outcome is in the log.
            let reloaded = self.host.reload().await.unwrap_or_default();
            reloaded.changes().for_each(|(_, name)| drop(edits.remove(name)));
            edits.into_iter().for_each(|(name, file)| self.restart(name, &file));
            self.restarts.lock().retain(|name, _| !reloaded.removed.contains(name));
            // The modules have changed, so the scope has.
            self.bell.notify_one();
        }
    }

    /// Does not wait for a restart that is under way: the supervisor lets the newer overtake it.
    fn restart(&self, name: String, file: &Path) {
        let Some(module) = self.host.supervisor.module(&name) else { return };
        let (host, file) = (Arc::clone(&self.host), self.short(file).to_owned());
        let restart = async move {
            let state = module.view().state;
            if host.is_closing() || matches!(state, State::Idle | State::Stopping | State::Stopped)
            {
                return;
            }
            tracing::info!(module = module.name(), "{} has changed; restarting", file.display());
            // The supervisor has logged why, and the module's output is in the log too.
            if module.restart().await.is_err() && module.view().state == State::Ready {
                tracing::warn!(module = module.name(), "the old copy serves on");
            }
        };
        self.restarts.lock().insert(name, AbortOnDropHandle::new(tokio::spawn(restart)));
    }

    fn short<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.host.project.location.root).unwrap_or(file)
    }
}
