//! What a host reports of its listens, webhooks and schedules.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Events;
use super::duty::LISTENS;
use crate::config::Fire;

/// A status is wanted most when the store is in trouble.
const PATIENCE: Duration = Duration::from_secs(1);

/// One listen, and its backlog.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListenStatus {
    /// Its name in `lf.yaml`.
    pub name: String,
    /// The module that it listens to, unless it has been removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// How its receipts reach the application.
    pub delivery: Delivery,
    /// Receipts that are still to be delivered.
    pub pending: u64,
    /// Receipts that were given up on.
    pub dead: u64,
    /// What keeps it from working.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// How a listen's receipts reach the application.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Delivery {
    /// The application claims them.
    Pull,
    /// They are posted.
    Url,
    /// They are handed to a plugin.
    Plugin,
    /// The listen is gone, and these are what it left. They can still be claimed.
    Removed,
}

/// One URL that a provider delivers to.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WebhookStatus {
    /// The module that reads its deliveries.
    pub module: String,
    /// The connection or install that it belongs to.
    pub entry: String,
    /// What to give the provider.
    pub url: String,
    /// Whether the provider knows of it.
    pub state: WebhookState,
    /// Why the last attempt to subscribe or withdraw failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Whether a provider knows of a webhook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WebhookState {
    /// The module does not subscribe: the URL is registered by hand.
    Open,
    /// The module has not answered yet.
    Subscribing,
    /// The module has registered it.
    Subscribed,
    /// The last attempt failed, and another will follow.
    Failed,
}

/// One poll, periodic task or schedule trigger.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// The module that it calls.
    pub module: String,
    /// `poll`, `periodic` or `schedule`.
    pub kind: String,
    /// The listen's name, or the task's.
    pub name: String,
    /// When it last started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_run: Option<Timestamp>,
    /// Why that run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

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
