//! Runs' records in the store, which other hosts may be changing at the same time.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lf_api::runs::Spend;
use lf_protocol::slots::{KvAnswer, KvCall, KvEntry, KvOp, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::runs::spend::Accumulate;

/// No module can have this name.
const INSTALL: &str = "@lf/runs";
pub const VERSION: u32 = 1;
const RETENTION: SignedDuration = SignedDuration::from_hours(14 * 24);
/// A sweep that has not deleted a record this long after marking it is taken to have died.
const SWEEP_LEASE: SignedDuration = SignedDuration::from_mins(1);
const REMEMBERED_WRITES: usize = 32;
const MAX_CONFLICTS: u64 = 64;

/// Why a run's record could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("the store failed: {0}")]
    Store(String),
    #[error("its record keeps changing, or is being swept")]
    Contended,
    #[error("its record has version {0}, and this lf reads version {VERSION}; upgrade lf")]
    Newer(u32),
    #[error("its record is damaged ({0}); use another run id")]
    Damaged(#[from] serde_json::Error),
}

#[derive(Default, Deserialize, Serialize)]
struct Record {
    version: u32,
    touched: Timestamp,
    spend: Spend,
    /// The ids of the latest additions, so that one whose answer was lost is not made twice.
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

    fn parse(held: &RawValue) -> Result<Self, LedgerError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        match Versioned::deserialize(held)?.version {
            VERSION => Ok(Self::deserialize(held)?),
            other => Err(LedgerError::Newer(other)),
        }
    }

    fn age(&self) -> SignedDuration {
        Timestamp::now().duration_since(self.touched)
    }
}

pub struct Ledger(pub Arc<dyn Store>);

impl Ledger {
    pub async fn read(&self, run: &str) -> Result<Option<Spend>, LedgerError> {
        let record = self.get(run).await?.as_deref().map(Record::parse).transpose()?;
        Ok(record.filter(|record| !record.swept).map(|record| record.spend))
    }

    /// Adds `spend` to `run`, unless an earlier attempt with the same `write` has.
    pub async fn add(&self, run: &str, write: &str, spend: &Spend) -> Result<(), LedgerError> {
        for conflicts in 1..=MAX_CONFLICTS {
            let held = self.get(run).await?;
            let mut record = held.as_deref().map_or_else(|| Ok(Record::new()), Record::parse)?;
            if record.writes.iter().any(|it| it == write) {
                return Ok(());
            }
            if !record.swept || record.age() > SWEEP_LEASE {
                record.spend.add(spend);
                record.writes.insert(0, write.into());
                record.writes.truncate(REMEMBERED_WRITES);
                let record = Record { spend: record.spend, writes: record.writes, ..Record::new() };
                if self.replace(run, held, &record).await? {
                    return Ok(());
                }
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..=conflicts))).await;
        }
        Err(LedgerError::Contended)
    }

    /// Deletes the records that are past their time, and says how long until the next one is.
    /// One that this version cannot read is left alone.
    pub async fn sweep(&self) -> Result<Duration, LedgerError> {
        let (mut after, mut oldest) = (None, SignedDuration::ZERO);
        loop {
            let list = KvOp::List { prefix: String::new(), after, limit: None };
            let KvAnswer::Listed { entries, next } = self.ask(list).await? else {
                return Err(mismatch());
            };
            for KvEntry { key, value } in entries {
                let Ok(age) = Record::parse(&value).map(|record| record.age()) else { continue };
                let mark = Record { swept: true, ..Record::new() };
                if age < RETENTION {
                    oldest = oldest.max(age);
                } else if self.replace(&key, Some(value), &mark).await? {
                    self.ask(KvOp::Delete { key }).await?;
                }
            }
            if next.is_none() {
                return Ok((RETENTION - oldest).unsigned_abs());
            }
            after = next;
        }
    }

    async fn get(&self, run: &str) -> Result<Option<Box<RawValue>>, LedgerError> {
        match self.ask(KvOp::Get { key: run.into() }).await? {
            KvAnswer::Got(held) => Ok(held),
            _ => Err(mismatch()),
        }
    }

    async fn replace(
        &self,
        run: &str,
        expected: Option<Box<RawValue>>,
        record: &Record,
    ) -> Result<bool, LedgerError> {
        let op = KvOp::CompareAndSet { key: run.into(), expected, value: to_raw_value(record)? };
        match self.ask(op).await? {
            KvAnswer::Compared { wrote } => Ok(wrote),
            _ => Err(mismatch()),
        }
    }

    async fn ask(&self, op: KvOp) -> Result<KvAnswer, LedgerError> {
        let answer = self.0.kv(KvCall { install: INSTALL.into(), op }).await;
        answer.map_err(|error| LedgerError::Store(error.message))
    }
}

fn mismatch() -> LedgerError {
    LedgerError::Store("it answered another operation than it was asked".into())
}
