//! Has a module register, refresh or withdraw one webhook at its provider, and stores the outcome.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use lf_base::{Secret, json};
use lf_call::credentials::{Credentials, Opened, Unreadable};
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_call::path::PublicUrl;
use lf_config::{Process, Program, Source};
use lf_protocol::CallError;
use lf_protocol::methods::{self, CurrentSubscription, RefreshedSubscription};
use serde::de::IgnoredAny;

use super::expiry::Expiry;
use super::subscription::{Subscription, Topic, advice, vault_key};
use super::webhook::Webhook;
use super::{pinning, signature};
use crate::shared::Shared;

const REFRESH: &str = "refreshEventSubscription";

pub struct Registrar {
    pub shared: Shared,
    pub credentials: Arc<Credentials>,
    pub public_url: Arc<OnceLock<PublicUrl>>,
}

impl Registrar {
    /// Says whether the stored subscription has changed.
    pub async fn ensure(&self, hook: &Webhook, old: Option<Opened<Subscription>>) -> Result<bool> {
        let Webhook { module, entry, .. } = hook;
        let (vault, url) = (self.credentials.vault(), self.url(hook));
        // Without the vault's key, a secret that the provider issues could not be stored.
        vault.key().await?;
        // A bundled module is its own provider, so it can reach any address of the host.
        let is_bundled = matches!(
            module.spec().source,
            Source::Local(Process { program: Program::Bundled(_), .. })
        );
        if !is_bundled && self.public_url.get().is_some_and(|public| public.is_guess) {
            let name = module.name();
            tracing::warn!(
                "module `{name}` is told to deliver to {url}; if its provider cannot reach that, set `publicUrl`"
            );
        }
        let (old, mut expected) = old.map(|opened| (opened.contents, opened.stored)).unzip();
        let mut old = match old.transpose() {
            Ok(old) => old,
            Err(newer @ Unreadable::Newer(..)) => bail!(advice(&newer)),
            Err(damaged) => {
                tracing::warn!(
                    "webhook {url}: {damaged}, so it is subscribed anew; remove any older copy \
                     at the provider"
                );
                None
            }
        };
        // The provider has forgotten a subscription that has lapsed.
        old.take_if(|old| old.expiry.is_some_and(|expiry| expiry.has_lapsed(Timestamp::now())));
        let caller =
            self.shared.calls.caller(module, hook.connection(&self.shared.listens).as_deref());
        let caller = caller.pinned().await.context("cannot subscribe")?.patient();
        let using = caller.options.using.clone();
        if let Some(moved) = old.as_ref().filter(|old| old.using != using)
            && let Some(former) = &moved.using
        {
            if pinning::is_gone(&self.shared, module, former).await {
                tracing::warn!(
                    "webhook {url}: its connection `{former}` is gone; if the new one is another \
                     account, remove the old account's subscription at the provider"
                );
            } else {
                self.withdraw(module, entry, moved).await?;
                (old, expected) = (None, None);
            }
        }
        let params = ensure_params(hook, &url, old.as_ref());
        let answer: Option<methods::Subscription> =
            caller.ask("ensureEventSubscription", &params).await.context("cannot subscribe")?;
        let answer = answer.unwrap_or_default();
        let issued = answer.secret.map(Secret::new).filter(signature::is_usable);
        mask(module, issued.as_slice());
        // A provider reveals a secret only once, so the old one is kept for the same subscription.
        let same = (old.as_ref())
            .filter(|old| answer.external_id.is_none() || answer.external_id == old.external_id);
        let now = Timestamp::now();
        let given = answer.expires_at.map(|text| Expiry::parse(&text, now)).transpose();
        let known = same.and_then(|old| old.expiry);
        let is_refreshed = same.is_some_and(|old| is_refreshed(hook, old));
        let expiry = match (given.as_ref().ok().copied().flatten(), known) {
            (Some(given), known) if known.is_none_or(|known| known.at != given.at) => Some(given),
            // This call was its renewal, and has not extended it.
            (_, Some(known)) if known.is_due(now) && !is_refreshed => {
                known.at.map(|at| Expiry::new(at, now))
            }
            (_, known) => known,
        };
        let new = Subscription {
            url,
            using,
            needs: hook.needs.clone(),
            events: hook.event_types(),
            topic: hook.topic.clone(),
            expiry,
            secret: issued.map(|secret| secret.expose().into()).or_else(|| same?.secret.clone()),
            external_id: answer.external_id.or_else(|| same?.external_id.clone()),
        };
        if let (None, Some(detail)) = (&new.secret, self.missing_key(hook).await?) {
            self.withdraw(module, entry, &new).await?;
            bail!(
                "`ensureEventSubscription` returned no secret{detail}, so the subscription was withdrawn"
            );
        }
        if old.as_ref() != Some(&new) {
            let wrote = vault.replace(&vault_key(module.name(), entry), expected, &new).await?;
            ensure!(wrote, "another host subscribed at the same time");
        }
        // This comes last, since the secret must be stored in any case.
        given.context("`ensureEventSubscription` answered wrongly")?;
        Ok(old.as_ref() != Some(&new))
    }

    /// Extends a subscription that [`is_refreshed`].
    pub async fn refresh(&self, hook: &Webhook, old: Opened<Subscription>) -> Result<()> {
        let Ok(subscription) = old.contents else { return Ok(()) };
        let mut params = Topic::params(subscription.topic.as_ref());
        params.set("externalId", json::raw(&subscription.external_id));
        let caller = self.shared.calls.caller(&hook.module, subscription.using.as_deref());
        let answer: Option<RefreshedSubscription> = (caller.patient().ask(REFRESH, &params).await)
            .context("cannot refresh the subscription")?;
        let expiry = match answer.and_then(|answer| answer.expires_at) {
            Some(text) => Some(
                Expiry::parse(&text, Timestamp::now())
                    .with_context(|| format!("`{REFRESH}` answered wrongly"))?,
            ),
            None => subscription.expiry.map(Expiry::unconfirmed),
        };
        let (key, new) =
            (vault_key(hook.module.name(), &hook.entry), Subscription { expiry, ..subscription });
        let wrote = self.credentials.vault().replace(&key, Some(old.stored), &new).await?;
        ensure!(wrote, "another host subscribed at the same time");
        Ok(())
    }

    /// `None` if deliveries can be verified without an issued secret. Otherwise, a clause for the
    /// error message that says where else a key was looked for.
    async fn missing_key(&self, hook: &Webhook) -> Result<Option<String>> {
        if hook.needs_issued_secret() {
            return Ok(Some(String::new()));
        }
        let can_verify = hook.is_checked_by_module() || self.installed_key(hook).await?.is_some();
        let field = hook.secret_field().filter(|_| !can_verify);
        Ok(field.map(|field| format!(" and the install has no `{field}`")))
    }

    pub async fn withdraw(
        &self,
        module: &Arc<Module>,
        entry: &str,
        old: &Subscription,
    ) -> Result<()> {
        const METHOD: &str = "removeEventSubscription";
        if module.manifest().is_some_and(|manifest| manifest.offers(METHOD)) {
            let mut params = Topic::params(old.topic.as_ref());
            params.set("callbackUrl", json::raw(&old.url));
            old.external_id.as_ref().inspect(|id| params.set("externalId", json::raw(id)));
            let caller = self.shared.calls.caller(module, old.using.as_deref()).patient();
            let removed = caller.ask::<IgnoredAny>(METHOD, &params).await;
            removed.context("cannot withdraw the subscription")?;
        }
        self.credentials.vault().delete(&vault_key(module.name(), entry)).await?;
        Ok(())
    }

    pub fn url(&self, hook: &Webhook) -> String {
        format!("{}{}", self.public_url.get().map_or("", |public| &public.url), hook.path())
    }

    pub async fn installed_key(&self, hook: &Webhook) -> Result<Option<Secret>> {
        let Some(field) = hook.secret_field() else { return Ok(None) };
        let key = match hook.module.spec().install_field(&field) {
            Some(written) => Some(written.clone()),
            None => self.credentials.install(hook.module.name()).await?.remove(&field),
        };
        Ok(key.filter(signature::is_usable))
    }
}

/// Whether the subscription is renewed by a refresh. Any other is ensured again.
pub fn is_refreshed(hook: &Webhook, old: &Subscription) -> bool {
    hook.manifest.offers(REFRESH)
        && old.external_id.is_some()
        && old.expiry.is_some_and(|expiry| expiry.at.is_some())
}

fn ensure_params(hook: &Webhook, url: &str, old: Option<&Subscription>) -> json::Object {
    let mut params = Topic::params(hook.topic.as_ref());
    let current = match hook.feed() {
        Some(_) => (old.and_then(|old| old.external_id.as_ref()))
            .map(|id| json::object([("externalId", &*json::raw(id))])),
        None => {
            params.set("events", json::raw(&hook.event_types()));
            old.map(|Subscription { events, external_id, .. }| {
                let (events, external_id) = (events.clone(), external_id.clone());
                json::raw(&CurrentSubscription { events, external_id })
            })
        }
    };
    params.set("callbackUrl", json::raw(url));
    if let Some(current) = current {
        params.set("current", current);
    }
    params
}

/// Keeps secrets out of what a module is about to print or answer. Each instance has a mask of its
/// own, so an instance must be running first.
pub async fn start_and_mask(module: &Module, secrets: &[Secret]) -> Result<(), CallError> {
    module.ready().await.map_err(unavailable)?;
    mask(module, secrets);
    Ok(())
}

pub fn mask(module: &Module, secrets: &[Secret]) {
    module.view().serving.iter().for_each(|instance| instance.mask.learn(secrets));
}
