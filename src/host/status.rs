//! What a host reports of itself.

use lf_api::status::{ListenStatus, ModuleStatus, State, Status};
use lf_call::metrics::{Backlog, Gauges, Totals};
use lf_call::modules::Module;
use lf_protocol::Kind;
use lf_supervisor::sys;

use super::Host;

impl Host {
    /// The status without memory and backlogs, which takes no system call.
    pub fn status(&self) -> Status {
        Status {
            pid: std::process::id(),
            socket: self.control_socket(),
            url: self.url.get().cloned().unwrap_or_default(),
            public_url: self.public_url.get().map(|it| it.url.clone()).unwrap_or_default(),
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
            dropped_log_lines: self.log_buffer.console().dropped(),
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
            let is_lazy = view
                .spec
                .supervision()
                .is_some_and(|supervision| supervision.idle_timeout.is_some());
            self.is_in_use(&view.spec) && !is_lazy && view.state != State::Ready
        };
        let unready = self.supervisor.modules().iter().filter(is_unready).count();
        if unready > 0 {
            return Some(format!("modules that are not ready: {unready}; see `lf status`"));
        }
        // Anyone may ask, so the reason, which names the database, is only logged.
        let why = self.slots.probe().await.err()?.to_string();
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
        self.metrics.encode(modules.into_iter().map(gauges).collect(), backlogs, dropped_log_lines)
    }

    pub(super) fn status_of(&self, module: &Module) -> ModuleStatus {
        let Totals { calls, errors, microdollars } = self.metrics.totals(module.name());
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
