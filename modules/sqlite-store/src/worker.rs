//! The thread that owns the database, and the queue that leads to it.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use lf_kit::protocol::{CallError, code};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::database::{Access, Database};
use crate::failure::{self, Failure, Result};
use crate::space::{self, Shrinker};

/// Bounds both the queue and a group. Further callers wait for room.
const MAX_QUEUED_JOBS: usize = 256;

type Reply<T> = oneshot::Sender<Result<T, CallError>>;
type Operation = Box<dyn Fn(&Connection) -> Result<()> + Send>;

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

    /// Runs `work` inside a group's transaction. If the group is rolled back, `work` may run again.
    pub async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T, CallError> {
        let output = Arc::new(Mutex::new(None));
        let latest = Arc::clone(&output);
        let operation: Operation =
            Box::new(move |open| work(open).map(|found| *latest.lock() = Some(found)));
        let runtime = Handle::try_current().ok();
        // The output is read only once the transaction has committed.
        self.submit(|reply| Job::Run { operation, reply, access, runtime }).await?;
        output.lock().take().ok_or_else(thread_ended)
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
    let (mut state, mut jobs) = (State::Closed, Vec::new());
    let mut shrinker = Shrinker::default();
    while queue.blocking_recv_many(&mut jobs, MAX_QUEUED_JOBS) > 0 {
        let (mut reads, mut writes) = (Group::default(), Group::default());
        for job in jobs.drain(..) {
            match job {
                Job::Open(file, reply) => drop(reply.send(state.open(file))),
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
        reads.run(&mut state, Access::Read);
        shrinker.is_due |= !writes.replies.is_empty();
        writes.run(&mut state, Access::Write);
        if let State::Open(database) = &mut state {
            while shrinker.step(database) && queue.is_empty() && !queue.is_closed() {}
        }
    }
}

enum State {
    Closed,
    Open(Box<Database>),
    /// This file was lost while it was open. Opening it again would start an empty store unnoticed.
    Lost(PathBuf, CallError),
}

impl State {
    fn open(&mut self, file: PathBuf) -> Result<String, CallError> {
        match self {
            Self::Open(database) if database.file == file => Ok(database.tenant.clone()),
            Self::Lost(lost, error) if *lost == file => Err(error.clone()),
            _ => {
                let database = space::prepare(Database::open(&file)?);
                let tenant = database.tenant.clone();
                *self = Self::Open(Box::new(database));
                Ok(tenant)
            }
        }
    }

    /// Runs the operations in one transaction, and returns the outcome of each.
    fn run(&mut self, access: Access, operations: &[Operation]) -> Vec<Result<(), CallError>> {
        let for_all = |outcome| vec![outcome; operations.len()];
        let database = match self {
            Self::Open(database) => database,
            Self::Closed => return for_all(Err(failure::not_open())),
            Self::Lost(_, error) => return for_all(Err(error.clone())),
        };
        let apply = |open: &Connection| operations.iter().try_for_each(|apply| apply(open));
        let Err(failure) = database.transact(access, apply) else { return for_all(Ok(())) };
        let error = failure.in_file(&database.file);
        match failure {
            Failure::Lost(_) => {
                let lost = Self::Lost(database.file.clone(), error.clone());
                if let Self::Open(database) = std::mem::replace(self, lost) {
                    database.abandon();
                }
            }
            Failure::Busy => {}
            // Each runs alone, so that only those at fault fail. Savepoints would not do: a write
            // that is too large for the disk fails only at the commit.
            _ if operations.len() > 1 => {
                return operations.chunks(1).flat_map(|alone| self.run(access, alone)).collect();
            }
            _ => {}
        }
        for_all(Err(error))
    }
}

/// Operations that share a transaction, unless one of them fails.
#[derive(Default)]
struct Group {
    operations: Vec<Operation>,
    replies: Vec<Reply<()>>,
    /// The runtime of one of the callers. Usually they all have the same runtime.
    runtime: Option<Handle>,
}

impl Group {
    fn run(self, state: &mut State, access: Access) {
        let Self { operations, replies, runtime } = self;
        if replies.is_empty() {
            return;
        }
        let delivery = Delivery { replies, outcomes: state.run(access, &operations) };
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
    outcomes: Vec<Result<(), CallError>>,
}

impl Drop for Delivery {
    fn drop(&mut self) {
        for (reply, outcome) in self.replies.drain(..).zip(self.outcomes.drain(..)) {
            let _ = reply.send(outcome);
        }
    }
}
