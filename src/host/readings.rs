//! Names what a scrape has read from the host's parts. `prometheus/alerts.yaml` uses these names.
//!
//! What could not be read has no sample, since a zero would say that all is well.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use lf_api::status::{State, Status};
use lf_call::credentials::HealthCounts;
use lf_call::metrics::{Family, Metrics};
use lf_features::events::{Backlog, Backlogs};
use rustix::fs::statvfs;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// A network file system can hang.
const DISK_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Readings {
    pub status: Status,
    pub backlogs: Option<Backlogs>,
    pub connections: Option<BTreeMap<String, HealthCounts>>,
    pub disk: Option<Disk>,
}

/// A file system's room, in bytes.
#[derive(Clone, Copy)]
pub struct Disk {
    size: u64,
    available: u64,
}

impl Disk {
    pub async fn holding(folder: PathBuf) -> Option<Self> {
        let reading = timeout(DISK_TIMEOUT, spawn_blocking(move || statvfs(folder)));
        let disk = reading.await.ok()?.ok()?.ok()?;
        let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize);
        Some(Self { size: bytes(disk.f_blocks), available: bytes(disk.f_bavail) })
    }
}

/// What a module and a process have in common.
struct Supervised<'a> {
    name: &'a str,
    state: State,
    restarts: u64,
    memory: Option<u64>,
}

impl Readings {
    pub fn families(&self, calls: &Metrics) -> Vec<Family> {
        let modules = self.status.modules.iter().map(|module| Supervised {
            name: &module.name,
            state: module.state,
            restarts: module.restarts,
            memory: module.memory_bytes,
        });
        let processes = self.status.processes.iter().map(|process| Supervised {
            name: &process.name,
            state: process.state,
            restarts: process.restarts,
            memory: process.memory_bytes,
        });
        let mut all = Vec::new();
        all.extend(supervised("module", &Vec::from_iter(modules)));
        all.extend(supervised("process", &Vec::from_iter(processes)));
        all.extend(self.credentials(calls));
        all.extend(self.event_sources());
        all.extend(self.backlogs.iter().flat_map(|backlogs| self.queues(backlogs)));
        all.extend(self.store());
        all.push(
            Family::counter("lf_log_lines_dropped", "Log lines lost to a stalled output.")
                .with([([], self.status.dropped_log_lines)]),
        );
        all
    }

    fn credentials(&self, calls: &Metrics) -> [Family; 3] {
        let failing = self.connections.iter().flatten().flat_map(|(module, counts)| {
            [("refused", counts.refused), ("damaged", counts.damaged)]
                .map(|(health, count)| ([("module", &**module), ("health", health)], count))
        });
        // Every module has a sample from the start, so that its first refusal is an increase.
        let refusals = self.status.modules.iter().map(|module| {
            ([("module", &*module.name)], calls.totals(&module.name).credential_refusals)
        });
        [
            Family::gauge("lf_connections_readable", "1 if the connections could be listed.")
                .with([([], self.connections.is_some())]),
            Family::gauge("lf_connections_failing", "Connections that are refused or damaged.")
                .with(failing),
            Family::counter("lf_credential_refusals", "Refusals that no refresh can mend.")
                .with(refusals),
        ]
    }

    fn event_sources(&self) -> [Family; 3] {
        let Status { listens, webhooks, schedules, .. } = &self.status;
        let listens = listens.iter().map(|each| ([("listen", &*each.name)], each.error.is_some()));
        let webhooks =
            webhooks.iter().map(|each| ([("module", &*each.module)], each.error.is_some()));
        let schedules = schedules
            .iter()
            .map(|each| ([("module", &*each.module), ("kind", &*each.kind)], each.error.is_some()));
        [
            Family::gauge("lf_listen_failing", "1 if the listen does not fit its module.")
                .with(listens),
            Family::gauge("lf_subscriptions_failing", "Webhooks whose subscription has an error.")
                .with(webhooks),
            Family::gauge("lf_schedules_failing", "Polls and tasks whose last run failed.")
                .with(schedules),
        ]
    }

    fn queues(&self, backlogs: &Backlogs) -> Vec<Family> {
        let Status { listens, webhooks, .. } = &self.status;
        let listens = listens.iter().map(|listen| &listen.name);
        let modules = webhooks.iter().map(|webhook| &webhook.module);
        let waiting = backlogs.waiting.iter().map(|(queue, &count)| ([("queue", &**queue)], count));
        let mut all = vec![
            Family::gauge("lf_queue_waiting", "Items that count against the limit.").with(waiting),
            Family::gauge("lf_queue_max_waiting", "The limit of each queue.")
                .with([([], backlogs.max_waiting)]),
        ];
        all.extend(pending_and_dead("receipts", "listen", &backlogs.receipts, listens));
        all.extend(pending_and_dead("deliveries", "module", &backlogs.deliveries, modules));
        all
    }

    fn store(&self) -> [Family; 3] {
        let is_up = self.status.store_error.is_none() && self.backlogs.is_some();
        [
            Family::gauge("lf_store_up", "1 while the store answers, and takes writes.")
                .with([([], is_up)]),
            Family::gauge("lf_state_disk_size_bytes", "The size of the state folder's disk.")
                .with(self.disk.map(|disk| ([], disk.size))),
            Family::gauge("lf_state_disk_available_bytes", "The room that is left on that disk.")
                .with(self.disk.map(|disk| ([], disk.available))),
        ]
    }
}

/// `noun` is both a part of each metric's name and its label.
fn supervised(noun: &'static str, all: &[Supervised]) -> [Family; 4] {
    let each = || all.iter().map(|one| ([(noun, one.name)], one));
    let is_ready = |state| matches!(state, State::Ready | State::Completed);
    let is_down = |state| match state {
        State::Starting | State::Backoff | State::Failed => true,
        State::Ready | State::Completed | State::Idle | State::Stopping | State::Stopped => false,
    };
    [
        Family::gauge(format!("lf_{noun}_ready"), "1 while it is ready, or once it has completed.")
            .with(each().map(|(labels, one)| (labels, is_ready(one.state)))),
        Family::gauge(format!("lf_{noun}_down"), "1 while it should be ready, and is not.")
            .with(each().map(|(labels, one)| (labels, is_down(one.state)))),
        Family::counter(format!("lf_{noun}_restarts"), "Starts after the first.")
            .with(each().map(|(labels, one)| (labels, one.restarts))),
        Family::gauge(format!("lf_{noun}_memory_bytes"), "Resident memory of its processes.")
            .with(each().filter_map(|(labels, one)| Some((labels, one.memory?)))),
    ]
}

/// Each of the `known` names has samples, even if nothing waits for it.
fn pending_and_dead<'a>(
    noun: &str,
    label: &'static str,
    backlogs: &'a BTreeMap<String, Backlog>,
    known: impl Iterator<Item = &'a String>,
) -> [Family; 2] {
    let empty = known.map(|name| (name, Backlog::default()));
    let all = Vec::from_iter(backlogs.iter().map(|(name, &backlog)| (name, backlog)).chain(empty));
    let each = || all.iter().map(|(name, backlog)| ([(label, name.as_str())], backlog));
    [
        Family::gauge(format!("lf_{noun}_pending"), "How many are still to be handled.")
            .with(each().map(|(labels, backlog)| (labels, backlog.pending))),
        Family::gauge(format!("lf_{noun}_dead"), "How many were given up on.")
            .with(each().map(|(labels, backlog)| (labels, backlog.dead))),
    ]
}
