//! Runs statements under the store's write lock. Whatever queues up during one transaction goes
//! into the next, so concurrent writes share a lock, a round trip and a sync.

use std::sync::Arc;

use deadpool_postgres::Object;
use futures_util::FutureExt;
use futures_util::future::{Either, join_all, join3, ready};
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use crate::database::{Database, Owned, give_back, patiently};
use crate::failure::Failure;

/// The most statements in a transaction, and the most that wait for the next.
const GROUP: usize = 256;
const BEGIN: &str = "BEGIN; SELECT pg_advisory_xact_lock(lock_key('writes'))";

pub(super) type Param = Box<dyn ToSql + Send + Sync>;

pub(super) struct Writer {
    queue: mpsc::Sender<Job>,
    _task: Owned,
}

struct Job {
    sql: &'static str,
    params: Vec<Param>,
    reply: oneshot::Sender<Result<Row, Failure>>,
}

impl Writer {
    pub fn start(database: Arc<Database>) -> Self {
        let (queue, mut jobs) = mpsc::channel::<Job>(GROUP);
        let task = tokio::spawn(async move {
            let mut group = Vec::new();
            while jobs.recv_many(&mut group, GROUP).await > 0 {
                // What its caller has given up on must not take effect long afterwards.
                group.retain(|job| !job.reply.is_closed());
                run(&database, std::mem::take(&mut group)).await;
            }
        });
        Self { queue, _task: Owned(task) }
    }

    /// The one row of `sql`, once it is committed.
    pub async fn ask(&self, sql: &'static str, params: Vec<Param>) -> Result<Row, Failure> {
        let (reply, answer) = oneshot::channel();
        patiently(async {
            // A job that cannot be queued is dropped with its reply, which the next line reports.
            let _ = self.queue.send(Job { sql, params, reply }).await;
            answer.await.unwrap_or_else(|_| Err(Failure::Away("the store has closed".into())))
        })
        .await
    }
}

async fn run(database: &Database, group: Vec<Job>) {
    let mut groups = vec![group];
    while let Some(group) = groups.pop() {
        let mut lent = None;
        let outcome =
            patiently(async { transact(database.lend(&mut lent).await?, &group).await }).await;
        give_back(lent, &outcome);
        match outcome {
            Ok(rows) => {
                group.into_iter().zip(rows).for_each(|(job, row)| _ = job.reply.send(Ok(row)))
            }
            // One statement has undone them all, and only that one is to fail.
            Err(Failure::Refused(_)) if group.len() > 1 => {
                groups.extend(group.into_iter().rev().map(|job| vec![job]))
            }
            Err(failure) => {
                group.into_iter().for_each(|job| _ = job.reply.send(Err(failure.clone())))
            }
        }
    }
}

/// Everything is sent before anything is read, so the lock is never held while this host thinks.
/// After an error, `COMMIT` rolls back.
async fn transact(client: &Object, group: &[Job]) -> Result<Vec<Row>, Failure> {
    let mut statements = Vec::new();
    for job in group {
        let params = Vec::from_iter(job.params.iter().map(|it| &**it as &(dyn ToSql + Sync)));
        statements.push((client.prepare_cached(job.sql).await?, params));
    }
    let begin = sent(client.batch_execute(BEGIN));
    let queries = Vec::from_iter(
        statements.iter().map(|(statement, params)| sent(client.query_one(statement, params))),
    );
    let commit = sent(client.batch_execute("COMMIT"));
    let (begun, rows, committed) = join3(begin, join_all(queries), commit).await;
    begun?;
    let rows = rows.into_iter().collect::<Result<_, _>>()?;
    committed?;
    Ok(rows)
}

/// The driver queues a request when it is first polled. Doing that here fixes their order.
fn sent<F: Future>(request: F) -> impl Future<Output = F::Output> {
    let mut request = Box::pin(request);
    match (&mut request).now_or_never() {
        Some(outcome) => Either::Left(ready(outcome)),
        None => Either::Right(request),
    }
}
