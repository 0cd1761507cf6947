//! Keeps each module's subscriptions in step with its listens and awaits, and reports on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use lf_api::status::{WebhookState, WebhookStatus};
use lf_base::Secret;
use lf_call::credentials::{Credentials, Opened, with_lease};
use lf_call::modules::Module;
use lf_call::path::PublicUrl;
use lf_protocol::{Kind, Manifest};
use parking_lot::Mutex;

use super::attempts::{Attempts, status};
use super::manifests::KnownManifests;
use super::registrar::{Registrar, is_refreshed, start_and_mask};
use super::subscription::{Subscription, Topic, advice, vault_key};
use super::webhook::{Webhook, install_entry};
use super::{pinning, unused};
use crate::awaits;
use crate::error::EventError;
use crate::listens::Need;
use crate::shared::Shared;

/// Which of a module's subscriptions its provider is asked about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    All,
    /// Those that have changed or failed.
    Changes,
    /// The module is leaving the project, so its awaits keep no subscription.
    Leaving,
}

pub struct Subscriptions {
    shared: Shared,
    credentials: Arc<Credentials>,
    registrar: Registrar,
    attempts: Attempts,
    /// The unused subscriptions that no module could withdraw at the last start or reload.
    stranded: Mutex<Vec<WebhookStatus>>,
    /// The stored record that each webhook's last delivery could not read, by the webhook's name.
    unreadable: Mutex<BTreeMap<String, String>>,
    /// When each module next has a subscription to renew, by the wall clock.
    renewals: Mutex<BTreeMap<String, Timestamp>>,
}

impl Subscriptions {
    pub(crate) fn new(
        shared: Shared,
        credentials: Arc<Credentials>,
        public_url: Arc<OnceLock<PublicUrl>>,
    ) -> Self {
        Self {
            registrar: Registrar {
                shared: shared.clone(),
                credentials: credentials.clone(),
                public_url,
            },
            shared,
            credentials,
            attempts: Attempts::default(),
            stranded: Mutex::default(),
            unreadable: Mutex::default(),
            renewals: Mutex::default(),
        }
    }

    pub fn statuses(&self) -> Vec<WebhookStatus> {
        let mut statuses = Vec::new();
        for hook in self.all_hooks() {
            let (module, entry) = (hook.module.name(), &hook.entry);
            let unreadable = self.unreadable.lock().get(&hook.name()).cloned();
            let (state, error) = match self.attempts.last(module, entry) {
                _ if unreadable.is_some() => (WebhookState::Failed, unreadable),
                _ if !hook.manifest.offers("ensureEventSubscription") => (WebhookState::Open, None),
                None => (WebhookState::Subscribing, None),
                Some(last) => (last.state, last.error),
            };
            statuses.push(WebhookStatus {
                state,
                ..status(module, entry, self.registrar.url(&hook), error)
            });
        }
        statuses.extend(self.unused());
        statuses
    }

    /// Why each subscription that nothing needs is still at its provider.
    pub fn unwithdrawn(&self) -> Vec<String> {
        let describe = |WebhookStatus { module, entry, error, .. }| {
            Some(format!("webhook {module}/{entry}: {}", error?))
        };
        self.unused().into_iter().filter_map(describe).collect()
    }

    /// Deletes the record of the subscription `module/entry`, and does not tell the provider.
    pub async fn forget(&self, name: &str) -> Result<(), EventError> {
        let unknown =
            || EventError::NotFound("there is no such subscription; see `lf status`".into());
        let (module, entry) = name.split_once('/').ok_or_else(unknown)?;
        let known = self.shared.supervisor.module(module);
        if known.is_some_and(|module| unused::has_listen(&self.shared, &module, entry)) {
            let why = format!("a listen needs the subscription `{name}`; remove the listen first");
            return Err(EventError::BadRequest(why));
        }
        let deleted = self.credentials.vault().delete(&vault_key(module, entry)).await;
        let deleted = deleted.map_err(|error| EventError::Store(format!("{error:#}")))?;
        self.attempts.retain(module, |other| other != entry);
        self.stranded.lock().retain(|old| old.module != module || old.entry != entry);
        deleted.then_some(()).ok_or_else(unknown)
    }

    /// Looks for the subscriptions that no module can withdraw, and logs those that are new.
    pub(crate) async fn find_stranded(&self) {
        let Ok(found) = unused::find(&self.shared, self.credentials.vault()).await else { return };
        let before = std::mem::replace(&mut *self.stranded.lock(), found.clone());
        for new in found.iter().filter(|new| before.iter().all(|old| old.error != new.error)) {
            tracing::warn!("webhook {}: {}", new.url, new.error.as_deref().unwrap_or_default());
        }
    }

    /// Whether the store has a subscription of the module.
    pub(crate) async fn has_any(&self, module: &str) -> bool {
        self.stored(module).await.is_ok_and(|stored| !stored.is_empty())
    }

    /// Refuses the deletion of a connection without which a subscription could not be withdrawn.
    pub(crate) async fn check_unused(&self, module: &str, connection: &str) -> Result<()> {
        for (entry, opened) in self.stored(module).await? {
            let Ok(Subscription { using, url, .. }) = opened.contents else { continue };
            ensure!(
                using.as_deref() != Some(connection),
                "`{connection}` is subscribed to the webhook {url}, which could not be withdrawn \
                 without it. Remove the webhook's listens or give them another `using`, end its \
                 awaits, and reload or start lf; if withdrawing fails, {}",
                unused::by_hand(&format!("{module}/{entry}"))
            );
        }
        Ok(())
    }

    /// Has the webhooks that act as `connection` subscribed again, since it may be another account.
    pub(crate) fn doubt(&self, module: &Module, connection: &str) {
        let is_pinned =
            self.shared.listens.interests.pinned(module.name()).as_deref() == Some(connection);
        let pinned_entry = is_pinned.then(|| install_entry(module));
        let is_own = |name: &str| name == connection || Some(name) == pinned_entry.as_deref();
        self.attempts.retain(module.name(), |entry| !is_own(entry) && !is_own(Topic::stem(entry)));
    }

    /// When the module must be reconciled next, to renew a subscription.
    pub(crate) fn next_renewal(&self, module: &str) -> Option<Timestamp> {
        self.renewals.lock().get(module).copied()
    }

    /// Whether that time has come. It is forgotten, until the reconciling finds the next.
    pub(crate) fn take_due_renewal(&self, module: &str) -> bool {
        let is_due = self.next_renewal(module).is_some_and(|at| at <= Timestamp::now());
        is_due && self.renewals.lock().remove(module).is_some()
    }

    /// Takes note of a stored await's need, and says whether the module must be reconciled for it.
    pub(crate) async fn lacks(&self, module: &Arc<Module>, need: Need) -> bool {
        let (name, listens) = (module.name(), &self.shared.listens);
        let is_new = listens.interests.add_need(name, need.clone());
        let hooks = Webhook::all_of(module, &module.manifest().unwrap_or_default(), listens);
        let Some(hook) = hooks.iter().find(|hook| hook.needs.contains(&need)) else { return false };
        if !is_new && self.has_failed(hook) {
            // It is being retried already, and more awaits must not hurry that.
            return false;
        }
        is_new || self.read(name, &hook.entry).await.is_none_or(|old| !old.needs.contains(&need))
    }

    /// Learns of a webhook that another host, or an earlier one, has subscribed for awaits or an edge.
    pub(super) async fn recall(&self, module: &Arc<Module>, entry: &str) {
        let name = module.name();
        if module.spec().kind != Some(Kind::Core)
            && module.manifest().is_none_or(|known| known.offers("ensureEventSubscription"))
            && self.attempts.last(name, entry).is_none()
            && let Some(stored) = self.read(name, entry).await
            && let feed = stored.feed().cloned()
            && (feed.is_some()
                || !(stored.needs.is_empty() || unused::has_listen(&self.shared, module, entry)))
        {
            for need in stored.needs.into_iter().chain(feed.map(Need::from)) {
                self.shared.listens.interests.add_need(name, need);
            }
            self.attempts.report(name, entry, stored.url, Ok(()));
        }
    }

    /// Chooses the connection of the module's listens that have no `using`.
    pub(crate) async fn pin(&self, module: &Arc<Module>, manifest: &Manifest) -> Result<()> {
        pinning::pin(&self.shared, self.credentials.vault(), module, manifest).await
    }

    /// Makes a module's subscriptions match its listens and awaits, and says whether that succeeded.
    pub(crate) async fn reconcile(
        &self,
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        scope: Scope,
    ) -> bool {
        let (name, Shared { listens, queues, .. }) = (module.name(), &self.shared);
        let hooks = || Webhook::all_of(module, manifest, listens);
        let needs = || async move {
            match scope {
                Scope::Leaving => anyhow::Ok(BTreeSet::new()),
                _ => {
                    let mut needs = awaits::needs(queues, module, manifest).await?;
                    needs.extend(self.in_doubt(module).await?);
                    Ok(needs)
                }
            }
        };
        let updating = async {
            let (mut wanted, mut renews) = (needs().await?, scope == Scope::All);
            loop {
                listens.interests.set_needs(name, wanted.clone());
                self.pin(module, manifest).await?;
                let succeeded = self.update(module, manifest, renews).await?;
                // A new await may have relied on a subscription just before that was withdrawn.
                let now = needs().await?;
                if now.is_subset(&wanted) {
                    return anyhow::Ok(succeeded);
                }
                (wanted, renews) = (now, false);
            }
        };
        let reconciling = async {
            if hooks().is_empty()
                && self.stored(name).await?.is_empty()
                && needs().await?.is_empty()
            {
                self.attempts.retain(name, |_| false);
                return Ok(true);
            }
            // Hosts take turns, so that the second finds what the first has registered.
            let lock = format!("subscribing/{name}");
            with_lease(self.credentials.vault(), &lock, Box::pin(updating)).await?
        };
        reconciling.await.unwrap_or_else(|error: anyhow::Error| {
            for hook in hooks() {
                self.attempts.report(
                    name,
                    &hook.entry,
                    self.registrar.url(&hook),
                    Err(anyhow!("{error:#}")),
                );
            }
            false
        })
    }

    /// The key that a webhook's deliveries are signed with, if it has a usable one.
    pub(super) async fn signing_key(&self, hook: &Webhook) -> Result<Option<Secret>> {
        let key = vault_key(hook.module.name(), &hook.entry);
        if hook.manifest.offers("ensureEventSubscription")
            && let Some(stored) = self.credentials.vault().read::<Subscription>(&key).await?
        {
            let subscription = stored.contents.map_err(|unreadable| {
                let problem = advice(&unreadable);
                self.note_unreadable(hook, Some(problem.clone()));
                anyhow!(problem)
            })?;
            // Another host may have made the subscription.
            if hook.is_unnamed() && subscription.using.is_some() {
                self.shared.listens.interests.pin(hook.module.name(), subscription.using);
            }
            if let Some(secret) = subscription.secret {
                return Ok(Some(Secret::new(secret)));
            }
        }
        self.registrar.installed_key(hook).await
    }

    /// Logs, once, that a stored record keeps a webhook from taking deliveries, and shows it in the
    /// status until `None` is given.
    pub(super) fn note_unreadable(&self, hook: &Webhook, problem: Option<String>) {
        let mut unreadable = self.unreadable.lock();
        let Some(problem) = problem else { return drop(unreadable.remove(&hook.name())) };
        if unreadable.insert(hook.name(), problem.clone()).as_ref() != Some(&problem) {
            tracing::error!("webhook {}: {problem}", self.registrar.url(hook));
        }
    }

    /// A module's stored subscriptions, each with its entry.
    async fn stored(&self, module: &str) -> Result<Vec<(String, Opened<Subscription>)>> {
        self.credentials.vault().read_all(&vault_key(module, "")).await
    }

    /// The stored subscriptions that may be those of listens whose feeds could not be found.
    async fn in_doubt(&self, module: &Module) -> Result<Vec<Need>> {
        let stored = self.stored(module.name()).await?.into_iter();
        let feeds = stored.filter_map(|(_, opened)| opened.contents.ok()?.feed().cloned());
        Ok(feeds
            .filter(|feed| self.shared.listens.may_need(module, feed))
            .map(Need::from)
            .collect())
    }

    async fn read(&self, module: &str, entry: &str) -> Option<Subscription> {
        self.credentials.vault().read(&vault_key(module, entry)).await.ok()??.contents.ok()
    }

    fn all_hooks(&self) -> Vec<Webhook> {
        let Shared { supervisor, listens, .. } = &self.shared;
        let hooks =
            |module: &Arc<Module>| Some(Webhook::all_of(module, &module.manifest()?, listens));
        supervisor.modules().iter().filter_map(hooks).flatten().collect()
    }

    /// The subscriptions that nothing needs, and that have not been withdrawn.
    fn unused(&self) -> Vec<WebhookStatus> {
        let mut failed = self.attempts.failed();
        failed.retain(|last| self.shared.supervisor.module(&last.module).is_some());
        let all = failed.into_iter().chain(self.stranded.lock().clone());
        let mut by_name =
            BTreeMap::from_iter(all.map(|old| (format!("{}/{}", old.module, old.entry), old)));
        for hook in self.all_hooks() {
            by_name.remove(&hook.name());
        }
        by_name.into_values().collect()
    }

    fn has_failed(&self, hook: &Webhook) -> bool {
        self.attempts.last(hook.module.name(), &hook.entry).is_some_and(|last| last.error.is_some())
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
            && old.using == hook.connection(&self.shared.listens)
    }

    /// Refreshes the webhook's subscription if that is due, and takes note of its next renewal.
    async fn renew(&self, hook: &Webhook, now: Timestamp) -> Result<()> {
        let name = hook.module.name();
        let stored = self.credentials.vault().read(&vault_key(name, &hook.entry)).await?;
        let is_due = |old: &Subscription| {
            is_refreshed(hook, old) && old.expiry.is_some_and(|expiry| expiry.is_due(now))
        };
        let outcome = match stored.filter(|old| old.contents.as_ref().is_ok_and(is_due)) {
            Some(old) => self.registrar.refresh(hook, old).await,
            None => Ok(()),
        };
        self.note_renewal(name, self.read(name, &hook.entry).await.as_ref(), now);
        outcome
    }

    fn note_renewal(&self, module: &str, stored: Option<&Subscription>, now: Timestamp) {
        let Some(next) = stored.and_then(|stored| stored.expiry?.next_after(now)) else { return };
        let mut renewals = self.renewals.lock();
        let earliest = renewals.entry(module.into()).or_insert(next);
        *earliest = next.min(*earliest);
    }

    /// The part of [`reconcile`](Self::reconcile) that holds the lease.
    async fn update(
        &self,
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        renews: bool,
    ) -> Result<bool> {
        let name = module.name();
        let mut stored = self.stored(name).await?;
        let secrets =
            stored.iter().filter_map(|(_, opened)| opened.contents.as_ref().ok()?.secret.clone());
        start_and_mask(module, &secrets.map(Secret::new).collect::<Vec<_>>()).await?;
        let hooks = Webhook::all_of(module, manifest, &self.shared.listens);
        if hooks.iter().any(|hook| !hook.needs.is_empty() || hook.topic.is_some()) {
            KnownManifests::new(&self.shared.queues.store).store(module, manifest).await?;
        }
        self.stranded.lock().retain(|old| old.module != name);
        self.attempts.retain(name, |entry| {
            hooks.iter().any(|hook| hook.entry == entry)
                || stored.iter().any(|(stored, _)| stored == entry)
        });
        self.renewals.lock().remove(name);
        let (mut succeeded, mut uncovered, now) = (true, Vec::new(), Timestamp::now());
        for hook in &hooks {
            let index = stored.iter().position(|(entry, _)| *entry == hook.entry);
            let old = index.map(|index| stored.swap_remove(index).1);
            let readable = old.as_ref().and_then(|old| old.contents.as_ref().ok());
            let expiry = readable.and_then(|old| old.expiry);
            let is_current = !renews && readable.is_some_and(|old| self.is_current(hook, old, now));
            if is_current && !expiry.is_some_and(|expiry| expiry.is_due(now)) {
                self.note_renewal(name, readable, now);
                continue;
            }
            let has_gap = self.has_failed(hook) || expiry.is_some_and(|old| old.has_lapsed(now));
            let is_covered =
                |need| !has_gap && readable.is_some_and(|old| old.needs.contains(need));
            let was_uncovered = !hook.needs.iter().all(is_covered);
            let ensured =
                if is_current { Ok(false) } else { self.registrar.ensure(hook, old).await };
            if matches!(ensured, Ok(true)) {
                self.note_unreadable(hook, None);
            }
            uncovered.extend(Some(hook).filter(|_| was_uncovered && ensured.is_ok()));
            let outcome = ensured.and(self.renew(hook, now).await);
            succeeded &= self.attempts.report(name, &hook.entry, self.registrar.url(hook), outcome);
        }
        if !uncovered.is_empty() {
            let feeds = Vec::from_iter(uncovered.iter().filter_map(|hook| hook.feed().cloned()));
            let by_events = feeds.len() < uncovered.len();
            awaits::check_again(&self.shared.queues, module, &feeds, by_events).await?;
        }
        for (entry, Opened { contents, .. }) in stored {
            succeeded &= match contents {
                Ok(old) => {
                    let outcome = self.registrar.withdraw(module, &entry, &old).await;
                    self.attempts.report(name, &entry, old.url, outcome)
                }
                Err(unreadable) => {
                    tracing::warn!(
                        "{unreadable}. No listen uses it, so it is deleted; remove its \
                         webhook at the provider"
                    );
                    self.credentials.vault().delete(&vault_key(name, &entry)).await.is_ok()
                }
            };
        }
        Ok(succeeded)
    }
}
