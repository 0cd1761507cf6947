//! Which webhooks and polls a module's pending awaits need.

use std::collections::BTreeSet;

use lf_api::catalog::TriggerKind;
use lf_call::modules::Module;
use lf_protocol::slots::queue::{Commit, Item, ItemState, ListItems, MAX_ITEMS, Wake};
use lf_protocol::{Manifest, Scheme};

use super::record::{StoredAwait, Subject};
use crate::error::Result;
use crate::listens::{Feed, Need, Transport};
use crate::queues::{QueueName, Queues, stored};

/// The notifier's topic for the end of any of the module's awaits.
pub fn ends_topic(module: &str) -> String {
    format!("ended/{module}")
}

/// `None` unless the module subscribes to webhooks that can end this await.
pub fn need_of(wait: &StoredAwait, module: &Module, manifest: &Manifest) -> Option<Need> {
    let trigger = match &wait.subject {
        Subject::Edge(_) => wakes_by_webhook(manifest).then_some(None)?,
        Subject::Arrival(_) => return wait.feed(Transport::Subscription).cloned().map(Need::from),
        Subject::Trigger(wanted) => {
            let kind = module.spec().connector.as_ref()?.triggers.get(&wanted.trigger)?.kind;
            (kind == TriggerKind::External).then(|| Some(wanted.trigger.clone()))?
        }
    };
    let using = wait.request.using.clone().filter(|_| !manifest.credentials.is_empty());
    manifest.offers("ensureEventSubscription").then_some(Need { using, trigger, feed: None })
}

/// What the module's pending awaits need, on all hosts together.
pub async fn needs(
    queues: &Queues,
    module: &Module,
    manifest: &Manifest,
) -> Result<BTreeSet<Need>> {
    let may_need = wakes_by_webhook(manifest)
        || manifest.offers("awaitKeys")
        || module.spec().connector.is_some();
    if !may_need {
        return Ok(BTreeSet::new());
    }
    collect(queues, module, |wait| need_of(wait, module, manifest)).await
}

/// The polls that the module's pending awaits hold, on all hosts together.
pub async fn polled_feeds(queues: &Queues, module: &Module) -> Result<BTreeSet<Feed>> {
    collect(queues, module, |wait| wait.feed(Transport::Poll).cloned()).await
}

async fn collect<T: Ord>(
    queues: &Queues,
    module: &Module,
    select: impl Fn(&StoredAwait) -> Option<T>,
) -> Result<BTreeSet<T>> {
    let (mut found, mut after) = (BTreeSet::new(), 0);
    while let Some(page) = next_page(queues, module, &mut after).await? {
        let waits = page.iter().filter_map(|item| stored::read(&item.id, &item.body).ok());
        found.extend(waits.filter_map(|wait| select(&wait)));
    }
    Ok(found)
}

/// Wakes pending awaits, for what happened while nothing could report it. They are those that hold
/// one of `feeds`, and with `by_events`, those that hold none.
pub async fn check_again(
    queues: &Queues,
    module: &Module,
    feeds: &[Feed],
    by_events: bool,
) -> Result<()> {
    let has_missed = |item: &Item| match stored::read(&item.id, &item.body) {
        Ok(StoredAwait { subject: Subject::Arrival(edge), .. }) => {
            feeds.iter().any(|feed| feed.name() == edge.feed.name())
        }
        _ => by_events,
    };
    let mut after = 0;
    while let Some(page) = next_page(queues, module, &mut after).await? {
        let wake = |Item { queue, key, .. }| Some(Wake { queue, key: key? });
        let wakes = page.into_iter().filter(has_missed).filter_map(wake).collect();
        queues.store.commit(Commit { wakes, ..Commit::default() }).await?;
        queues.notify(&QueueName::Awaits(module.name().into()));
    }
    Ok(())
}

async fn next_page(queues: &Queues, module: &Module, after: &mut u64) -> Result<Option<Vec<Item>>> {
    let queue = Some(QueueName::Awaits(module.name().into()).to_string());
    let state = Some(ItemState::Pending);
    let list = ListItems { queue, state, after: *after, max: MAX_ITEMS, ..ListItems::default() };
    let page = queues.store.list(list).await?;
    let Some(last) = page.last() else { return Ok(None) };
    *after = last.seq;
    Ok(Some(page))
}

fn wakes_by_webhook(manifest: &Manifest) -> bool {
    manifest.offers("wakeKeys")
        || manifest.inbound.as_ref().is_some_and(|inbound| inbound.scheme == Scheme::Module)
}
