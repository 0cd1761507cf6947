//! Polls edges: once for each feed, however many listens and awaits share it.
//!
//! Each polled feed is a pending item in its module's queue, from when something first needs it
//! until nothing does. Its cursor is named after that item, so a later poll of the feed starts anew.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::slice;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use jiff::Timestamp;
use lf_api::arrivals::read_arrivals;
use lf_api::status::ScheduleStatus;
use lf_base::{clock, json};
use lf_call::credentials::{Credentials, with_lease};
use lf_call::modules::Module;
use lf_config::Listen;
use lf_protocol::slots::queue::{Commit, Disposition, Item, ListItems, Push, Wake};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::timeout;

use super::timing::{LastRun, Now};
use crate::awaits;
use crate::edges::Catalog;
use crate::error::{EventError, Result};
use crate::inbox::{Arrivals, Inbox, Origin};
use crate::listens::{Connections, Feed, Transport};
use crate::queues::{Checkpoint, Handler, Outcome, QueueName, stored};
use crate::shared::{Shared, params};

/// For each module.
const MAX_CONCURRENT_POLLS: usize = 32;
/// What happens before a feed's first poll makes no receipt, so a start waits this long for it.
const FIRST_POLL_TIMEOUT: Duration = Duration::from_secs(4);
/// Bounds the pause after a failure, while the catalog cannot say what the interval is.
const FALLBACK_INTERVAL: Duration = Duration::from_secs(60);
/// For more polls than this, listing all of a module's is quicker than looking each up.
const MAX_LOOKUPS: usize = 100;

/// What this host knows of one poll.
struct Known {
    feed: Feed,
    last: LastRun,
    /// Whether a failure's back-off is to be cut short.
    is_hastened: bool,
}

pub struct EdgePolls {
    shared: Shared,
    inbox: Arc<Inbox>,
    credentials: Arc<Credentials>,
    /// By module, and then by the feed's name.
    known: Mutex<BTreeMap<String, BTreeMap<String, Known>>>,
}

impl Handler for EdgePolls {
    fn capacity(&self, queue: &QueueName) -> usize {
        let module = self.module_of(queue).filter(|module| !module.spec().is_replay());
        module.map_or(0, |_| MAX_CONCURRENT_POLLS)
    }

    async fn handle(&self, queue: &QueueName, item: &Item) -> Result<Outcome> {
        let Some(module) = self.module_of(queue) else {
            return Ok(Outcome::wait(Duration::ZERO, None));
        };
        let feed: Feed = match stored::read(&item.id, &item.body) {
            // The next reconciling makes the poll anew.
            Err(error @ EventError::Damaged { .. }) => {
                tracing::error!("{queue}: {error}; `lf reload` starts the poll again");
                return Ok(Outcome { fate: Disposition::Done, note: None });
            }
            read => read?,
        };
        let (mut last, now) = (LastRun::of(item), Now::read());
        last.correct(item.pushed_at, now);
        let is_hastened =
            self.update(&module, &feed, |known| std::mem::take(&mut known.is_hastened));
        let interval = self.interval(&module, &feed).await.unwrap_or(FALLBACK_INTERVAL);
        if (is_hastened && last.failures > 0) || last.wait_to_poll(interval, now).is_zero() {
            let polled = Box::pin(self.poll(&module, &feed, &item.id)).await;
            last.again_at = *polled.as_ref().unwrap_or(&None);
            let name = format!("the poll of `{}` in module `{}`", feed.edge, module.name());
            last.record(name, now, polled.err().map(|error| error.to_string()));
        }
        self.update(&module, &feed, |known| known.last = last.clone());
        Ok(Outcome::wait(last.wait_to_poll(interval, Now::read()), Some(stored::write(&last)?)))
    }
}

impl EdgePolls {
    pub(crate) fn new(shared: Shared, inbox: Arc<Inbox>, credentials: Arc<Credentials>) -> Self {
        Self { shared, inbox, credentials, known: Mutex::default() }
    }

    /// A status for each listen that shares a poll, or else one for the poll's awaits. A created
    /// listen has one only while its poll is failing.
    pub fn statuses(&self) -> Vec<ScheduleStatus> {
        let mut statuses = Vec::new();
        for (module, polls) in &*self.known.lock() {
            let Some(module) = self.shared.supervisor.module(module) else { continue };
            let mut sharing = HashMap::<_, Vec<_>>::new();
            for listen in self.shared.listens.on(&module, &Connections::All) {
                let Some((feed, _)) = self.shared.listens.feeds.get(&listen) else { continue };
                sharing.entry(feed.name()).or_default().push(listen);
            }
            for (name, Known { feed, last, .. }) in polls {
                let is_shown = |listen: &&Arc<Listen>| !listen.is_created() || last.error.is_some();
                let names = sharing.get(name).map(|listens| {
                    listens.iter().filter(is_shown).map(|listen| listen.name.clone()).collect()
                });
                let names = names.unwrap_or_else(|| vec![format!("awaits on {}", feed.edge)]);
                statuses.extend(names.into_iter().map(|name| ScheduleStatus {
                    module: module.name().into(),
                    kind: "poll".into(),
                    name,
                    last_run: last.started_at(),
                    error: last.error.clone(),
                }));
            }
        }
        statuses
    }

    /// Why the last poll of the listen's feed failed.
    pub(crate) fn error_of(&self, listen: &Listen) -> Option<String> {
        let (feed, _) = self.shared.listens.feeds.get(listen)?;
        self.known.lock().get(&listen.module)?.get(&feed.name())?.last.error.clone()
    }

    /// Whether nothing polls the feed yet.
    pub(crate) async fn lacks(&self, module: &Module, feed: &Feed) -> bool {
        let found = self.shared.queues.with_key(&queue_of(module), &feed.name(), 0).await;
        !found.is_ok_and(|items| !items.is_empty())
    }

    /// Starts the polls that these connections' listens and awaits need, and ends their others. A
    /// module that `is_leaving` the project keeps none for its awaits.
    pub(crate) async fn reconcile(
        &self,
        module: &Module,
        connections: &Connections,
        is_leaving: bool,
    ) -> anyhow::Result<()> {
        if self.changes(module, connections, is_leaving).await?.is_none() {
            return Ok(());
        }
        let changing = async {
            // Another host may have started a poll for a listen that it has just created.
            self.shared.listens.created.catch_up().await?;
            let mut first_polls = Vec::new();
            // A new await may have relied on a poll just before that was ended.
            while let Some((missing, unused)) =
                self.changes(module, connections, is_leaving).await?
            {
                for feed in &missing {
                    first_polls.push(self.start(module, feed).await?);
                }
                for Item { queue, id, .. } in unused {
                    self.shared.queues.finish(queue, &id, String::new()).await?;
                    Checkpoint::delete(&self.shared.queues.store, &cursor_key(&id)).await?;
                }
            }
            Ok::<_, EventError>(first_polls)
        };
        // Hosts take turns, so that the second finds the polls that the first has started.
        let lock = format!("polling/{}", module.name());
        let changed = with_lease(self.credentials.vault(), &lock, Box::pin(changing)).await;
        let mut first_polls = changed?.context("cannot update its polls")?;
        let settled = first_polls.iter_mut().map(watch::Receiver::changed);
        let _ = timeout(FIRST_POLL_TIMEOUT, join_all(settled)).await;
        Ok(())
    }

    /// Has these connections' polls in one module, or in all, work out their next time again. Those
    /// that have failed are tried at once.
    pub(crate) async fn wake(&self, module: Option<&str>, connections: &Connections) -> Result<()> {
        let mut wakes = Vec::new();
        for (owner, polls) in &mut *self.known.lock() {
            let polls = polls.iter_mut().filter(|_| module.is_none_or(|own| own == owner));
            for (key, known) in polls.filter(|(_, known)| is_among(&known.feed, connections)) {
                known.is_hastened = true;
                let queue = QueueName::Feeds(owner.clone()).to_string();
                wakes.push(Wake { queue, key: key.clone() });
            }
        }
        self.inbox.commit(Commit { wakes, ..Commit::default() }).await.map(drop)
    }

    /// The feeds that lack a poll, and the polls that nothing needs. `None` if there are neither.
    async fn changes(
        &self,
        module: &Module,
        connections: &Connections,
        is_leaving: bool,
    ) -> Result<Option<(Vec<Feed>, Vec<Item>)>> {
        let Shared { listens, queues, .. } = &self.shared;
        let mut wanted = listens.feeds_on(module, connections, Transport::Poll);
        if !is_leaving && module.manifest().is_some_and(|manifest| manifest.offers("awaitKeys")) {
            wanted.extend(awaits::polled_feeds(queues, module).await?);
        }
        wanted.retain(|feed| is_among(feed, connections));
        let mut missing = BTreeMap::from_iter(wanted.into_iter().map(|feed| (feed.name(), feed)));
        let unresolved = listens.unresolved_on(module, connections);
        let (mut polled, mut unused) = (BTreeMap::new(), Vec::new());
        for item in self.items(module, connections, missing.keys().cloned().collect()).await? {
            let feed = stored::read::<Feed>(&item.id, &item.body).ok();
            let Some(feed) = feed.filter(|feed| is_among(feed, connections)) else { continue };
            let is_needed = missing.remove(&feed.name()).is_some()
                || unresolved.iter().any(|listen| feed.may_serve(listen));
            polled
                .insert(feed.name(), Known { last: LastRun::of(&item), feed, is_hastened: false });
            unused.extend((!is_needed).then_some(item));
        }
        let mut all = self.known.lock();
        let known = all.entry(module.name().into()).or_default();
        known.retain(|name, old| !is_among(&old.feed, connections) || polled.contains_key(name));
        for (name, found) in polled {
            known.entry(name).or_insert(found);
        }
        let has_changes = !missing.is_empty() || !unused.is_empty();
        Ok(has_changes.then(|| (missing.into_values().collect(), unused)))
    }

    /// The items of the polls that are `named`, and of those that these connections are known to
    /// have. There may be others among them.
    async fn items(
        &self,
        module: &Module,
        connections: &Connections,
        mut named: BTreeSet<String>,
    ) -> Result<Vec<Item>> {
        let (queues, queue) = (&self.shared.queues, queue_of(module));
        if let Some(known) = self.known.lock().get(module.name()) {
            let own = known.iter().filter(|(_, known)| is_among(&known.feed, connections));
            named.extend(own.map(|(name, _)| name.clone()));
        }
        if *connections == Connections::All || named.len() > MAX_LOOKUPS {
            return queues.pending(&queue, ListItems::default()).await;
        }
        let mut items = Vec::new();
        for name in named {
            items.extend(queues.with_key(&queue, &name, 0).await?);
        }
        Ok(items)
    }

    /// Returns a channel that changes when the first poll has ended.
    async fn start(&self, module: &Module, feed: &Feed) -> Result<watch::Receiver<()>> {
        let (id, body) = (format!("pol_{}", stored::fresh_name()), stored::write_by_edge(feed)?);
        let settled = self.shared.queues.notifier.subscribe(id.clone());
        let (queue, key) = (queue_of(module).to_string(), Some(feed.name()));
        let pushes = vec![Push { id, queue, key, body, ..Push::default() }];
        self.shared.queues.commit(Commit { pushes, ..Commit::default() }, u64::MAX, |_| ()).await?;
        Ok(settled)
    }

    /// The shortest interval that any of the feed's listens would have by itself.
    async fn interval(&self, module: &Arc<Module>, feed: &Feed) -> Option<Duration> {
        let (listens, using) = (&self.shared.listens, feed.using.as_deref());
        let default = match listens.plan().poll_every.get(module.name(), using) {
            Some(chosen) => chosen,
            None => {
                let caller = self.shared.calls.caller(module, using);
                let edges = Catalog::search(&caller, &feed.edge).await.ok()?.listenable(&feed.edge);
                edges.iter().filter_map(|edge| edge.interval).min()?
            }
        };
        let sharing = listens.on(module, &Connections::of(using));
        let sharing = sharing.into_iter().filter(|listen| feed.may_serve(listen));
        let own = |listen: Arc<Listen>| listen.every.unwrap_or(default);
        Some(sharing.map(own).min().unwrap_or(default))
    }

    /// Polls once, and returns when the module has asked to be polled again.
    async fn poll(&self, module: &Arc<Module>, feed: &Feed, id: &str) -> Result<Option<Timestamp>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Polled {
            arrivals: Option<Vec<Box<RawValue>>>,
            events: Option<Vec<Box<RawValue>>>,
            cursor: Option<Box<RawValue>>,
            poll_again_at: Option<String>,
        }

        // The checkpoint is `{cursor?}`, so that a first poll which gave no cursor still counts.
        let checkpoint = Checkpoint::read(&self.shared.queues.store, cursor_key(id)).await?;
        let before = checkpoint.progress.checkpoint.clone();
        let cursor = before.as_deref().and_then(|before| json::at(before, ["cursor"]));
        let mut asked = feed.params();
        cursor.inspect(|&cursor| asked.set("cursor", cursor.to_owned()));
        let caller = self.shared.calls.caller(module, feed.using.as_deref()).patient();
        let polled: Polled = caller.ask("poll", &asked).await.map_err(EventError::Module)?;

        let invalid = |problem: String| EventError::Module(caller.invalid_result("poll", problem));
        if polled.events.is_some_and(|events| !events.is_empty()) {
            return Err(invalid("events: a poll of an edge answers only `arrivals`".into()));
        }
        let again_at = polled.poll_again_at.map(|text| text.parse::<Timestamp>()).transpose();
        let again_at = again_at.map_err(|_| invalid("pollAgainAt: expected an instant".into()))?;
        let list = &read_arrivals(polled.arrivals.as_deref().unwrap_or_default())
            .map_err(|fault| invalid(fault.to_string()))?;
        let next = params([("cursor", polled.cursor.as_deref().or(cursor))]);
        let swaps = Vec::from_iter(checkpoint.advance(Some(next))?);
        let origin = if before.is_some() { Origin::Feed(feed) } else { Origin::FirstPoll(feed) };
        // If the cursor has moved, the host that moved it has committed these arrivals.
        let commit = Commit { swaps, ..Commit::default() };
        self.inbox.commit_with(commit, &Arrivals { module, list, origin }).await?;
        if before.is_none() {
            awaits::check_again(&self.shared.queues, module, slice::from_ref(feed), false).await?;
        }
        Ok(again_at.map(clock::from_wall))
    }

    fn update<T>(&self, module: &Module, feed: &Feed, change: impl FnOnce(&mut Known) -> T) -> T {
        let mut all = self.known.lock();
        let new = || Known { feed: feed.clone(), last: LastRun::default(), is_hastened: false };
        change(all.entry(module.name().into()).or_default().entry(feed.name()).or_insert_with(new))
    }

    fn module_of(&self, queue: &QueueName) -> Option<Arc<Module>> {
        let QueueName::Feeds(module) = queue else { return None };
        self.shared.supervisor.module(module)
    }
}

fn is_among(feed: &Feed, connections: &Connections) -> bool {
    connections.contains(feed.using.as_deref())
}

fn queue_of(module: &Module) -> QueueName {
    QueueName::Feeds(module.name().into())
}

fn cursor_key(id: &str) -> String {
    format!("cursor/{id}")
}
