//! Has a module register one webhook with its provider or withdraw it, and stores the outcome.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use lf_base::Secret;
use lf_call::credentials::{Credentials, Opened, Unreadable};
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_call::path::PublicUrl;
use lf_config::{Process, Program, Source};
use lf_protocol::CallError;
use lf_protocol::methods::{CurrentSubscription, EnsureEventSubscription, RemoveEventSubscription};
use serde::de::IgnoredAny;

use super::subscription::{Subscription, advice, vault_key};
use super::webhook::Webhook;
use super::{pinning, signature};
use crate::shared::Shared;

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
        let params = EnsureEventSubscription {
            events: hook.event_types(),
            callback_url: url.clone(),
            current: old.as_ref().map(|old| CurrentSubscription {
                events: old.events.clone(),
                external_id: old.external_id.clone(),
            }),
            ..Default::default()
        };
        let answer = caller.typed(&params).await.context("cannot subscribe")?.unwrap_or_default();
        let issued = answer.secret.map(Secret::new).filter(signature::is_usable);
        mask(module, issued.as_slice());
        // A provider reveals a secret only once, so the old one is kept for the same subscription.
        let same = (old.as_ref())
            .filter(|old| answer.external_id.is_none() || answer.external_id == old.external_id);
        let new = Subscription {
            url,
            using,
            needs: hook.needs.clone(),
            events: params.events,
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
        Ok(old.as_ref() != Some(&new))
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
            let (callback_url, external_id) = (old.url.clone(), old.external_id.clone());
            let params =
                RemoveEventSubscription { callback_url, external_id, ..Default::default() };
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

/// Keeps secrets out of what a module is about to print or answer. Each instance has a mask of its
/// own, so an instance must be running first.
pub async fn start_and_mask(module: &Module, secrets: &[Secret]) -> Result<(), CallError> {
    module.ready().await.map_err(unavailable)?;
    mask(module, secrets);
    Ok(())
}

fn mask(module: &Module, secrets: &[Secret]) {
    module.view().serving.iter().for_each(|instance| instance.mask.learn(secrets));
}
