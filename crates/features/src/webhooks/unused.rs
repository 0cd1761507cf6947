//! Finds the stored subscriptions that no listen needs, and that no module can withdraw now.

use anyhow::Result;
use lf_api::status::{State, WebhookStatus};
use lf_call::credentials::Vault;
use lf_call::modules::Module;

use super::attempts::status;
use super::subscription::{PREFIX, Subscription, connections_of};
use super::webhook::may_serve;
use crate::shared::Shared;

pub async fn find(shared: &Shared, vault: &Vault) -> Result<Vec<WebhookStatus>> {
    let stranded = |name: &str, old: Subscription| {
        let (module, entry) = name.split_once('/')?;
        let (cause, remedy) = match shared.supervisor.module(module) {
            None => ("has left the project", "put it back and reload"),
            Some(module) if has_listen(shared, &module, entry) => return None,
            Some(module) if !matches!(module.view().state, State::Ready | State::Idle) => {
                old.needs.is_empty().then_some(("is down", "start it"))?
            }
            Some(module) => {
                let subscribes = module.manifest()?.offers("ensureEventSubscription");
                (!subscribes).then_some(("no longer subscribes", "go back to its last version"))?
            }
        };
        let id = old.external_id.map(|id| format!(" `{id}`")).unwrap_or_default();
        let error = format!(
            "the provider still has the subscription{id}, because module `{module}` {cause}; \
             {remedy} to have it withdrawn, or {}",
            by_hand(name)
        );
        Some(status(module, entry, old.url, Some(error)))
    };
    shared.listens.created.catch_up().await?;
    let all = vault.read_all(PREFIX).await?.into_iter();
    Ok(all.filter_map(|(name, opened)| stranded(&name, opened.contents.ok()?)).collect())
}

pub fn has_listen(shared: &Shared, module: &Module, entry: &str) -> bool {
    shared
        .listens
        .on(module, &connections_of(entry))
        .iter()
        .any(|listen| may_serve(entry, listen, module))
}

/// The way out for the subscription `name`, if it cannot be withdrawn.
pub fn by_hand(name: &str) -> String {
    format!("remove it at the provider and run `lf webhooks forget {name}`")
}
