//! What each run has spent, and the cap on it.
//!
//! A run has at most one writer in a host. Costs that arrive while it writes go together in its
//! next write, so callers never compete with one another for the record.

mod ledger;
mod prices;
mod spend;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ledger::{Ledger, LedgerError};
use lf_api::runs::Spend;
use lf_base::money::Dollars;
use lf_protocol::slots::Store;
use lf_protocol::{CallError, code};
use parking_lot::Mutex;
pub use prices::is_free;
pub use spend::Accumulate;
use tokio::sync::oneshot;
use tokio::time::sleep;

pub use self::ledger::VERSION as LEDGER_VERSION;
use crate::dispatch::{refusal, unavailable};

const LONGEST_ID: usize = 256;
/// Runs whose costs may be waiting for the store at one time.
const MAX_BACKLOGS: usize = 10_000;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// The least time between sweeps, however many runs fall due in it.
const SWEEP_GAP: Duration = Duration::from_secs(3600);

pub struct Runs {
    ledger: Ledger,
    cap: Mutex<Option<Dollars>>,
    /// A run is here for as long as its writer runs.
    backlogs: Mutex<HashMap<String, Backlog>>,
}

/// What a run's writer has yet to take.
#[derive(Default)]
struct Backlog {
    spend: Spend,
    /// Each is woken by being dropped.
    callers: Vec<oneshot::Sender<()>>,
    /// Why the record is behind what callers have been told.
    stalled: Option<String>,
    /// The present write has failed, so callers do not wait behind it.
    is_retrying: bool,
}

impl Runs {
    pub fn new(store: Arc<dyn Store>, cap: Option<Dollars>) -> Arc<Self> {
        Arc::new(Self { ledger: Ledger(store), cap: cap.into(), backlogs: Mutex::default() })
    }

    pub fn set_cap(&self, cap: Option<Dollars>) {
        *self.cap.lock() = cap;
    }

    /// Whether another call of `run` may be sent. Under a cap, not knowing is a no.
    pub async fn admit(&self, run: &str) -> Result<(), CallError> {
        if !is_id(run) {
            let rule = format!("`run` takes 1 to {LONGEST_ID} bytes, and no control character");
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
            "run `{run}` has spent {spent}, and maxRunCostUsd is {cap}; raise it, or start another run"
        );
        Err(refusal(code::COST_CAP_EXCEEDED, message))
    }

    /// All that `run` has spent, or `None` if no cost has been added to it. Never less than that.
    pub async fn spend(&self, run: &str) -> Result<Option<Spend>, CallError> {
        if !is_id(run) {
            return Ok(None);
        }
        let unknown =
            |why| unavailable(format_args!("cannot tell what run `{run}` has spent: {why}"));
        if let Some(why) = self.backlogs.lock().get(run).and_then(|it| it.stalled.clone()) {
            return Err(unknown(why));
        }
        let read = self.ledger.read(run).await;
        read.map_err(|error| CallError {
            retryable: may_pass(&error),
            ..unknown(error.to_string())
        })
    }

    /// Returns when `spend` is in the store, or the store has failed and it is held for another try.
    /// The write goes on if this future is dropped.
    pub async fn add(self: &Arc<Self>, run: &str, spend: &Spend) {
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
        let mut spend = Spend::default();
        if spend.add_cost(cost, &Default::default()).is_ok() {
            self.add(run, &spend).await;
        }
    }

    /// Deletes old runs now, and again whenever one falls due. Never returns.
    pub async fn sweep(&self) {
        loop {
            let due = self.ledger.sweep().await.unwrap_or_else(|error| {
                tracing::warn!("cannot sweep old runs: {error}");
                Duration::ZERO
            });
            sleep(due.max(SWEEP_GAP)).await;
        }
    }

    async fn write(self: Arc<Self>, run: String) {
        while let Some((spend, mut callers)) = self.take(&run) {
            let (id, mut pause) = (hex::encode(rand::random::<[u8; 8]>()), FIRST_PAUSE);
            while let Err(error) = self.ledger.add(&run, &id, &spend).await {
                let amount = Dollars(spend.microdollars);
                if !may_pass(&error) {
                    tracing::error!("cannot add {amount} to run `{run}`: {error}");
                    break;
                }
                if pause == FIRST_PAUSE {
                    tracing::warn!("cannot add {amount} to run `{run}` yet: {error}");
                }
                // The calls have been paid for, so their answers are not kept from their callers.
                if let Some(backlog) = self.backlogs.lock().get_mut(&run) {
                    (backlog.stalled, backlog.is_retrying) = (Some(error.to_string()), true);
                    backlog.callers.clear();
                }
                callers.clear();
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    /// The next write of `run`. Finding none ends its writer's turn.
    fn take(&self, run: &str) -> Option<(Spend, Vec<oneshot::Sender<()>>)> {
        let mut backlogs = self.backlogs.lock();
        let backlog = backlogs.get_mut(run)?;
        if backlog.spend.is_empty() {
            backlogs.remove(run);
            return None;
        }
        // What came during a retry was answered unwritten, so the record is behind for one write more.
        if !std::mem::take(&mut backlog.is_retrying) {
            backlog.stalled = None;
        }
        Some((std::mem::take(&mut backlog.spend), std::mem::take(&mut backlog.callers)))
    }
}

fn is_id(run: &str) -> bool {
    (1..=LONGEST_ID).contains(&run.len()) && !run.contains(char::is_control)
}

/// Whether trying again could help.
fn may_pass(error: &LedgerError) -> bool {
    matches!(error, LedgerError::Store(_) | LedgerError::Contended)
}
