//! What each run has spent, and the cap on it.
//!
//! A run has at most one writer in a host. Costs that arrive while it writes go together in its
//! next write, so callers never compete with one another for the record.

mod ledger;
mod spend;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ledger::{Ledger, LedgerError};
use lf_api::runs::Spend;
use lf_base::Backoff;
use lf_base::money::Dollars;
use lf_protocol::slots::Store;
use lf_protocol::{CallError, code};
use parking_lot::Mutex;
pub(crate) use spend::BoundedSpend;
pub use spend::is_free;
use tokio::sync::oneshot;
use tokio::time::sleep;

pub use self::ledger::VERSION as LEDGER_VERSION;
use crate::dispatch::{refusal, unavailable};

const MAX_ID_LEN: usize = 256;
/// How many runs may have costs waiting for the store at one time.
const MAX_BACKLOGS: usize = 10_000;
const WRITE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
const MIN_SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Runs {
    ledger: Ledger,
    cap: Mutex<Option<Dollars>>,
    /// A run has a backlog for as long as its writer task is running.
    backlogs: Mutex<HashMap<String, Backlog>>,
}

/// What a run's writer has yet to take.
#[derive(Default)]
struct Backlog {
    spend: BoundedSpend,
    /// The callers that wait for the write. Dropping a sender wakes its caller.
    callers: Vec<oneshot::Sender<()>>,
    /// Why the record is behind what callers have been told.
    stalled: Option<LedgerError>,
    /// The present write has failed, so callers do not wait behind it.
    is_retrying: bool,
}

impl Runs {
    pub fn new(store: Arc<dyn Store>, cap: Option<Dollars>) -> Arc<Self> {
        Arc::new(Self { ledger: Ledger::new(store), cap: cap.into(), backlogs: Mutex::default() })
    }

    pub fn set_cap(&self, cap: Option<Dollars>) {
        *self.cap.lock() = cap;
    }

    /// Checks that another call of `run` may be sent. Under a cap, an unknown spend refuses it.
    pub(crate) async fn admit(&self, run: &str) -> Result<(), CallError> {
        if !is_id(run) {
            let rule = format!("`run` takes 1 to {MAX_ID_LEN} bytes, and no control character");
            return Err(refusal(code::BAD_REQUEST, rule));
        }
        if self.backlogs.lock().len() >= MAX_BACKLOGS {
            let message = format!("the costs of {MAX_BACKLOGS} runs are waiting for the store");
            return Err(CallError { retryable: true, ..refusal(code::OVERLOADED, message) });
        }
        let Some(cap) = *self.cap.lock() else { return Ok(()) };
        let spent = Dollars(self.spend(run).await?.map_or(0, |spend| spend.microdollars));
        if spent < cap {
            return Ok(());
        }
        let message = format!(
            "run `{run}` has spent {spent}, and maxRunCostUsd is {cap}; raise it, or start \
             another run"
        );
        Err(refusal(code::COST_CAP_EXCEEDED, message))
    }

    /// All that `run` has spent, or `None` if it has had no cost. Fails rather than report less.
    pub async fn spend(&self, run: &str) -> Result<Option<Spend>, CallError> {
        if !is_id(run) {
            return Ok(None);
        }
        let unknown = |error: &LedgerError| CallError {
            retryable: error.is_retryable(),
            ..unavailable(format_args!("cannot tell what run `{run}` has spent: {error}"))
        };
        if let Some(Backlog { stalled: Some(error), .. }) = self.backlogs.lock().get(run) {
            return Err(unknown(error));
        }
        self.ledger.read(run).await.map_err(|error| unknown(&error))
    }

    /// Returns when `spend` is in the store, or when the store has failed and a retry is pending.
    /// The write goes on if this future is dropped.
    pub(crate) async fn add(self: &Arc<Self>, run: &str, spend: &BoundedSpend) {
        let (caller, written) = oneshot::channel();
        {
            let mut backlogs = self.backlogs.lock();
            let backlog = backlogs.entry(run.into()).or_insert_with(|| {
                tokio::spawn(Arc::clone(self).write(run.into()));
                Backlog::default()
            });
            backlog.spend.add(spend);
            if backlog.is_retrying {
                return;
            }
            backlog.callers.push(caller);
        }
        let _ = written.await;
    }

    /// Adds the lines of an answer's `cost` to `run`. A malformed `cost` adds nothing.
    pub async fn add_cost(self: &Arc<Self>, run: &str, cost: &serde_json::value::RawValue) {
        let mut spend = BoundedSpend::default();
        if spend.add_cost(cost, &Default::default()).is_ok() {
            self.add(run, &spend).await;
        }
    }

    /// Forgets what `run` has spent, and says whether it had a record.
    pub async fn delete(&self, run: &str) -> Result<bool, CallError> {
        Ok(is_id(run) && self.ledger.delete(run).await?)
    }

    /// Deletes old runs now, and again whenever one falls due. Never returns.
    pub async fn sweep(&self) {
        loop {
            let due = self.ledger.sweep().await.unwrap_or_else(|error| {
                tracing::warn!("cannot sweep old runs: {error}");
                Duration::ZERO
            });
            sleep(due.max(MIN_SWEEP_INTERVAL)).await;
        }
    }

    async fn write(self: Arc<Self>, run: String) {
        while let Some((spend, mut callers)) = self.take_next_write(&run) {
            let id = hex::encode(rand::random::<[u8; 8]>());
            let mut failures = 0;
            while let Err(error) = self.ledger.add(&run, &id, &spend).await {
                let amount = Dollars(spend.microdollars());
                if !error.is_retryable() {
                    tracing::error!("cannot add {amount} to run `{run}`: {error}");
                    break;
                }
                failures += 1;
                if failures == 1 {
                    tracing::warn!("cannot add {amount} to run `{run}` yet: {error}");
                }
                // The calls have been paid for, so their answers are not withheld.
                if let Some(backlog) = self.backlogs.lock().get_mut(&run) {
                    (backlog.stalled, backlog.is_retrying) = (Some(error), true);
                    backlog.callers.clear();
                }
                callers.clear();
                sleep(WRITE_BACKOFF.delay(failures)).await;
            }
        }
    }

    /// If there is nothing to write, this removes the backlog, and the writer must end.
    fn take_next_write(&self, run: &str) -> Option<(BoundedSpend, Vec<oneshot::Sender<()>>)> {
        let mut backlogs = self.backlogs.lock();
        let backlog = backlogs.get_mut(run)?;
        if backlog.spend.is_empty() {
            backlogs.remove(run);
            return None;
        }
        // Costs that arrived during a retry were acknowledged without being written, so the record
        // stays behind for one more write.
        if !std::mem::take(&mut backlog.is_retrying) {
            backlog.stalled = None;
        }
        Some((std::mem::take(&mut backlog.spend), std::mem::take(&mut backlog.callers)))
    }
}

fn is_id(run: &str) -> bool {
    (1..=MAX_ID_LEN).contains(&run.len()) && !run.contains(char::is_control)
}
