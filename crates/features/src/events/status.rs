//! What a host reports of its listens, webhooks and schedules.

use std::collections::BTreeMap;
use std::time::Duration;

use lf_api::status::{Delivery, ListenStatus, ScheduleStatus};
use lf_config::Fire;

use super::Events;
use super::duty::LISTENS;

/// A status is wanted most when the store is in trouble.
const PATIENCE: Duration = Duration::from_secs(1);

impl Events {
    /// The listens in force, with nothing counted.
    pub fn listen_statuses(&self) -> Vec<ListenStatus> {
        let plan = self.plan();
        let statuses = plan.listens.values().map(|listen| ListenStatus {
            name: listen.name.clone(),
            module: Some(listen.module.clone()),
            delivery: match listen.fire {
                None => Delivery::Pull,
                Some(Fire::Url { .. }) => Delivery::Url,
                Some(Fire::Plugin { .. }) => Delivery::Plugin,
            },
            pending: 0,
            dead: 0,
            error: Some(self.problems(listen).join("\n"))
                .filter(|it| !it.is_empty())
                .or_else(|| self.activations.refusal(listen)),
        });
        statuses.collect()
    }

    /// With their backlogs, and with the removed listens that still have one.
    pub async fn counted_listen_statuses(&self) -> Vec<ListenStatus> {
        let mut listens: BTreeMap<_, _> =
            self.listen_statuses().into_iter().map(|it| (it.name.clone(), it)).collect();
        let Ok(Ok(sizes)) = tokio::time::timeout(PATIENCE, self.store.count()).await else {
            let error = || Some("its receipts cannot be counted: the store does not answer".into());
            let uncounted =
                |it: ListenStatus| ListenStatus { error: it.error.or_else(error), ..it };
            return listens.into_values().map(uncounted).collect();
        };
        for size in sizes.into_iter().filter(|it| it.pending + it.dead > 0) {
            let Some(name) = size.queue.strip_prefix(LISTENS) else { continue };
            let listen = listens.entry(name.into()).or_insert_with(|| ListenStatus {
                name: name.into(),
                module: None,
                delivery: Delivery::Removed,
                pending: 0,
                dead: 0,
                error: None,
            });
            (listen.pending, listen.dead) = (size.pending, size.dead);
        }
        listens.into_values().collect()
    }

    pub fn schedule_statuses(&self) -> Vec<ScheduleStatus> {
        let known = self.schedules.lock().clone();
        let statuses = known.into_iter().filter_map(|(duty, last)| {
            let schedule = self.schedule(&duty)?;
            let (kind, name) = schedule.kind_and_name();
            Some(ScheduleStatus {
                module: schedule.module.name().into(),
                kind: kind.into(),
                name: name.into(),
                last_run: last.started,
                error: last.error,
            })
        });
        statuses.collect()
    }
}
