//! Listens to the notifications of every host's transactions, and keeps the latest for
//! `queue.watch`.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use lf_kit::protocol::slots::queue::{QueueChanges, Watch};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::connector::{Session, takes_writes};
use crate::database::{Database, with_timeout};
use crate::failure::Failure;

/// A watcher who falls further behind is told that it has missed something.
const MAX_NOTIFICATIONS: usize = 4096;
/// For this long after a change that starts with `+`, its writer may keep quiet. See `announce`.
const ANNOUNCE_TICK: Duration = Duration::from_millis(10);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(500);
/// Nothing tells an idle session that its server has hung or turned read-only, so it has to ask.
const HEALTH_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Listener {
    log: watch::Sender<Log>,
    /// Starts every cursor, so that a cursor from another process is not recognised.
    prefix: String,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Log {
    /// The number of the next notification.
    next: usize,
    /// The notifications just before `next`, with no gap.
    latest: VecDeque<String>,
}

impl Log {
    fn push(&mut self, change: String) {
        self.next += 1;
        self.latest.push_back(change);
        self.latest.drain(..self.latest.len().saturating_sub(MAX_NOTIFICATIONS));
    }
}

impl Listener {
    pub fn start(database: Arc<Database>) -> Self {
        let log = watch::Sender::<Log>::default();
        let sender = log.clone();
        let task = tokio::spawn(async move {
            loop {
                // The error is not logged, because the store's operations fail too and report it.
                let _ = listen(&database, &sender).await;
                sleep(RECONNECT_INTERVAL).await;
            }
        });
        let prefix = format!("{}-", Uuid::new_v4().simple());
        Self { log, prefix, _task: AbortOnDropHandle::new(task) }
    }

    pub async fn watch(&self, Watch { wait_ms, after }: Watch) -> QueueChanges {
        let after = after.and_then(|cursor| cursor.strip_prefix(&self.prefix)?.parse().ok());
        let mut changes = self.log.subscribe();
        let changed = async { drop(changes.wait_for(|log| Some(log.next) != after).await) };
        let _ = timeout(Duration::from_millis(wait_ms), changed).await;

        let log = self.log.borrow();
        let unseen = after.and_then(|seen| log.next.checked_sub(seen));
        let count = unseen.filter(|&count| count <= log.latest.len());
        let fresh = BTreeSet::from_iter(log.latest.iter().rev().take(count.unwrap_or(0)));
        let of = |kind| {
            fresh.iter().filter_map(|payload| payload.strip_prefix(kind)).map(Into::into).collect()
        };
        let next = format!("{}{}", self.prefix, log.next);
        QueueChanges { next, queues: of('q'), ended: of('e'), missed: count.is_none() }
    }
}

/// Returns when the connection is lost, or its server may no longer be the primary.
async fn listen(database: &Database, log: &watch::Sender<Log>) -> Result<(), Failure> {
    let sender = log.clone();
    let on_notification = move |payload: &str| {
        let change = payload.strip_prefix('+');
        sender.send_modify(|log| log.push(change.unwrap_or(payload).into()));
        if let Some(change) = change {
            let (sender, change) = (sender.clone(), change.to_owned());
            tokio::spawn(async move {
                sleep(ANNOUNCE_TICK).await;
                sender.send_modify(|log| log.push(change));
            });
        }
    };
    let Session { client, task } = database.connect(Some(Arc::new(on_notification))).await?;
    // A connection that still waits for an answer would outlive its client.
    let connection = AbortOnDropHandle::new(task);
    if !with_timeout(takes_writes(&client)).await? {
        return Err(Failure::ReadOnly);
    }
    // While there was no primary, the pool may have connected to a read-only server.
    database.reset();
    let mut resets = database.resets();
    // An import or a migration checks this lock to learn that a host is running.
    let channel = database.target.identifier();
    let sql = format!("SELECT pg_advisory_lock_shared(lock_key('hosts')); LISTEN {channel}");
    with_timeout(async { Ok(client.batch_execute(&sql).await?) }).await?;
    // Notifications may have been missed while there was no connection, so record a gap. If one
    // of those had a `+`, the gap lasts for another tick.
    sleep(ANNOUNCE_TICK).await;
    log.send_modify(|log| *log = Log { next: log.next + 1, latest: VecDeque::new() });
    let unhealthy = async {
        sleep(HEALTH_INTERVAL).await;
        while let Ok(true) = with_timeout(takes_writes(&client)).await {
            sleep(HEALTH_INTERVAL).await;
        }
    };
    tokio::select! {
        _ = connection => {}
        _ = resets.changed() => {}
        () = unhealthy => database.reset(),
    }
    Ok(())
}
