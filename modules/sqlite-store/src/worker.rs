//! The thread that owns the database, and the queue that leads to it.

use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use lf_kit::protocol::{CallError, code};
use rusqlite::Connection;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::database::{Access, Database};
use crate::failure::{self, Result};

/// Bounds both the queue and a group. Further callers wait for room.
const MAX_QUEUED_JOBS: usize = 256;

type Reply<T> = oneshot::Sender<Result<T, CallError>>;
type Operation = Box<dyn FnOnce(&Connection) -> Result<()> + Send>;

enum Job {
    Open(PathBuf, Reply<String>),
    Run { operation: Operation, reply: Reply<()>, access: Access, runtime: Option<Handle> },
}

pub(crate) struct Worker {
    // Fields drop in order: the queue closes, which ends the thread, which is then joined.
    queue: mpsc::Sender<Job>,
    _thread: JoinOnDrop,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl Worker {
    pub fn start() -> Result<Self, CallError> {
        let (queue, jobs) = mpsc::channel(MAX_QUEUED_JOBS);
        let spawned = thread::Builder::new().name("sqlite-store".into()).spawn(|| work(jobs));
        let thread = spawned.map_err(|cause| {
            CallError::new(code::MODULE_ERROR, format!("cannot start the store's thread: {cause}"))
        })?;
        Ok(Self { queue, _thread: JoinOnDrop(Some(thread)) })
    }

    /// Opens `file` and returns its tenant. On failure, the previous file stays open.
    pub async fn open(&self, file: PathBuf) -> Result<String, CallError> {
        self.submit(|reply| Job::Open(file, reply)).await
    }

    /// Runs `work` inside a group's transaction. A failure rolls back the whole group.
    pub async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, CallError> {
        let (sender, mut output) = oneshot::channel();
        let operation: Operation = Box::new(|open| work(open).map(|found| _ = sender.send(found)));
        let runtime = Handle::try_current().ok();
        // The output is read only once the transaction has committed.
        self.submit(|reply| Job::Run { operation, reply, access, runtime }).await?;
        output.try_recv().map_err(|_| thread_ended())
    }

    async fn submit<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Result<T, CallError> {
        let (reply, answer) = oneshot::channel();
        // A job that cannot be queued is dropped with its reply, which the next line reports.
        let _ = self.queue.send(job(reply)).await;
        answer.await.map_err(|_| thread_ended())?
    }
}

fn thread_ended() -> CallError {
    CallError::new(code::MODULE_ERROR, "the store's thread has ended; restart it")
}

fn work(mut queue: mpsc::Receiver<Job>) {
    let (mut database, mut jobs) = (None, Vec::new());
    while queue.blocking_recv_many(&mut jobs, MAX_QUEUED_JOBS) > 0 {
        let (mut reads, mut writes) = (Group::default(), Group::default());
        for job in jobs.drain(..) {
            match job {
                Job::Open(file, reply) => drop(reply.send(open(&mut database, file))),
                Job::Run { operation, reply, access, runtime } => {
                    let group = if access == Access::Write { &mut writes } else { &mut reads };
                    group.operations.push(operation);
                    group.replies.push(reply);
                    group.runtime = runtime;
                }
            }
        }
        // No job here has been answered yet, so any order is valid. Reads go first, so that they
        // wait for no lock or sync, and do not fail with a failed commit.
        reads.run(database.as_ref(), Access::Read);
        writes.run(database.as_ref(), Access::Write);
    }
}

fn open(current: &mut Option<Database>, file: PathBuf) -> Result<String, CallError> {
    let database = match current {
        Some(database) if database.file == file => database,
        _ => current.insert(Database::open(&file)?),
    };
    Ok(database.tenant.clone())
}

/// Operations that share a transaction, and so succeed or fail together.
#[derive(Default)]
struct Group {
    operations: Vec<Operation>,
    replies: Vec<Reply<()>>,
    /// The runtime of one of the callers. Usually they all have the same runtime.
    runtime: Option<Handle>,
}

impl Group {
    fn run(self, database: Option<&Database>, access: Access) {
        let Self { operations, replies, runtime } = self;
        if replies.is_empty() {
            return;
        }
        let apply = |open: &Connection| operations.into_iter().try_for_each(|apply| apply(open));
        let database = database.ok_or_else(failure::not_open);
        let transaction = database.and_then(|database| database.run(access, apply));
        let delivery = Delivery { replies, transaction };
        // Answering from inside the runtime costs one cross-thread wake-up for the whole group.
        match runtime.filter(|_| delivery.replies.len() > 1) {
            Some(runtime) => drop(runtime.spawn(async { drop(delivery) })),
            None => drop(delivery),
        }
    }
}

/// Sends the answers on drop, so that they are sent even if the runtime has shut down.
struct Delivery {
    replies: Vec<Reply<()>>,
    transaction: Result<(), CallError>,
}

impl Drop for Delivery {
    fn drop(&mut self) {
        for reply in self.replies.drain(..) {
            let _ = reply.send(self.transaction.clone());
        }
    }
}
