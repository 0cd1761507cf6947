//! Sends requests of one kind to the database in batches. Those that come while a batch is under
//! way all go into the next, so they share a statement, a round trip and a sync.

use std::mem::take;
use std::sync::Arc;

use futures_util::future::join;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::database::{Database, with_timeout};
use crate::failure::{Failure, Result};

/// The most requests in a batch, and the most that wait for the next.
const MAX_REQUESTS: usize = 256;
/// A batch takes no further request once it has this weight.
const MAX_WEIGHT: usize = 1000;

/// A request that one statement can serve together with others.
pub(crate) trait Batched: Sized + Send + Sync + 'static {
    type Answer: Send + 'static;

    /// About how many small rows the request is worth.
    fn weight(&self) -> usize {
        1
    }

    /// Answers each request, in order. If the database refuses, nothing may have been written.
    fn run(
        database: &Database,
        batch: &[Self],
    ) -> impl Future<Output = Result<Vec<Self::Answer>>> + Send;
}

type Reply<R> = oneshot::Sender<Result<<R as Batched>::Answer>>;
type Answered<R> = Vec<(Reply<R>, Result<<R as Batched>::Answer>)>;

pub(crate) struct Batcher<R: Batched> {
    queue: mpsc::Sender<(R, Reply<R>)>,
    _task: AbortOnDropHandle<()>,
}

impl<R: Batched> Batcher<R> {
    pub fn start(database: &Arc<Database>) -> Self {
        let (queue, waiting) = mpsc::channel(MAX_REQUESTS);
        let task = tokio::spawn(serve(Arc::clone(database), waiting));
        Self { queue, _task: AbortOnDropHandle::new(task) }
    }

    /// Returns once the request's batch has committed. That batch starts after this call does.
    pub async fn ask(&self, request: R) -> Result<R::Answer> {
        let (reply, answer) = oneshot::channel();
        let work = async {
            // A request that cannot be queued is dropped with its reply, which the next line reports.
            let _ = self.queue.send((request, reply)).await;
            answer.await.map_err(|_| Failure::Unreachable("the module has closed".into()))?
        };
        with_timeout(work).await
    }
}

async fn serve<R: Batched>(database: Arc<Database>, mut waiting: mpsc::Receiver<(R, Reply<R>)>) {
    let mut answered = Answered::<R>::new();
    loop {
        let mut next = match answered.is_empty() {
            true => waiting.recv().await,
            false => waiting.try_recv().ok(),
        };
        if next.is_none() && answered.is_empty() {
            return;
        }
        let (mut batch, mut replies, mut weight) = (Vec::new(), Vec::new(), 0);
        while let Some((request, reply)) = next.take() {
            // A write whose caller has given up must not take effect long afterwards.
            if !reply.is_closed() {
                weight += request.weight();
                batch.push(request);
                replies.push(reply);
            }
            if weight < MAX_WEIGHT && batch.len() < MAX_REQUESTS {
                next = waiting.try_recv().ok();
            }
        }
        // This batch leaves before the last one's callers wake, so the database works while they do.
        let last = take(&mut answered);
        let reply = async { last.into_iter().for_each(|(reply, answer)| _ = reply.send(answer)) };
        let (answers, ()) = join(answer(&database, &batch), reply).await;
        answered.extend(replies.into_iter().zip(answers));
    }
}

async fn answer<R: Batched>(database: &Database, batch: &[R]) -> Vec<Result<R::Answer>> {
    if batch.is_empty() {
        return Vec::new();
    }
    match R::run(database, batch).await {
        Ok(answers) => answers.into_iter().map(Ok).collect(),
        // One request may have rolled back the whole batch. Retry each alone, so that only it fails.
        Err(Failure::Refused(_)) if batch.len() > 1 => {
            let mut answers = Vec::new();
            for alone in batch.chunks(1) {
                match R::run(database, alone).await {
                    Ok(answer) => answers.extend(answer.into_iter().map(Ok)),
                    Err(failure) => answers.push(Err(failure)),
                }
            }
            answers
        }
        Err(failure) => batch.iter().map(|_| Err(failure.clone())).collect(),
    }
}

/// One value of each row, as an array for a statement.
pub(crate) fn column<'a, R, T>(rows: &'a [R], of: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(of).collect()
}
