//! The last write of each record by each writer, in a store that hosts share.
//!
//! Each write has a key of its own, `<hash of the subject>/<time>`, and the last key counts. So
//! deleting a write that one host has read can never delete another host's later write.

use std::sync::Arc;

use jiff::Timestamp;
use lf_base::{clock, json};
use lf_kit::protocol::slots::{Current, Echo, InstallKv, KvClient, KvEntry, Store, same_json};
use lf_kit::protocol::{CallError, code};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tokio_util::task::AbortOnDropHandle;

use crate::limits::{Limits, MAX_BYTES};
use crate::recent_writes::Key;

/// The version of the writes in the store.
pub const VERSION: u32 = 1;
const INSTALL: &str = "@lf/echo-guard";
/// A record of this size fits in a kv value, even if every byte of it needs an escape.
const MAX_RECORD_BYTES: usize = 100 << 10;
/// A sweep is due once this host has written such a share of what the guard may remember.
const SWEEP_SHARE: usize = 4;

type Result<T> = std::result::Result<T, CallError>;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Write {
    version: u32,
    record_type: String,
    /// The record's text, unless it is too large.
    record: Option<String>,
    sha256: String,
}

pub(crate) struct StoredWrites {
    store: Arc<dyn Store>,
    kv: InstallKv,
    last_sweep: Mutex<Option<Sweep>>,
}

struct Sweep {
    task: AbortOnDropHandle<()>,
    began: Timestamp,
    /// What this host has written since then.
    entries: usize,
    bytes: usize,
}

impl StoredWrites {
    pub fn new(store: Arc<dyn Store>) -> Self {
        let kv = InstallKv::new(Arc::clone(&store), INSTALL);
        Self { store, kv, last_sweep: Mutex::default() }
    }

    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    pub async fn insert(&self, subject: &Key, written: Current, limits: Limits) -> Result<()> {
        let (prefix, text) = (prefix(subject), written.record.get());
        let earlier = self.kv.list(&prefix).await?;
        // This write comes last even if the host of the one before has a clock that is ahead.
        let after = earlier.last().map_or(0, |last| time(&last.key).as_microsecond() + 1);
        let key = format!("{prefix}{:020}", clock::now().as_microsecond().max(after));
        let write = json::raw(&Write {
            version: VERSION,
            record_type: written.record_type,
            record: (text.len() <= MAX_RECORD_BYTES).then(|| text.into()),
            sha256: sha256(text),
        });
        let bytes = write.get().len();
        self.kv.set(&key, write).await?;
        self.sweep_if_due(1, bytes, limits);
        self.forget(&earlier).await
    }

    pub async fn judge(
        &self,
        subject: &Key,
        current: Option<Current>,
        limits: Limits,
    ) -> Result<Echo> {
        self.sweep_if_due(0, 0, limits);
        let writes = self.kv.list(&prefix(subject)).await?;
        let Some(last) = writes.last().filter(|last| is_recent(&last.key, limits)) else {
            return Ok(Echo::Is(false));
        };
        let write = Write::deserialize(&*last.value).ok().filter(|write| write.version == VERSION);
        let write = write.ok_or_else(|| {
            let message = format!("a stored write is not of format version {VERSION}; upgrade lf");
            CallError::new(code::MODULE_ERROR, message)
        })?;
        let Some(current) = current else {
            return Ok(Echo::Read { record_type: write.record_type });
        };
        let record = write.record.and_then(|text| RawValue::from_string(text).ok());
        let is_echo = current.record_type == write.record_type
            && match record {
                Some(record) => same_json(&current.record, &record),
                None => sha256(current.record.get()) == write.sha256,
            };
        if !is_echo {
            self.forget(&writes).await?;
        }
        Ok(Echo::Is(is_echo))
    }

    async fn forget(&self, writes: &[KvEntry]) -> Result<()> {
        for write in writes {
            self.kv.delete(&write.key).await?;
        }
        Ok(())
    }

    /// Counts what has just been written. An idle guard never sweeps.
    fn sweep_if_due(&self, entries: usize, bytes: usize, limits: Limits) {
        let mut last = self.last_sweep.lock();
        if let Some(last) = &mut *last {
            (last.entries, last.bytes) = (last.entries + entries, last.bytes + bytes);
            let is_due = last.entries > limits.max_entries / SWEEP_SHARE
                || last.bytes > MAX_BYTES / SWEEP_SHARE
                || clock::after(last.began, limits.max_age) <= clock::now();
            if !is_due || !last.task.is_finished() {
                return;
            }
        }
        let kv = self.kv.clone();
        // What a failed sweep leaves, the next one deletes.
        let task = tokio::spawn(async move { drop(sweep(&kv, limits).await) });
        let (task, began) = (AbortOnDropHandle::new(task), clock::now());
        *last = Some(Sweep { task, began, entries: 0, bytes: 0 });
    }
}

/// Deletes the writes that are too old, and the oldest of those that are too many.
async fn sweep(kv: &InstallKv, limits: Limits) -> Result<()> {
    let (mut writes, mut after) = (Vec::new(), None);
    loop {
        let (page, next) = kv.page("", after, None).await?;
        for KvEntry { key, value } in page {
            writes.push((time(&key), key.len() + value.get().len(), key));
        }
        after = next;
        if after.is_none() {
            break;
        }
    }
    writes.sort_unstable_by(|a, b| b.cmp(a));
    let mut bytes = 0;
    for (newer, (_, size, key)) in writes.into_iter().enumerate() {
        bytes += size;
        if newer >= limits.max_entries || bytes > MAX_BYTES || !is_recent(&key, limits) {
            kv.delete(&key).await?;
        }
    }
    Ok(())
}

fn prefix(subject: &Key) -> String {
    sha256(json::raw(subject).get()) + "/"
}

fn time(key: &str) -> Timestamp {
    let micros = key.rsplit('/').next().and_then(|micros| micros.parse().ok());
    micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()).unwrap_or_default()
}

fn is_recent(key: &str, limits: Limits) -> bool {
    clock::after(time(key), limits.max_age) > clock::now()
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
