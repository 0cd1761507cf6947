//! Runs' records in the store, which other hosts may be changing at the same time.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lf_api::runs::Spend;
use lf_base::{Backoff, clock, json};
use lf_protocol::CallError;
use lf_protocol::slots::{InstallKv, KvClient, KvEntry, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::spend::BoundedSpend;

/// No module can have this name.
const INSTALL: &str = "@lf/runs";
pub const VERSION: u32 = 1;
const RETENTION: SignedDuration = SignedDuration::from_hours(14 * 24);
/// A sweep that has not deleted a record this long after marking it is taken to have died.
const SWEEP_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);
const MAX_WRITE_IDS: usize = 32;
const MAX_CONFLICTS: u32 = 64;
const CONFLICT_BACKOFF: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(32));

/// Why a run's record could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("the store failed: {}", .0.message)]
    Store(#[from] CallError),
    #[error("its record keeps changing, or is being swept")]
    Contended,
    #[error("its record has version {0}, and this lf reads version {VERSION}; upgrade lf")]
    Newer(u32),
    #[error("its record is damaged ({0}); use another run id, or `DELETE /v1/runs/{{id}}`")]
    Damaged(#[from] serde_json::Error),
}

impl LedgerError {
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Store(_) | Self::Contended)
    }
}

#[derive(Default, Deserialize, Serialize)]
struct Record {
    version: u32,
    touched: Timestamp,
    spend: BoundedSpend,
    /// The ids of the latest additions, so that a write whose answer was lost is not repeated.
    #[serde(default)]
    writes: Vec<String>,
    /// The store has no conditional delete, so a sweep first marks a record, and writers hold off.
    #[serde(default)]
    swept: bool,
}

impl Record {
    fn new() -> Self {
        Self { version: VERSION, touched: Timestamp::now(), ..Self::default() }
    }

    fn parse(stored: &RawValue) -> Result<Self, LedgerError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        match Versioned::deserialize(stored)?.version {
            VERSION => Ok(Self::deserialize(stored)?),
            other => Err(LedgerError::Newer(other)),
        }
    }

    fn age(&self) -> SignedDuration {
        Timestamp::now().duration_since(self.touched)
    }
}

pub struct Ledger(InstallKv);

impl Ledger {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(InstallKv::new(store, INSTALL))
    }

    pub async fn read(&self, run: &str) -> Result<Option<Spend>, LedgerError> {
        let record = self.0.get(run).await?.as_deref().map(Record::parse).transpose()?;
        Ok(record.filter(|record| !record.swept).map(|record| record.spend.into_inner()))
    }

    /// Adds `spend` to `run`, unless an earlier attempt with the same `id` has done so.
    pub async fn add(&self, run: &str, id: &str, spend: &BoundedSpend) -> Result<(), LedgerError> {
        for conflicts in 1..=MAX_CONFLICTS {
            let stored = self.0.get(run).await?;
            let mut record = stored.as_deref().map_or_else(|| Ok(Record::new()), Record::parse)?;
            if record.writes.iter().any(|known| known == id) {
                return Ok(());
            }
            if !record.swept || record.age() > SWEEP_TIMEOUT {
                record.spend.add(spend);
                record.writes.insert(0, id.into());
                record.writes.truncate(MAX_WRITE_IDS);
                let record = Record { spend: record.spend, writes: record.writes, ..Record::new() };
                if self.0.compare_and_set(run, stored, json::raw(&record)).await? {
                    return Ok(());
                }
            }
            tokio::time::sleep(CONFLICT_BACKOFF.jittered(conflicts)).await;
        }
        Err(LedgerError::Contended)
    }

    /// Deletes a record, readable or not, and says whether there was one.
    pub async fn delete(&self, run: &str) -> Result<bool, CallError> {
        self.0.delete(run).await
    }

    /// Deletes the records that have expired, and returns how long it is until the next one does.
    /// A record that this version cannot read is left alone.
    pub async fn sweep(&self) -> Result<Duration, LedgerError> {
        let (mut after, mut oldest) = (None, SignedDuration::ZERO);
        loop {
            let (entries, next) = self.0.page("", after, None).await?;
            for KvEntry { key, value } in entries {
                let Ok(record) = Record::parse(&value) else { continue };
                // A wall clock that has jumped ahead makes no record older.
                let age = record.age().min(clock::now().duration_since(record.touched));
                let mark = Record { swept: true, ..Record::new() };
                if age < RETENTION {
                    oldest = oldest.max(age);
                } else if self.0.compare_and_set(&key, Some(value), json::raw(&mark)).await? {
                    self.0.delete(&key).await?;
                }
            }
            if next.is_none() {
                return Ok((RETENTION - oldest).unsigned_abs());
            }
            after = next;
        }
    }
}
