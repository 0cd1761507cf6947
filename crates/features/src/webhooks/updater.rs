//! Makes the stored subscriptions match a module's webhooks, by subscribing, renewing and
//! withdrawing. Its caller holds the module's lease.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use lf_base::Secret;
use lf_call::credentials::{Opened, Vault};
use lf_call::modules::Module;
use lf_protocol::Manifest;

use super::attempts::Attempts;
use super::manifests::KnownManifests;
use super::registrar::{Registrar, is_refreshed, mask, start_and_mask};
use super::subscription::{Subscription, Topic, read_all, vault_key};
use super::webhook::Webhook;
use crate::awaits;
use crate::listens::Connections;
use crate::shared::Shared;

/// This many connections are worked on at once. The calls for one connection are made in turn.
const MAX_CONCURRENT_CONNECTIONS: usize = 16;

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
}

impl Updater {
    /// Returns the connections for which something has failed. With `renews`, the provider is
    /// asked about every subscription, even one that has not changed.
    pub async fn update(
        &self,
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        connections: &Connections,
        renews: bool,
    ) -> Result<BTreeSet<String>> {
        let (name, Shared { listens, queues, .. }) = (module.name(), &self.registrar.shared);
        let mut stored = read_all(self.vault(), name, connections).await?;
        start_and_mask(module, &[]).await?;
        let hooks = Webhook::all_of(module, manifest, listens, connections);
        if hooks.iter().any(|hook| !hook.needs.is_empty() || hook.topic.is_some()) {
            KnownManifests::new(&queues.store).store(module, manifest).await?;
        }
        let entries = BTreeSet::from_iter(hooks.iter().map(|hook| hook.entry.as_str()));
        self.attempts.retain(name, connections, |entry| {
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
        let updates = stream::iter(by_connection).map(|(connection, work)| async move {
            (connection, Box::pin(self.update_connection(module, work, renews)).await)
        });
        let outcomes: Vec<_> = updates.buffer_unordered(MAX_CONCURRENT_CONNECTIONS).collect().await;
        let (mut failed, mut uncovered) = (BTreeSet::new(), Vec::new());
        for (connection, (succeeded, hooks)) in outcomes {
            failed.extend((!succeeded).then_some(connection));
            uncovered.extend(hooks);
        }
        if !uncovered.is_empty() {
            let feeds = Vec::from_iter(uncovered.iter().filter_map(|hook| hook.feed().cloned()));
            awaits::check_again(queues, module, &feeds, feeds.len() < uncovered.len()).await?;
        }
        Ok(failed)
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

    /// Says whether all went well, and returns the webhooks whose awaits may have missed something.
    async fn update_connection(
        &self,
        module: &Arc<Module>,
        work: Work,
        renews: bool,
    ) -> (bool, Vec<Webhook>) {
        let all = work
            .hooks
            .iter()
            .flat_map(|(_, old)| old)
            .chain(work.unused.iter().map(|(_, old)| old));
        let secrets = all.filter_map(|old| old.contents.as_ref().ok()?.secret.clone());
        mask(module, &Vec::from_iter(secrets.map(Secret::new)));
        let (mut succeeded, mut uncovered, now) = (true, Vec::new(), Timestamp::now());
        for (hook, old) in work.hooks {
            let readable = old.as_ref().and_then(|old| old.contents.as_ref().ok());
            let expiry = readable.and_then(|old| old.expiry);
            let is_current =
                !renews && readable.is_some_and(|old| self.is_current(&hook, old, now));
            if is_current && !expiry.is_some_and(|expiry| expiry.is_due(now)) {
                self.note_renewal(&hook, readable, now);
                continue;
            }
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
        (succeeded, uncovered)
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
