//! Chooses the connection of the listens and awaits that name none.

use std::sync::Arc;

use anyhow::Result;
use lf_api::catalog::TriggerKind;
use lf_call::credentials::Vault;
use lf_call::modules::Module;
use lf_protocol::{Manifest, code};

use super::subscription::{Subscription, Topic, vault_key};
use super::webhook::install_entry;
use crate::shared::Shared;

/// They keep the connection that they subscribed with for as long as it exists. Otherwise they get
/// the one that a call would choose now.
pub async fn pin(
    shared: &Shared,
    vault: &Vault,
    module: &Arc<Module>,
    manifest: &Manifest,
) -> Result<()> {
    let (name, interests) = (module.name(), &shared.listens.interests);
    let has_unnamed = interests.needs(name).iter().any(|need| need.using.is_none())
        || (shared.listens.declared_on(module).iter())
            .any(|listen| listen.using.is_none() && listen.comes_by(TriggerKind::External));
    let subscribes = manifest.offers("ensureEventSubscription");
    if !has_unnamed || !subscribes || manifest.credentials.is_empty() {
        interests.pin(name, None);
        return Ok(());
    }
    // The entries of all scopes start with the install's.
    let stored = vault.read_all::<Subscription>(&vault_key(name, &install_entry(module))).await?;
    let own = stored.into_iter().filter(|(ending, _)| Topic::stem(ending).is_empty());
    let mut own = own.filter_map(|(_, stored)| stored.contents.ok());
    let kept = own.find(|old| old.feed().is_none()).and_then(|old| old.using);
    let connection = match kept {
        Some(kept) if !is_gone(shared, module, &kept).await => Some(kept),
        _ => {
            let default = shared.calls.caller(module, None).connection().await;
            default.ok().flatten().map(|connection| connection.name)
        }
    };
    interests.pin(name, connection);
    Ok(())
}

/// A connection that is damaged, or that the store cannot read just now, is not gone.
pub async fn is_gone(shared: &Shared, module: &Arc<Module>, connection: &str) -> bool {
    let found = shared.calls.caller(module, Some(connection)).connection().await;
    found.is_err_and(|error| error.code == code::CREDENTIAL_MISSING)
        || module.manifest().is_some_and(|manifest| manifest.credentials.is_empty())
}
