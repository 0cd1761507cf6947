//! Writes changed credentials to the store. A rotated token exists nowhere else, so it is offered
//! to a failing store for as long as the host runs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use lf_protocol::CallError;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::call_credential::CallCredential;
use super::keeper::connection_path;
use super::record::Record;
use super::stored::{Credentials, Damaged, Deleted};
use crate::dispatch::unavailable;

/// After this many failures in a row a connection is stalled: its calls are refused, and a shutdown
/// no longer waits for the store.
const MAX_FAILURES: u32 = 10;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The connections that have a change on its way to the store, by path.
#[derive(Default)]
pub struct Saves(Mutex<HashMap<String, Weak<Queue>>>);

#[derive(Default)]
struct Queue {
    /// Changes are written in order, so that an older token never replaces a newer one.
    turn: tokio::sync::Mutex<()>,
    failures: AtomicU32,
}

impl Saves {
    /// Refuses a stalled connection, whose token in the store may have been spent.
    pub fn check(&self, credential: &CallCredential) -> Result<(), CallError> {
        let CallCredential { module, connection, .. } = credential;
        let queues = Some(self.0.lock()).filter(|queues| !queues.is_empty());
        let queue = queues.and_then(|all| all.get(&connection_path(module, connection))?.upgrade());
        if queue.is_some_and(|queue| queue.failures.load(Ordering::Relaxed) >= MAX_FAILURES) {
            let problem = "has a change that the store has not taken yet; see the log";
            return Err(unavailable(format_args!("`{connection}` {problem}")));
        }
        Ok(())
    }

    /// Edits the connection that `carried` came from, unless the user has replaced its secrets.
    pub async fn save(
        &self,
        credentials: &Credentials,
        carried: &CallCredential,
        edit: impl Fn(&mut Record),
        is_stopping: impl Fn() -> bool,
    ) -> Result<Record> {
        let CallCredential { module, connection, .. } = carried;
        let unless_replaced = |record: &mut Record| carried.apply(record, &edit);
        let queue = self.queue(connection_path(module, connection));
        let _turn = queue.turn.lock().await;
        loop {
            let error = match credentials.change(module, connection, &unless_replaced).await {
                Err(error) if !error.is::<Deleted>() && !error.is::<Damaged>() => error,
                outcome => {
                    queue.failures.store(0, Ordering::Relaxed);
                    return outcome;
                }
            };
            let failures = queue.failures.fetch_add(1, Ordering::Relaxed).saturating_add(1);
            if failures == MAX_FAILURES {
                tracing::error!(
                    module,
                    "a change to `{connection}` waits for the store: {error:#}"
                );
            }
            if failures >= MAX_FAILURES && is_stopping() {
                return Err(error);
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    fn queue(&self, path: String) -> Arc<Queue> {
        let mut queues = self.0.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&path).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(path, Arc::downgrade(&queue));
        queue
    }
}
