//! Registers each webhook with its provider, keeps its key, and withdraws it when it is needed no more.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use lf_base::Secret;
use lf_call::credentials::{Opened, with_lease};
use lf_call::dispatch::unavailable;
use lf_call::modules::Module;
use lf_protocol::methods::{CurrentSubscription, EnsureEventSubscription, RemoveEventSubscription};
use lf_protocol::{CallError, Manifest, SecretIssuer};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::Webhook;
use crate::events::{Events, listens, signature};

/// A subscription as the vault keeps it.
#[derive(PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Kept {
    url: String,
    using: Option<String>,
    events: Vec<String>,
    external_id: Option<String>,
    secret: Option<String>,
}

fn place(name: &str) -> String {
    format!("subscription/{name}")
}

impl Webhook {
    /// The events to subscribe to. None at all means every one.
    fn selection(&self) -> Vec<String> {
        let chosen = self.listens.iter().map(|listen| listens::chosen(listen, &self.manifest));
        let chosen: Vec<_> = chosen.collect::<Option<_>>().unwrap_or_default();
        BTreeSet::from_iter(chosen.into_iter().flatten().cloned()).into_iter().collect()
    }

    /// The install's field that holds its key, unless only the provider issues one.
    fn secret_field(&self) -> Option<String> {
        match (&self.manifest.inbound, &self.module.spec().webhook) {
            (Some(inbound), _) if inbound.secret_issued_by == SecretIssuer::Provider => None,
            (None, Some(webhook)) => Some(webhook.secret_field.clone()),
            _ => Some("webhook_secret".into()),
        }
    }

    /// Whether only a secret that its registration brings will do.
    fn needs_issued_secret(&self) -> bool {
        let is_plain = self.manifest.inbound.is_none() && self.module.spec().webhook.is_none();
        is_plain || self.secret_field().is_none()
    }
}

impl Events {
    /// Makes the provider's subscriptions match the listens, and says whether they now do.
    pub(in crate::events) async fn subscribe(
        self: Arc<Self>,
        module: Arc<Module>,
        manifest: Arc<Manifest>,
    ) -> bool {
        let (vault, name) = (self.credentials.vault(), module.name());
        let work = async {
            if self.hooks_of(&module, &manifest).is_empty() && self.kept(&module).await?.is_empty()
            {
                self.hooks.attempts.lock().retain(|(module, _), _| module != name);
                return Ok(true);
            }
            // One host at a time, so that the second finds what the first has registered.
            with_lease(vault, &format!("subscribing/{name}"), self.reconcile(&module, &manifest))
                .await?
        };
        work.await.unwrap_or_else(|error: anyhow::Error| {
            for hook in self.hooks_of(&module, &manifest) {
                self.report(name, &hook.entry, self.url_of(&hook), Err(anyhow!("{error:#}")));
            }
            false
        })
    }

    /// The key that a webhook's deliveries are signed with, if it has a usable one.
    pub(super) async fn key_of(&self, hook: &Webhook) -> anyhow::Result<Option<Secret>> {
        let vault = self.credentials.vault();
        if hook.manifest.offers("ensureEventSubscription")
            && let Some(kept) = vault.read::<Kept>(&place(&hook.name())).await?
            && let Some(secret) = kept.contents.secret
        {
            return Ok(Some(Secret::new(secret)));
        }
        self.installed_key(hook).await
    }

    async fn installed_key(&self, hook: &Webhook) -> anyhow::Result<Option<Secret>> {
        let Some(field) = hook.secret_field() else { return Ok(None) };
        let key = match hook.module.spec().install_field(&field) {
            Some(written) => Some(written.clone()),
            None => self.credentials.install(hook.module.name()).await?.remove(&field),
        };
        Ok(key.filter(signature::is_usable))
    }

    async fn kept(&self, module: &Module) -> anyhow::Result<Vec<(String, Opened<Kept>)>> {
        self.credentials.vault().read_all(&place(&format!("{}/", module.name()))).await
    }

    async fn reconcile(
        &self,
        module: &Arc<Module>,
        manifest: &Arc<Manifest>,
    ) -> anyhow::Result<bool> {
        let (mut kept, mut is_in_order) = (self.kept(module).await?, true);
        let secrets = kept.iter().filter_map(|(_, it)| it.contents.secret.clone());
        hide(module, &secrets.map(Secret::new).collect::<Vec<_>>()).await?;
        let hooks = self.hooks_of(module, manifest);
        let is_known = |entry: &String| {
            hooks.iter().any(|it| it.entry == *entry) || kept.iter().any(|it| it.0 == *entry)
        };
        self.hooks.attempts.lock().retain(|(of, entry), _| of != module.name() || is_known(entry));
        for hook in &hooks {
            let current = kept.iter().position(|(entry, _)| *entry == hook.entry);
            let outcome = self.ensure(hook, current.map(|at| kept.swap_remove(at).1)).await;
            is_in_order &= self.report(module.name(), &hook.entry, self.url_of(hook), outcome);
        }
        for (entry, Opened { contents, .. }) in kept {
            let outcome = self.withdraw(module, &entry, &contents).await;
            is_in_order &= self.report(module.name(), &entry, contents.url, outcome);
        }
        Ok(is_in_order)
    }

    async fn ensure(&self, hook: &Webhook, current: Option<Opened<Kept>>) -> anyhow::Result<()> {
        let (vault, url) = (self.credentials.vault(), self.url_of(hook));
        // A secret that is issued could not be kept without the key.
        vault.key().await?;
        if self.public_url.get().is_some_and(|it| it.is_guess) {
            let module = hook.module.name();
            tracing::warn!(
                "module `{module}` is told to deliver to {url}; if its provider cannot reach that, set `publicUrl`"
            );
        }
        let (before, stored) = current.map(|it| (it.contents, it.stored)).unzip();
        let params = EnsureEventSubscription {
            events: hook.selection(),
            callback_url: url.clone(),
            current: before.as_ref().map(|it| CurrentSubscription {
                events: it.events.clone(),
                external_id: it.external_id.clone(),
            }),
            scope: None,
        };
        let caller = self.calls.caller(&hook.module, hook.using());
        let answer = caller.typed(&params).await.context("cannot subscribe")?.unwrap_or_default();
        let issued = answer.secret.filter(|it| signature::is_usable(&Secret::new(it.clone())));
        mask(&hook.module, issued.clone().map(Secret::new).as_slice());
        // Providers tell a secret once, when they issue it. It does not sign for another subscription.
        let same = (before.as_ref())
            .filter(|it| answer.external_id.is_none() || answer.external_id == it.external_id);
        let kept = Kept {
            url,
            using: hook.using().map(str::to_owned),
            events: params.events,
            secret: issued.or_else(|| same?.secret.clone()),
            external_id: answer.external_id.or_else(|| same?.external_id.clone()),
        };
        if let (None, Some(lack)) = (&kept.secret, self.lack_of_key(hook).await?) {
            self.withdraw(&hook.module, &hook.entry, &kept).await?;
            anyhow::bail!(
                "`ensureEventSubscription` returned no secret{lack}, so the subscription was withdrawn"
            );
        }
        if before.as_ref() != Some(&kept) {
            let is_kept = vault.replace(&place(&hook.name()), stored, &kept).await?;
            anyhow::ensure!(is_kept, "another host subscribed at the same time");
        }
        Ok(())
    }

    /// If a registration that brings no secret is worthless, what else was looked for.
    async fn lack_of_key(&self, hook: &Webhook) -> anyhow::Result<Option<String>> {
        if hook.needs_issued_secret() {
            return Ok(Some(String::new()));
        }
        let can_verify = hook.is_checked_by_module() || self.installed_key(hook).await?.is_some();
        let field = hook.secret_field().filter(|_| !can_verify);
        Ok(field.map(|field| format!(" and the install has no `{field}`")))
    }

    async fn withdraw(&self, module: &Arc<Module>, entry: &str, kept: &Kept) -> anyhow::Result<()> {
        const METHOD: &str = "removeEventSubscription";
        if module.manifest().is_some_and(|it| it.offers(METHOD)) {
            let (callback_url, external_id) = (kept.url.clone(), kept.external_id.clone());
            let params = RemoveEventSubscription { callback_url, external_id, scope: None };
            let caller = self.calls.caller(module, kept.using.as_deref());
            caller
                .ask::<IgnoredAny>(METHOD, &params)
                .await
                .context("cannot withdraw the subscription")?;
        }
        self.credentials.vault().delete(&place(&format!("{}/{entry}", module.name()))).await?;
        Ok(())
    }

    /// Keeps an attempt's outcome for the status, logs it if it is news, and says whether it went well.
    fn report(&self, module: &str, entry: &str, url: String, outcome: anyhow::Result<()>) -> bool {
        let (attempt, key) =
            ((url, outcome.map_err(|it| format!("{it:#}"))), (module.into(), entry.into()));
        let is_news =
            self.hooks.attempts.lock().insert(key, attempt.clone()).as_ref() != Some(&attempt);
        if let (true, (url, Err(error))) = (is_news, &attempt) {
            tracing::error!("webhook {url}: {error}; it will be tried again");
        }
        attempt.1.is_ok()
    }
}

/// Keeps secrets out of what a module is about to print or answer. Each copy has a mask of its own,
/// so one must be running first.
pub(super) async fn hide(module: &Module, secrets: &[Secret]) -> Result<(), CallError> {
    module.ready().await.map_err(unavailable)?;
    mask(module, secrets);
    Ok(())
}

fn mask(module: &Module, secrets: &[Secret]) {
    module.view().serving.iter().for_each(|copy| copy.mask.learn(secrets));
}
