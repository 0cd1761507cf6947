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

/// The most jobs that are queued, and so the most in a group. Further callers wait their turn.
const QUEUE: usize = 256;

type Reply<T> = oneshot::Sender<Result<T, CallError>>;

enum Job {
    Open(PathBuf, Reply<String>),
    Run { call: Box<dyn Call>, writes: bool, runtime: Option<Handle> },
}

pub(crate) struct Worker {
    // Fields drop in order: the queue closes, which ends the thread, which is then joined.
    queue: mpsc::Sender<Job>,
    _thread: Joined,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl Worker {
    pub fn start() -> Result<Self, CallError> {
        let (queue, jobs) = mpsc::channel(QUEUE);
        let spawned = thread::Builder::new().name("sqlite-store".into()).spawn(|| work(jobs));
        let thread = spawned.map_err(|cause| {
            CallError::new(code::MODULE_ERROR, format!("cannot start the store's thread: {cause}"))
        })?;
        Ok(Self { queue, _thread: Joined(Some(thread)) })
    }

    /// Gives the file's tenant. If it cannot be opened, the file that was open before stays so.
    pub async fn open(&self, file: PathBuf) -> Result<String, CallError> {
        self.ask(|reply| Job::Open(file, reply)).await
    }

    pub async fn run<O: Operation>(&self, operation: O) -> Result<O::Output, CallError> {
        let (writes, runtime) = (operation.writes(), Handle::try_current().ok());
        let call = |reply| Box::new(Asked { operation, output: None, reply });
        self.ask(|reply| Job::Run { call: call(reply), writes, runtime }).await
    }

    async fn ask<T>(&self, job: impl FnOnce(Reply<T>) -> Job) -> Result<T, CallError> {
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
    while queue.blocking_recv_many(&mut jobs, QUEUE) > 0 {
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
        // None of these jobs is answered yet, so any order is one that their callers could have
        // seen. Going first, reads wait for no lock or sync, and survive a commit that fails.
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

struct Asked<O: Operation> {
    operation: O,
    output: Option<O::Output>,
    reply: Reply<O::Output>,
}

impl<O: Operation> Call for Asked<O> {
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

/// Calls that share a transaction, and its fate.
#[derive(Default)]
struct Group {
    calls: Vec<Box<dyn Call>>,
    /// The runtime of one of the callers, and as a rule of all of them.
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
        // Delivered from inside the runtime, a group costs one wake-up across threads, not one a call.
        match runtime {
            Some(runtime) if delivery.calls.len() > 1 => {
                drop(runtime.spawn(async { drop(delivery) }))
            }
            _ => drop(delivery),
        }
    }
}

/// Sends its answers when it is dropped, which even a runtime that has shut down will do.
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
