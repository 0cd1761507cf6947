//! What a host reports of itself.

use std::path::PathBuf;

use lf_protocol::Kind;
use serde::{Deserialize, Serialize};

use super::Host;
use crate::events::{ListenStatus, ScheduleStatus, WebhookStatus};
use crate::metrics::{Backlog, Gauges, Totals};
use crate::supervisor::{LastExit, Module, State};
use crate::sys;

/// A running host and its modules.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The host's process.
    pub pid: u32,
    /// Its control socket.
    pub socket: PathBuf,
    /// Where it answers over TCP.
    pub url: String,
    /// How the outside reaches its doors.
    #[serde(default)]
    pub public_url: String,
    /// How long it has run.
    pub uptime_seconds: u64,
    /// In order of name.
    pub modules: Vec<ModuleStatus>,
    /// In order of name.
    #[serde(default)]
    pub listens: Vec<ListenStatus>,
    /// The URLs that providers deliver to.
    #[serde(default)]
    pub webhooks: Vec<WebhookStatus>,
    /// Polls and periodic tasks.
    #[serde(default)]
    pub schedules: Vec<ScheduleStatus>,
    /// Lines that were not written because the host's output was stalled or closed.
    pub dropped_log_lines: u64,
}

/// One module of a running host.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModuleStatus {
    /// The name that it is called by.
    pub name: String,
    /// As its file says, else as its manifest does.
    pub kind: Kind,
    /// What it is doing.
    pub state: State,
    /// Its processes, also those that are starting or stopping. A remote module has none.
    pub pids: Vec<u32>,
    /// How often it has been started again, after a crash or on request.
    pub restarts: u64,
    /// How long its oldest copy has taken calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uptime_seconds: Option<u64>,
    /// The resident memory of its processes and their descendants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    /// Calls that have ended since the host started.
    pub calls: u64,
    /// Those of them that failed.
    pub errors: u64,
    /// What they cost, by the module's own account, in millionths of a US dollar.
    pub cost_microdollars: u64,
    /// The last time that one of its processes ended unasked, or had to be ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_exit: Option<LastExit>,
    /// The last thing that went wrong, until it is mended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Host {
    /// The status without memory and backlogs, which takes no system call.
    pub fn status(&self) -> Status {
        Status {
            pid: std::process::id(),
            socket: self.control_socket(),
            url: self.url.get().cloned().unwrap_or_default(),
            public_url: self.calls.public_url.get().map(|it| it.url.clone()).unwrap_or_default(),
            listens: self.events.listen_statuses(),
            webhooks: self.events.webhook_statuses(),
            schedules: self.events.schedule_statuses(),
            uptime_seconds: self.opened.elapsed().as_secs(),
            modules: self
                .supervisor
                .modules()
                .iter()
                .map(|module| self.status_of(module))
                .collect(),
            dropped_log_lines: self.logbook.console().dropped(),
        }
    }

    pub async fn weighed_status(&self) -> Status {
        let status = self.status();
        let listens = self.events.counted_listen_statuses().await;
        Status { modules: weigh(status.modules).await, listens, ..status }
    }

    pub async fn weighed_status_of(&self, module: &Module) -> ModuleStatus {
        let status = self.status_of(module);
        weigh(vec![status.clone()]).await.pop().unwrap_or(status)
    }

    /// Why this host should be sent no traffic, if there is a reason.
    pub async fn unreadiness(&self) -> Option<String> {
        if self.is_closing() {
            return Some("lf is shutting down".into());
        }
        let is_unready = |module: &&std::sync::Arc<Module>| {
            let view = module.view();
            let is_lazy = view.spec.care().is_some_and(|care| care.idle_timeout.is_some());
            self.is_in_use(&view.spec) && !is_lazy && view.state != State::Ready
        };
        let unready = self.supervisor.modules().iter().filter(is_unready).count();
        if unready > 0 {
            return Some(format!("modules that are not ready: {unready}; see `lf status`"));
        }
        // Anyone may ask, so the reason, which names the database, is only logged.
        let why = self.slots.probe().await.err()?;
        tracing::warn!("not ready: {why}");
        Some(format!("{}; see `lf logs`", why.split(':').next().unwrap_or_default()))
    }

    pub async fn metrics(&self) -> Result<String, std::fmt::Error> {
        let Status { modules, listens, dropped_log_lines, .. } = self.weighed_status().await;
        let gauges = |it: ModuleStatus| Gauges {
            module: it.name,
            ready: it.state == State::Ready,
            restarts: it.restarts,
            memory: it.memory_bytes,
        };
        let backlog =
            |it: ListenStatus| Backlog { listen: it.name, pending: it.pending, dead: it.dead };
        let backlogs = listens.into_iter().map(backlog).collect();
        self.calls.metrics.encode(
            modules.into_iter().map(gauges).collect(),
            backlogs,
            dropped_log_lines,
        )
    }

    pub(super) fn status_of(&self, module: &Module) -> ModuleStatus {
        let Totals { calls, errors, microdollars } = self.calls.metrics.totals(module.name());
        let view = module.view();
        ModuleStatus {
            name: module.name().to_owned(),
            kind: view
                .spec
                .kind
                .or(view.manifest.as_ref().map(|it| it.kind()))
                .unwrap_or(Kind::Adapter),
            state: view.state,
            pids: view.pids.clone(),
            restarts: view.restarts,
            uptime_seconds: view
                .serving
                .iter()
                .map(|copy| copy.ready_since.elapsed().as_secs())
                .max(),
            memory_bytes: None,
            calls,
            errors,
            cost_microdollars: microdollars,
            last_exit: view.last_exit.clone(),
            error: view.error.clone(),
        }
    }
}

/// On a thread, since reading `/proc` can wait on a lock of the process that is being read.
async fn weigh(mut modules: Vec<ModuleStatus>) -> Vec<ModuleStatus> {
    let pids: Vec<_> = modules.iter().map(|module| module.pids.clone()).collect();
    let weights = tokio::task::spawn_blocking(move || {
        pids.into_iter().map(sys::resident_bytes).collect::<Vec<_>>()
    });
    for (module, weight) in modules.iter_mut().zip(weights.await.unwrap_or_default()) {
        module.memory_bytes = weight;
    }
    modules
}
