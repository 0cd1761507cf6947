//! Sends requests of one kind to the database in batches. Those that come while a batch is under
//! way all go into the next, so they share a statement, a round trip and a sync.

use std::future::ready;
use std::mem::replace;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot};
use tokio::task::yield_now;
use tokio_util::task::AbortOnDropHandle;

use crate::database::{Database, with_timeout};
use crate::failure::{Failure, Result};

/// The most requests in a batch, and the most that are queued behind the next.
const MAX_REQUESTS: usize = 256;
/// A batch takes no further request once it has this weight.
const MAX_WEIGHT: usize = 1000;

/// A request that one statement can serve together with others.
pub(crate) trait Batched: Sized + Send + Sync + 'static {
    type Answer: Send + 'static;

    /// The weight from which a batch starts beside the one that is under way, and so may overtake it.
    const OVERLAP_WEIGHT: usize = usize::MAX;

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

/// The requests that wait for the next batch.
struct Next<R: Batched> {
    requests: Vec<(R, Reply<R>)>,
    weight: usize,
}

impl<R: Batched> Next<R> {
    fn new() -> Self {
        Self { requests: Vec::new(), weight: 0 }
    }

    fn has_room(&self) -> bool {
        self.weight < MAX_WEIGHT && self.requests.len() < MAX_REQUESTS
    }

    fn add(&mut self, request: (R, Reply<R>)) {
        self.weight += request.0.weight();
        self.requests.push(request);
    }

    fn may_start_beside(&self, running: usize) -> bool {
        match running {
            0 => !self.requests.is_empty(),
            1 => self.weight >= R::OVERLAP_WEIGHT,
            _ => false,
        }
    }

    async fn run(self, database: &Database) -> Answered<R> {
        // A write whose caller has given up must not take effect long afterwards.
        let wanted = self.requests.into_iter().filter(|(_, reply)| !reply.is_closed());
        let (batch, replies): (Vec<_>, Vec<_>) = wanted.unzip();
        replies.into_iter().zip(answer(database, &batch).await).collect()
    }
}

async fn serve<R: Batched>(database: Arc<Database>, mut waiting: mpsc::Receiver<(R, Reply<R>)>) {
    let (mut next, mut running) = (Next::new(), FuturesUnordered::new());
    let mut answered = Answered::<R>::new();
    loop {
        // In this order, a batch leaves before the last one's callers wake, so the database works
        // while they do.
        tokio::select! {
            biased;
            Some(answers) = running.next() => answered.extend(answers),
            () = ready(()), if !answered.is_empty() => {
                answered.drain(..).for_each(|(reply, answer)| _ = reply.send(answer));
            }
            Some(request) = waiting.recv(), if next.has_room() => {
                next.add(request);
                if running.is_empty() {
                    // Requests that have arrived but are still unread can join this batch.
                    yield_now().await;
                }
            }
            else => return,
        }
        while next.has_room()
            && let Ok(request) = waiting.try_recv()
        {
            next.add(request);
        }
        if next.may_start_beside(running.len()) {
            running.push(replace(&mut next, Next::new()).run(&database));
        }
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
