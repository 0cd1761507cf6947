//! Makes the stored subscriptions match a module's webhooks, by subscribing, renewing and
//! withdrawing. Its caller holds the module's lease.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use lf_base::Secret;
use lf_call::credentials::{Opened, Vault, with_lease};
use lf_call::modules::Module;
use lf_protocol::Manifest;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::attempts::Attempts;
use super::manifests::KnownManifests;
use super::registrar::{Registrar, is_refreshed, mask, start_and_mask};
use super::subscription::{Subscription, Topic, read_all, vault_key};
use super::webhook::Webhook;
use crate::awaits;
use crate::listens::Connections;

/// This many connections are worked on at once. The calls for one connection are made in turn.
const MAX_CONCURRENT_CONNECTIONS: usize = 16;
/// The others do not wait longer than this for one connection.
const SLOW: Duration = Duration::from_secs(3);
/// A mask forgets more than about this many. Each connection's are taught again before its calls.
const MAX_MASKED: usize = 256;

type Stored = Opened<Subscription>;

/// One connection's webhooks, each with its stored subscription, and its subscriptions that are left.
#[derive(Default)]
struct Work {
    hooks: Vec<(Webhook, Option<Stored>)>,
    unused: Vec<(String, Stored)>,
}

pub struct Updater {
    pub registrar: Registrar,
    pub attempts: Attempts,
    /// The module and the connection of each task that is running.
    running: Mutex<HashSet<(String, String)>>,
}

impl Updater {
    pub fn new(registrar: Registrar) -> Arc<Self> {
        Arc::new(Self { registrar, attempts: Attempts::default(), running: Mutex::default() })
    }

    /// Returns the connections for which something has failed, or is not done yet. With `renews`,
    /// the provider is asked about every subscription, even one that has not changed.
    pub async fn update(
        self: &Arc<Self>,
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        connections: &Connections,
        renews: bool,
    ) -> Result<BTreeSet<String>> {
        start_and_mask(module, &[]).await?;
        let (mut by_connection, now) =
            (self.plan(module, manifest, connections).await?, Timestamp::now());
        let mut hooks = by_connection.values().flat_map(|work| &work.hooks);
        if hooks.any(|(hook, _)| !hook.needs.is_empty() || hook.topic.is_some()) {
            KnownManifests::new(&self.registrar.shared.queues.store)
                .store(module, manifest)
                .await?;
        }
        by_connection.retain(|_, Work { hooks, unused }| {
            renews
                || !unused.is_empty()
                || !hooks.iter().all(|(hook, old)| self.is_settled(hook, old.as_ref(), now))
        });
        let updates =
            stream::iter(Vec::from_iter(by_connection.into_keys())).map(|connection| async move {
                let succeeded = self.attempt(module, manifest, &connection, renews).await;
                (!succeeded).then_some(connection)
            });
        let failed: Vec<_> = updates.buffer_unordered(MAX_CONCURRENT_CONNECTIONS).collect().await;
        Ok(failed.into_iter().flatten().collect())
    }

    pub async fn read(&self, module: &str, entry: &str) -> Option<Subscription> {
        self.vault().read(&vault_key(module, entry)).await.ok()??.contents.ok()
    }

    pub fn has_failed(&self, hook: &Webhook) -> bool {
        self.attempts.last(hook.module.name(), &hook.entry).is_some_and(|last| last.error.is_some())
    }

    pub fn vault(&self) -> &Vault {
        self.registrar.credentials.vault()
    }

    /// Pairs these connections' webhooks with their stored subscriptions, and masks their secrets.
    async fn plan(
        &self,
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        connections: &Connections,
    ) -> Result<BTreeMap<String, Work>> {
        let mut stored = read_all(self.vault(), module.name(), connections).await?;
        let secrets = stored.values().filter_map(|old| old.contents.as_ref().ok()?.secret.clone());
        mask(module, &Vec::from_iter(secrets.take(MAX_MASKED).map(Secret::new)));
        let hooks = Webhook::all_of(module, manifest, &self.registrar.shared.listens, connections);
        let entries = BTreeSet::from_iter(hooks.iter().map(|hook| hook.entry.as_str()));
        self.attempts.retain(module.name(), connections, |entry| {
            entries.contains(entry) || stored.contains_key(entry)
        });
        let mut by_connection = BTreeMap::<_, Work>::new();
        for hook in hooks {
            let (stem, old) = (Topic::stem(&hook.entry).to_owned(), stored.remove(&hook.entry));
            by_connection.entry(stem).or_default().hooks.push((hook, old));
        }
        for (entry, old) in stored {
            by_connection.entry(Topic::stem(&entry).into()).or_default().unused.push((entry, old));
        }
        Ok(by_connection)
    }

    /// Says whether the connection is up to date. A slow one goes on in the background, under a
    /// lease of its own, and holds up no other.
    async fn attempt(
        self: &Arc<Self>,
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        connection: &str,
        renews: bool,
    ) -> bool {
        let key = (module.name().to_owned(), connection.to_owned());
        if !self.running.lock().insert(key.clone()) {
            return false;
        }
        let (this, module, manifest) = (Arc::clone(self), Arc::clone(module), Arc::clone(manifest));
        let (report, outcome) = oneshot::channel();
        self.registrar.shared.queues.tasks.spawn(async move {
            let ((name, connection), own) = (&key, Connections::of([&key.1]));
            let updating = async {
                this.registrar.shared.listens.created.catch_up().await?;
                let work = this.plan(&module, &manifest, &own).await?.remove(connection);
                this.update_connection(&module, work.unwrap_or_default(), renews).await
            };
            let lease = format!("subscribing/{name}/{connection}");
            let updated = with_lease(this.vault(), &lease, Box::pin(updating)).await.flatten();
            let warn = |error| {
                tracing::warn!(
                    module = name,
                    "cannot update the webhooks of `{connection}`: {error:#}"
                )
            };
            let succeeded = updated.map_err(warn).unwrap_or(false);
            this.running.lock().remove(&key);
            // The connection's listens may have changed while it was passed over.
            if report.send(succeeded) == Err(true) {
                this.registrar.shared.listens.created.changes.add(name, own.into());
            }
        });
        matches!(timeout(SLOW, outcome).await, Ok(Ok(true)))
    }

    /// Says whether all went well.
    async fn update_connection(
        &self,
        module: &Arc<Module>,
        work: Work,
        renews: bool,
    ) -> Result<bool> {
        let (mut succeeded, mut uncovered, now) = (true, Vec::new(), Timestamp::now());
        for (hook, old) in work.hooks {
            if !renews && self.is_settled(&hook, old.as_ref(), now) {
                continue;
            }
            let readable = old.as_ref().and_then(|old| old.contents.as_ref().ok());
            let expiry = readable.and_then(|old| old.expiry);
            let is_current =
                !renews && readable.is_some_and(|old| self.is_current(&hook, old, now));
            let has_gap = self.has_failed(&hook) || expiry.is_some_and(|old| old.has_lapsed(now));
            let is_covered =
                |need| !has_gap && readable.is_some_and(|old| old.needs.contains(need));
            let was_uncovered = !hook.needs.iter().all(is_covered);
            let ensured =
                if is_current { Ok(false) } else { self.registrar.ensure(&hook, old).await };
            if matches!(ensured, Ok(true)) {
                self.attempts.set_unreadable(module.name(), &hook.entry, None);
            }
            let is_covered_now = was_uncovered && ensured.is_ok();
            let outcome = ensured.and(self.renew(&hook, now).await);
            succeeded &= self.attempts.report(
                module.name(),
                &hook.entry,
                self.registrar.url(&hook),
                outcome,
            );
            uncovered.extend(is_covered_now.then_some(hook));
        }
        for (entry, old) in work.unused {
            succeeded &= self.withdraw(module, &entry, old).await;
        }
        // The awaits of these webhooks may have missed something.
        if !uncovered.is_empty() {
            let feeds = Vec::from_iter(uncovered.iter().filter_map(|hook| hook.feed().cloned()));
            let queues = &self.registrar.shared.queues;
            awaits::check_again(queues, module, &feeds, feeds.len() < uncovered.len()).await?;
        }
        Ok(succeeded)
    }

    /// Whether nothing need be done for the webhook now. If so, takes note of its next renewal.
    fn is_settled(&self, hook: &Webhook, old: Option<&Stored>, now: Timestamp) -> bool {
        let old = old.and_then(|old| old.contents.as_ref().ok());
        let is_due = |old: &Subscription| old.expiry.is_some_and(|expiry| expiry.is_due(now));
        let settled = old.filter(|old| self.is_current(hook, old, now) && !is_due(old));
        settled.inspect(|old| self.note_renewal(hook, Some(old), now)).is_some()
    }

    async fn withdraw(&self, module: &Arc<Module>, entry: &str, old: Stored) -> bool {
        self.attempts.set_renewal(module.name(), entry, None);
        match old.contents {
            Ok(old) => {
                let outcome = self.registrar.withdraw(module, entry, &old).await;
                self.attempts.report(module.name(), entry, old.url, outcome)
            }
            Err(unreadable) => {
                tracing::warn!(
                    "{unreadable}. No listen uses it, so it is deleted; remove its webhook at the \
                     provider"
                );
                self.vault().delete(&vault_key(module.name(), entry)).await.is_ok()
            }
        }
    }

    /// Whether the provider need not be asked for the subscription again.
    fn is_current(&self, hook: &Webhook, old: &Subscription, now: Timestamp) -> bool {
        let last = self.attempts.last(hook.module.name(), &hook.entry);
        let is_in_order = match old.expiry.filter(|expiry| expiry.is_due(now)) {
            // If the last attempt has failed, it was a refresh, and that is tried again.
            Some(due) => last.is_some() && is_refreshed(hook, old) && !due.has_lapsed(now),
            None => last.is_some_and(|last| last.error.is_none()),
        };
        is_in_order
            && (old.events == hook.event_types() && old.needs == hook.needs)
            && old.using == hook.connection(&self.registrar.shared.listens)
    }

    /// Refreshes the webhook's subscription if that is due, and takes note of its next renewal.
    async fn renew(&self, hook: &Webhook, now: Timestamp) -> Result<()> {
        let name = hook.module.name();
        let stored = self.vault().read(&vault_key(name, &hook.entry)).await?;
        let is_due = |old: &Subscription| {
            is_refreshed(hook, old) && old.expiry.is_some_and(|expiry| expiry.is_due(now))
        };
        let outcome = match stored.filter(|old| old.contents.as_ref().is_ok_and(is_due)) {
            Some(old) => self.registrar.refresh(hook, old).await,
            None => Ok(()),
        };
        self.note_renewal(hook, self.read(name, &hook.entry).await.as_ref(), now);
        outcome
    }

    fn note_renewal(&self, hook: &Webhook, stored: Option<&Subscription>, now: Timestamp) {
        let next = stored.and_then(|stored| stored.expiry?.next_after(now));
        self.attempts.set_renewal(hook.module.name(), &hook.entry, next);
    }
}
