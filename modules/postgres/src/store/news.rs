//! Hears what every host's transactions announce, and keeps the latest for `queue.watch`.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use lf_kit::protocol::slots::queue::{News, Watch};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use crate::database::{Database, Owned, patiently};
use crate::failure::Failure;

/// A watcher who falls further behind is told that it has missed something.
const KEPT: usize = 4096;
const RECONNECT: Duration = Duration::from_millis(500);

pub(super) struct Listener {
    log: watch::Sender<Log>,
    /// Leads every cursor, so that another process's means nothing here.
    prefix: String,
    _task: Owned,
}

#[derive(Default)]
struct Log {
    /// The number of the next announcement.
    next: usize,
    /// Those just before it, with no gap.
    latest: VecDeque<String>,
}

impl Listener {
    pub fn start(database: Arc<Database>) -> Self {
        let log = watch::Sender::<Log>::default();
        let heard = log.clone();
        let task = tokio::spawn(async move {
            loop {
                // Why it fails is told by the operations that fail with it.
                let _ = listen(&database, &heard).await;
                sleep(RECONNECT).await;
            }
        });
        Self { log, prefix: format!("{}-", Uuid::new_v4().simple()), _task: Owned(task) }
    }

    pub async fn watch(&self, Watch { wait_ms, after }: Watch) -> News {
        let after = after.and_then(|it| it.strip_prefix(&self.prefix)?.parse::<usize>().ok());
        let mut changes = self.log.subscribe();
        let changed = async { drop(changes.wait_for(|log| Some(log.next) != after).await) };
        let _ = timeout(Duration::from_millis(wait_ms), changed).await;

        let log = self.log.borrow();
        let count =
            after.and_then(|it| log.next.checked_sub(it)).filter(|&it| it <= log.latest.len());
        let fresh = BTreeSet::from_iter(log.latest.iter().rev().take(count.unwrap_or(0)));
        let of =
            |kind| fresh.iter().filter_map(|it| it.strip_prefix(kind)).map(Into::into).collect();
        News {
            next: format!("{}{}", self.prefix, log.next),
            queues: of('q'),
            ended: of('e'),
            missed: count.is_none(),
        }
    }
}

/// Returns when the connection is lost.
async fn listen(database: &Database, log: &watch::Sender<Log>) -> Result<(), Failure> {
    let heard = log.clone();
    let hear = move |payload: &str| {
        heard.send_modify(|log| {
            log.next += 1;
            log.latest.push_back(payload.into());
            log.latest.drain(..log.latest.len().saturating_sub(KEPT));
        });
    };
    let (client, connection) = database.connect(hear).await?;
    // The lock shows an import that a host is running.
    let sql = format!(
        "SELECT pg_advisory_lock_shared(lock_key('hosts')); LISTEN {}",
        database.target.identifier()
    );
    patiently(async { Ok(client.batch_execute(&sql).await?) }).await?;
    // What was announced while nobody listened leaves a gap.
    log.send_modify(|log| *log = Log { next: log.next + 1, latest: VecDeque::new() });
    let _ = connection.await;
    Ok(())
}
