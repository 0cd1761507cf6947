//! Drops echoes: events that only tell a listen of its own writes. A failed check drops nothing.
//!
//! An echo often arrives while its write is still running, from a module that waits for the door's
//! answer before it answers the write. Such an event cannot be checked yet, and cannot be held. It
//! becomes a *suspect* receipt, which is checked after the write is reported and before delivery.
//! A suspect is checked only once: by a later try, the listen may have written the record again in
//! response to a real change.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use lf_api::arrivals::Arrival;
use lf_api::push::Event;
use lf_api::receipts::Receipt;
use lf_config::Listen;
use lf_protocol::slots::queue::{Commit, Item, ItemState};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::receipt::read_receipt;
use crate::queues::QueueName;
use crate::records::OwnWrites;
use crate::running::{Announcement, Running};
use crate::shared::Shared;

/// The key of a suspect's item.
const SUSPECT: &str = "suspect";
/// Bounds the checks of one batch of events.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds the wait for the writes that a suspect may come from.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CONCURRENT_CHECKS: usize = 16;

/// Whether an item with this key may yet turn out to be an echo.
pub fn is_suspect(key: Option<&str>) -> bool {
    key == Some(SUSPECT)
}

pub struct EchoFilter {
    shared: Shared,
    writes: Arc<OwnWrites>,
    /// The ids of each commit's suspects, and a channel that closes when they have been checked.
    unchecked: Mutex<Vec<(HashSet<String>, watch::Receiver<()>)>>,
    /// Another host may claim a suspect, so the checks in each queue are announced.
    running: Running,
}

impl EchoFilter {
    pub fn new(shared: Shared, writes: Arc<OwnWrites>) -> Self {
        let running = Running::new(&shared.queues.store);
        Self { shared, writes, unchecked: Mutex::default(), running }
    }

    /// Those of `selected` that are not known to be echoes, each with the key for its receipt. Each
    /// comes with the id of the record that it concerns.
    ///
    /// The module is not called while the listen has a write running, since it may be busy with it.
    pub(super) async fn filter<T>(
        &self,
        listen: &Listen,
        selected: Vec<(T, Option<String>)>,
    ) -> Vec<(T, Option<String>)> {
        if selected.iter().all(|(_, id)| id.is_none()) || !self.writes.may_have_echoes().await {
            return selected.into_iter().map(|(own, _)| (own, None)).collect();
        }
        if self.writes.is_writing(&listen.name).await {
            return selected
                .into_iter()
                .map(|(own, id)| (own, id.map(|_| SUSPECT.into())))
                .collect();
        }
        let (selected, ids): (Vec<_>, _) = selected.into_iter().unzip();
        let checked = selected.into_iter().zip(self.are_echoes(listen, ids).await);
        checked.filter(|(_, is_echo)| !is_echo).map(|(own, _)| (own, None)).collect()
    }

    /// Holds the commit's suspects back from delivery. Call it before committing, so that no claim
    /// can come first. The returned function takes the commit's result, and starts the checks that
    /// release the suspects. Dropping the function releases them too.
    pub(super) async fn hold_suspects(
        self: &Arc<Self>,
        commit: &Commit,
    ) -> Option<impl FnOnce(&[bool]) + Send + use<>> {
        let pushes = commit.pushes.iter().enumerate();
        let suspects = pushes.filter(|(_, push)| is_suspect(push.key.as_deref()));
        let mut suspects = Vec::from_iter(suspects.map(|(index, push)| (index, push.id.clone())));
        if suspects.is_empty() {
            return None;
        }
        let queues = BTreeSet::from_iter(suspects.iter().map(|&(at, _)| &commit.pushes[at].queue));
        let mut announcements = Vec::new();
        for queue in queues {
            announcements.extend(self.running.announce(&topic(queue)).await);
        }
        let (hold, released) = watch::channel(());
        let mut unchecked = self.unchecked.lock();
        unchecked.retain(|(_, released)| released.has_changed().is_ok());
        unchecked.push((suspects.iter().map(|(_, id)| id.clone()).collect(), released));
        let filter = Arc::clone(self);
        Some(move |added: &[bool]| {
            suspects.retain(|(index, _)| added.get(*index) == Some(&true));
            let check = Arc::clone(&filter).check_suspects(suspects, hold, announcements);
            filter.shared.queues.tasks.spawn(check);
        })
    }

    /// Whether a claimed receipt has turned out to be an echo. Waits for the check of a suspect.
    pub async fn is_dropped(&self, item: &Item) -> bool {
        if !is_suspect(item.key.as_deref()) {
            return false;
        }
        let released = (self.unchecked.lock().iter())
            .find_map(|(ids, released)| ids.contains(&item.id).then(|| released.clone()));
        match released {
            Some(mut released) => _ = released.changed().await,
            None => self.running.ended(&topic(&item.queue)).await,
        }
        let current = self.shared.queues.item(&item.id).await;
        matches!(current, Ok(Some(item)) if item.state == ItemState::Done)
    }

    /// Runs right after the commit, while the suspects' records are still as they were written.
    async fn check_suspects(
        self: Arc<Self>,
        ids: Vec<(usize, String)>,
        _hold: watch::Sender<()>,
        announcements: Vec<Announcement>,
    ) {
        let mut receipts = Vec::new();
        for (_, id) in ids {
            let item = self.shared.queues.item(&id).await.ok().flatten();
            receipts.extend(item.and_then(|item| read_receipt(&item).ok()));
        }
        let by_listen = receipts.chunk_by(|a, b| a.listen == b.listen);
        join_all(by_listen.map(|suspects| self.drop_echoes(suspects))).await;
        join_all(announcements.into_iter().map(Announcement::end)).await;
    }

    /// `suspects` is not empty, and all of them belong to one listen.
    async fn drop_echoes(&self, suspects: &[Receipt]) {
        let Some(listen) = self.shared.listens.get(&suspects[0].listen) else { return };
        let id = |suspect: &Receipt| match &suspect.arrival {
            Some(arrival) => Some(Arrival::read(arrival).ok()?.record_id),
            None => Some(Event::read(&suspect.event).ok()?.head.external_id),
        };
        let Some(ids) = suspects.iter().map(id).collect() else { return };
        let _ = timeout(WRITE_TIMEOUT, self.writes.reported(&listen.name)).await;
        let echoes = self.are_echoes(&listen, ids).await;
        for (echo, _) in suspects.iter().zip(echoes).filter(|(_, is_echo)| *is_echo) {
            let queue = QueueName::receipts_of(&listen).to_string();
            let note = "not delivered: it is the echo of this listen's own write";
            let _ = self.shared.queues.finish(queue, &echo.id, note.into()).await;
        }
    }

    /// For each event's `externalId`, whether the event is known to be an echo.
    async fn are_echoes(&self, listen: &Listen, ids: Vec<Option<String>>) -> Vec<bool> {
        let deadline = Instant::now() + CHECK_TIMEOUT;
        let checks = stream::iter(ids).map(|id| async move {
            let Some(id) = id else { return false };
            timeout_at(deadline, self.is_echo(listen, &id)).await.unwrap_or(false)
        });
        checks.buffered(MAX_CONCURRENT_CHECKS).collect().await
    }

    async fn is_echo(&self, listen: &Listen, id: &str) -> bool {
        let Listen { name, module, using, .. } = listen;
        let using = using.clone().or_else(|| self.shared.listens.feeds.get(listen)?.0.using);
        let Some(caller) = self.shared.caller(module, using.as_deref()) else { return false };
        self.writes.is_echo(&caller, name, id).await.unwrap_or_else(|error| {
            tracing::warn!("listen `{name}`: cannot tell whether an event is an echo: {error:#}");
            false
        })
    }
}

fn topic(queue: &str) -> String {
    format!("checks in {queue}")
}
