//! What this process has found out about each webhook: how its last attempt to subscribe or withdraw
//! went, when to renew it, and whether its stored records can be read.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use lf_api::status::{WebhookState, WebhookStatus};
use parking_lot::Mutex;

use super::subscription::{Topic, is_among};
use crate::listens::Connections;

type ByWebhook<T> = Mutex<BTreeMap<(String, String), T>>;

/// Each map is by module and entry.
#[derive(Default)]
pub struct Attempts {
    last: ByWebhook<WebhookStatus>,
    /// By the wall clock.
    renewals: ByWebhook<Timestamp>,
    /// The stored record that the webhook's last delivery could not read.
    unreadable: ByWebhook<String>,
}

impl Attempts {
    pub fn failed(&self) -> Vec<WebhookStatus> {
        self.last.lock().values().filter(|last| last.error.is_some()).cloned().collect()
    }

    /// The connections of the module's webhooks that have an error.
    pub fn failing_connections(&self, module: &str) -> Connections {
        let mut all = Vec::from_iter(self.unreadable.lock().keys().cloned());
        all.extend(self.failed().into_iter().map(|last| (last.module, last.entry)));
        let own = all.iter().filter(|(owner, _)| owner == module);
        Connections::of(own.map(|(_, entry)| Topic::stem(entry)))
    }

    pub fn last(&self, module: &str, entry: &str) -> Option<WebhookStatus> {
        self.last.lock().get(&key(module, entry)).cloned()
    }

    /// Forgets the entries of these connections, except for those to keep.
    pub fn retain(&self, module: &str, connections: &Connections, keep: impl Fn(&str) -> bool) {
        let prefixes = match connections {
            Connections::All => vec![""],
            Connections::Only(names) => {
                names.iter().map(String::as_str).filter(|name| !name.is_empty()).collect()
            }
        };
        let (mut last, mut renewals) = (self.last.lock(), self.renewals.lock());
        for prefix in prefixes {
            let found = last.range(key(module, prefix)..).map(|(key, _)| key);
            let found =
                found.take_while(|(owner, entry)| owner == module && entry.starts_with(prefix));
            let gone = found.filter(|(_, entry)| is_among(entry, connections) && !keep(entry));
            for key in Vec::from_iter(gone.cloned()) {
                last.remove(&key);
                renewals.remove(&key);
            }
        }
    }

    /// Records an attempt, logs a new failure, and says whether it succeeded.
    pub fn report(&self, module: &str, entry: &str, url: String, outcome: Result<()>) -> bool {
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let last = status(module, entry, url.clone(), error.clone());
        let before = self.last.lock().insert(key(module, entry), last);
        let is_new = before.is_none_or(|before| before.url != url || before.error != error);
        if let Some(error) = error.filter(|_| is_new) {
            tracing::error!("webhook {url}: {error}; it will be tried again");
        }
        outcome.is_ok()
    }

    pub fn set_renewal(&self, module: &str, entry: &str, at: Option<Timestamp>) {
        set(&self.renewals, key(module, entry), at);
    }

    /// When the module must be reconciled next, to renew a subscription.
    pub fn next_renewal(&self, module: &str) -> Option<Timestamp> {
        let renewals = self.renewals.lock();
        renewals.iter().filter(|((owner, _), _)| owner == module).map(|(_, at)| *at).min()
    }

    /// The connections for which that time has come. It is forgotten, until the next is found.
    pub fn take_due_renewals(&self, module: &str) -> Connections {
        let (mut renewals, now) = (self.renewals.lock(), Timestamp::now());
        let due = renewals.extract_if(.., |(owner, _), at| owner == module && *at <= now);
        Connections::of(due.map(|((_, entry), _)| Topic::stem(&entry).to_owned()))
    }

    pub fn unreadable(&self, module: &str, entry: &str) -> Option<String> {
        self.unreadable.lock().get(&key(module, entry)).cloned()
    }

    /// Returns the problem that was noted before.
    pub fn set_unreadable(
        &self,
        module: &str,
        entry: &str,
        problem: Option<String>,
    ) -> Option<String> {
        set(&self.unreadable, key(module, entry), problem)
    }
}

fn key(module: &str, entry: &str) -> (String, String) {
    (module.into(), entry.into())
}

fn set<T>(map: &ByWebhook<T>, key: (String, String), value: Option<T>) -> Option<T> {
    match value {
        Some(value) => map.lock().insert(key, value),
        None => map.lock().remove(&key),
    }
}

/// The status of a webhook that is subscribed, unless it has an `error`.
pub fn status(module: &str, entry: &str, url: String, error: Option<String>) -> WebhookStatus {
    let state = if error.is_none() { WebhookState::Subscribed } else { WebhookState::Failed };
    let (module, entry) = (module.into(), entry.into());
    WebhookStatus { module, entry, url, state, pending: 0, dead: 0, error }
}
