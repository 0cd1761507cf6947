//! The thread that owns the database, and the queue that leads to it.

use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use lf_kit::protocol::{CallError, code};
use rusqlite::Connection;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::database::Database;
use crate::failure::{self, Failure};
use crate::operation::Operation;

/// Bounds both the queue and a group. Further callers wait for room.
const MAX_QUEUED_JOBS: usize = 256;

type Reply<T> = oneshot::Sender<Result<T, CallError>>;

enum Job {
    Open(PathBuf, Reply<String>),
    Run { call: Box<dyn Call>, writes: bool, runtime: Option<Handle> },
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

    pub async fn run<O: Operation>(&self, operation: O) -> Result<O::Output, CallError> {
        let (writes, runtime) = (operation.writes(), Handle::try_current().ok());
        let call = |reply| Box::new(PendingCall { operation, output: None, reply });
        self.submit(|reply| Job::Run { call: call(reply), writes, runtime }).await
    }

    async fn submit<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Result<T, CallError> {
        let (reply, answer) = oneshot::channel();
        // A job that cannot be queued is dropped with its reply, which the next line reports.
        let _ = self.queue.send(job(reply)).await;
        answer.await.unwrap_or_else(|_| {
            Err(CallError::new(code::MODULE_ERROR, "the store's thread has ended; restart it"))
        })
    }
}

fn work(mut queue: mpsc::Receiver<Job>) {
    let (mut database, mut jobs) = (None, Vec::new());
    while queue.blocking_recv_many(&mut jobs, MAX_QUEUED_JOBS) > 0 {
        let (mut reads, mut writes) = (Group::default(), Group::default());
        for job in jobs.drain(..) {
            match job {
                Job::Open(file, reply) => drop(reply.send(open(&mut database, file))),
                Job::Run { call, writes: is_write, runtime } => {
                    let group = if is_write { &mut writes } else { &mut reads };
                    group.calls.push(call);
                    group.runtime = runtime;
                }
            }
        }
        // No job here has been answered yet, so any order is valid. Reads go first, so that they
        // wait for no lock or sync, and do not fail with a failed commit.
        reads.run(database.as_ref(), false);
        writes.run(database.as_ref(), true);
    }
}

fn open(current: &mut Option<Database>, file: PathBuf) -> Result<String, CallError> {
    let database = match current {
        Some(database) if database.file == file => database,
        _ => current.insert(Database::open(&file)?),
    };
    Ok(database.tenant.clone())
}

/// An operation of any type, with its caller.
trait Call: Send {
    fn apply(&mut self, connection: &Connection) -> Result<(), Failure>;
    /// Gives the caller what `apply` found, unless the transaction failed.
    fn answer(self: Box<Self>, transaction: Result<(), CallError>);
}

struct PendingCall<O: Operation> {
    operation: O,
    output: Option<O::Output>,
    reply: Reply<O::Output>,
}

impl<O: Operation> Call for PendingCall<O> {
    fn apply(&mut self, connection: &Connection) -> Result<(), Failure> {
        self.output = Some(self.operation.apply(connection)?);
        Ok(())
    }

    fn answer(self: Box<Self>, transaction: Result<(), CallError>) {
        if let Some(answer) = transaction.and(Ok(self.output)).transpose() {
            let _ = self.reply.send(answer);
        }
    }
}

/// Calls that share a transaction, and so succeed or fail together.
#[derive(Default)]
struct Group {
    calls: Vec<Box<dyn Call>>,
    /// The runtime of one of the callers. Usually they all have the same runtime.
    runtime: Option<Handle>,
}

impl Group {
    fn run(self, database: Option<&Database>, writes: bool) {
        let Self { mut calls, runtime } = self;
        if calls.is_empty() {
            return;
        }
        let transaction = database.ok_or_else(failure::not_open).and_then(|database| {
            database.run(writes, |open| calls.iter_mut().try_for_each(|call| call.apply(open)))
        });
        let delivery = Delivery { calls, transaction };
        // Answering from inside the runtime costs one cross-thread wake-up for the whole group.
        match runtime {
            Some(runtime) if delivery.calls.len() > 1 => {
                drop(runtime.spawn(async { drop(delivery) }))
            }
            _ => drop(delivery),
        }
    }
}

/// Sends the answers on drop, so that they are sent even if the runtime has shut down.
struct Delivery {
    calls: Vec<Box<dyn Call>>,
    transaction: Result<(), CallError>,
}

impl Drop for Delivery {
    fn drop(&mut self) {
        for call in self.calls.drain(..) {
            call.answer(self.transaction.clone());
        }
    }
}
