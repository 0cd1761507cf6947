//! Keeps each module's subscriptions in step with its listens and awaits, and reports on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use lf_api::status::{WebhookState, WebhookStatus};
use lf_base::Secret;
use lf_call::credentials::{Credentials, with_lease};
use lf_call::modules::Module;
use lf_call::path::PublicUrl;
use lf_config::Listen;
use lf_protocol::{Kind, Manifest};
use parking_lot::Mutex;

use super::attempts::status;
use super::registrar::Registrar;
use super::subscription::{Subscription, advice, connections_of, is_among, read_all, vault_key};
use super::updater::Updater;
use super::webhook::{Webhook, install_entry};
use super::{pinning, unused};
use crate::awaits;
use crate::error::EventError;
use crate::listens::{Connections, Need};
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
    updater: Arc<Updater>,
    /// The unused subscriptions that no module could withdraw at the last start or reload.
    stranded: Mutex<Vec<WebhookStatus>>,
}

impl Subscriptions {
    pub(crate) fn new(
        shared: Shared,
        credentials: Arc<Credentials>,
        public_url: Arc<OnceLock<PublicUrl>>,
    ) -> Self {
        let registrar = Registrar { shared: shared.clone(), credentials, public_url };
        let updater = Updater::new(registrar);
        Self { shared, updater, stranded: Mutex::default() }
    }

    /// The webhooks of a connection that only created listens use are left out, unless one fails.
    pub fn statuses(&self) -> Vec<WebhookStatus> {
        let (mut statuses, listens) = (Vec::new(), &self.shared.listens);
        for module in self.shared.supervisor.modules() {
            let Some(manifest) = module.manifest() else { continue };
            let mut shown = self.updater.attempts.failing_connections(module.name());
            let needs = listens.interests.needs(module.name());
            shown.add(Connections::of(needs.into_iter().filter_map(|need| need.using)));
            let hooks = Webhook::all_of(
                &module,
                &manifest,
                listens,
                &listens.with_declared(&module, shown),
            );
            statuses.extend(hooks.iter().map(|hook| self.status(hook)));
        }
        statuses.extend(self.unused());
        statuses
    }

    /// The status of the webhook that serves a listen.
    pub(crate) fn status_for(&self, listen: &Arc<Listen>) -> Option<WebhookStatus> {
        let module = self.shared.supervisor.module(&listen.module)?;
        Some(self.status(&Webhook::of_listen(&module, &self.shared.listens, listen)?))
    }

    /// The status of one webhook, if it is in use.
    pub(super) fn status_at(&self, module: &str, entry: &str) -> Option<WebhookStatus> {
        let module = self.shared.supervisor.module(module)?;
        Some(self.status(&Webhook::at(&module, &module.manifest()?, &self.shared.listens, entry)?))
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
        self.shared.listens.created.catch_up().await?;
        let known = self.shared.supervisor.module(module);
        if known.is_some_and(|module| unused::has_listen(&self.shared, &module, entry)) {
            let why = format!("a listen needs the subscription `{name}`; remove the listen first");
            return Err(EventError::BadRequest(why));
        }
        let deleted = self.updater.vault().delete(&vault_key(module, entry)).await;
        let deleted = deleted.map_err(|error| EventError::Store(format!("{error:#}")))?;
        self.updater.attempts.retain(module, &connections_of(entry), |other| other != entry);
        self.stranded.lock().retain(|old| old.module != module || old.entry != entry);
        deleted.then_some(()).ok_or_else(unknown)
    }

    /// Looks for the subscriptions that no module can withdraw, and logs those that are new.
    pub(crate) async fn find_stranded(&self) {
        let Ok(found) = unused::find(&self.shared, self.updater.vault()).await else { return };
        let before = std::mem::replace(&mut *self.stranded.lock(), found.clone());
        for new in found.iter().filter(|new| before.iter().all(|old| old.error != new.error)) {
            tracing::warn!("webhook {}: {}", new.url, new.error.as_deref().unwrap_or_default());
        }
    }

    /// Whether the store has a subscription of the module for one of these connections.
    pub(crate) async fn has_any(&self, module: &str, connections: &Connections) -> bool {
        read_all(self.updater.vault(), module, connections)
            .await
            .is_ok_and(|stored| !stored.is_empty())
    }

    /// Refuses the deletion of a connection without which a subscription could not be withdrawn.
    pub(crate) async fn check_unused(
        &self,
        module: &str,
        connection: &str,
        among: &Connections,
    ) -> Result<()> {
        for (entry, opened) in read_all(self.updater.vault(), module, among).await? {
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
        let own = is_pinned.then(|| install_entry(module)).into_iter().chain([connection.into()]);
        self.updater.attempts.retain(module.name(), &Connections::of(own), |_| false);
    }

    /// When the module must be reconciled next, to renew a subscription.
    pub(crate) fn next_renewal(&self, module: &str) -> Option<Timestamp> {
        self.updater.attempts.next_renewal(module)
    }

    pub(crate) fn take_due_renewals(&self, module: &str) -> Connections {
        self.updater.attempts.take_due_renewals(module)
    }

    /// Takes note of a stored await's need, and says whether the module must be reconciled for it.
    pub(crate) async fn lacks(&self, module: &Arc<Module>, need: Need) -> bool {
        let (name, listens) = (module.name(), &self.shared.listens);
        let is_new = listens.interests.add_need(name, need.clone());
        let own = listens.with_declared(module, Connections::of(need.using.clone()));
        let hooks = Webhook::all_of(module, &module.manifest().unwrap_or_default(), listens, &own);
        let Some(hook) = hooks.iter().find(|hook| hook.needs.contains(&need)) else { return false };
        if !is_new && self.updater.has_failed(hook) {
            // It is being retried already, and more awaits must not hurry that.
            return false;
        }
        is_new
            || self
                .updater
                .read(name, &hook.entry)
                .await
                .is_none_or(|old| !old.needs.contains(&need))
    }

    /// Learns of a webhook that another host, or an earlier one, has subscribed for awaits or an edge.
    pub(super) async fn recall(&self, module: &Arc<Module>, entry: &str) {
        let name = module.name();
        if module.spec().kind != Some(Kind::Core)
            && module.manifest().is_none_or(|known| known.offers("ensureEventSubscription"))
            && self.updater.attempts.last(name, entry).is_none()
            && let Some(stored) = self.updater.read(name, entry).await
            && let feed = stored.feed().cloned()
            && (feed.is_some()
                || !(stored.needs.is_empty() || unused::has_listen(&self.shared, module, entry)))
        {
            for need in stored.needs.into_iter().chain(feed.map(Need::from)) {
                self.shared.listens.interests.add_need(name, need);
            }
            self.updater.attempts.report(name, entry, stored.url, Ok(()));
        }
    }

    /// Chooses the connection of the module's listens that have no `using`.
    pub(crate) async fn pin(&self, module: &Arc<Module>, manifest: &Manifest) -> Result<()> {
        pinning::pin(&self.shared, self.updater.vault(), module, manifest).await
    }

    /// Makes the subscriptions of these connections match their listens and awaits. Returns the
    /// connections for which that has failed, or an error if it could not be tried.
    pub(crate) async fn reconcile(
        &self,
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
        connections: &Connections,
        scope: Scope,
    ) -> Result<BTreeSet<String>> {
        let (name, listens) = (module.name(), &self.shared.listens);
        let Updater { registrar, attempts, .. } = &*self.updater;
        let hooks = || Webhook::all_of(module, manifest, listens, connections);
        let needs = || self.needs(module, manifest, connections, scope);
        let updating = async {
            // Another host may have subscribed for a listen that it has just created.
            listens.created.catch_up().await?;
            let (mut wanted, mut renews) = (needs().await?, scope == Scope::All);
            loop {
                listens.interests.set_needs(name, connections, wanted.clone());
                self.pin(module, manifest).await?;
                let failed = self.updater.update(module, manifest, connections, renews).await?;
                self.stranded
                    .lock()
                    .retain(|old| old.module != name || !is_among(&old.entry, connections));
                // A new await may have relied on a subscription just before that was withdrawn.
                let now = needs().await?;
                if now.is_subset(&wanted) {
                    return anyhow::Ok(failed);
                }
                (wanted, renews) = (now, false);
            }
        };
        let reconciling = async {
            if hooks().is_empty()
                && read_all(self.updater.vault(), name, connections).await?.is_empty()
                && needs().await?.is_empty()
            {
                attempts.retain(name, connections, |_| false);
                return Ok(BTreeSet::new());
            }
            // Hosts take turns, so that the second finds what the first has registered.
            let lock = format!("subscribing/{name}");
            with_lease(self.updater.vault(), &lock, Box::pin(updating)).await?
        };
        reconciling.await.inspect_err(|error| {
            for hook in hooks() {
                attempts.report(name, &hook.entry, registrar.url(&hook), Err(anyhow!("{error:#}")));
            }
        })
    }

    /// The key that a webhook's deliveries are signed with, if it has a usable one.
    pub(super) async fn signing_key(&self, hook: &Webhook) -> Result<Option<Secret>> {
        let key = vault_key(hook.module.name(), &hook.entry);
        if hook.manifest.offers("ensureEventSubscription")
            && let Some(stored) = self.updater.vault().read::<Subscription>(&key).await?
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
        self.updater.registrar.installed_key(hook).await
    }

    /// Logs, once, that a stored record keeps a webhook from taking deliveries, and shows it in the
    /// status until `None` is given.
    pub(super) fn note_unreadable(&self, hook: &Webhook, problem: Option<String>) {
        let before =
            self.updater.attempts.set_unreadable(hook.module.name(), &hook.entry, problem.clone());
        if let Some(problem) = problem.filter(|problem| before.as_ref() != Some(problem)) {
            tracing::error!("webhook {}: {problem}", self.updater.registrar.url(hook));
        }
    }

    /// What these connections' awaits need, and their stored subscriptions that may be those of
    /// listens whose feeds have not been found.
    async fn needs(
        &self,
        module: &Module,
        manifest: &Manifest,
        connections: &Connections,
        scope: Scope,
    ) -> Result<BTreeSet<Need>> {
        if scope == Scope::Leaving {
            return Ok(BTreeSet::new());
        }
        let mut needs = awaits::needs(&self.shared.queues, module, manifest).await?;
        let unresolved = self.shared.listens.unresolved_on(module, connections);
        if !unresolved.is_empty() {
            let stored = read_all(self.updater.vault(), module.name(), connections).await?;
            let feeds = stored.into_values().filter_map(|old| old.contents.ok()?.feed().cloned());
            let in_doubt =
                feeds.filter(|feed| unresolved.iter().any(|listen| feed.may_serve(listen)));
            needs.extend(in_doubt.map(Need::from));
        }
        needs.retain(|need| connections.contains(need.using.as_deref()));
        Ok(needs)
    }

    fn status(&self, hook: &Webhook) -> WebhookStatus {
        let Updater { registrar, attempts, .. } = &*self.updater;
        let (module, entry) = (hook.module.name(), &hook.entry);
        let (state, error) =
            match (attempts.unreadable(module, entry), attempts.last(module, entry)) {
                (Some(unreadable), _) => (WebhookState::Failed, Some(unreadable)),
                _ if !hook.manifest.offers("ensureEventSubscription") => (WebhookState::Open, None),
                (None, None) => (WebhookState::Subscribing, None),
                (None, Some(last)) => (last.state, last.error),
            };
        WebhookStatus { state, ..status(module, entry, registrar.url(hook), error) }
    }

    /// The subscriptions that nothing needs, and that have not been withdrawn.
    fn unused(&self) -> Vec<WebhookStatus> {
        let mut failed = self.updater.attempts.failed();
        failed.retain(|last| self.shared.supervisor.module(&last.module).is_some());
        let all = failed.into_iter().chain(self.stranded.lock().clone());
        let mut by_name =
            BTreeMap::from_iter(all.map(|old| (format!("{}/{}", old.module, old.entry), old)));
        by_name.retain(|_, old| self.status_at(&old.module, &old.entry).is_none());
        by_name.into_values().collect()
    }
}
