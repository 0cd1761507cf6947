//! An install's own state, behind the host's kv door.

use std::sync::Arc;
use std::time::Duration;

use lf_base::Backoff;
use lf_protocol::slots::{KvAnswer, KvClient, KvEntry, KvOp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use crate::decode::from_json;
use crate::door::{Door, Doors};
use crate::{Error, Result};

const CONFLICT_BACKOFF: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(32));

/// JSON values under ordered keys, shared by every process of an install. Keys hold up to 1 KiB and
/// values up to 256 KiB. `Box<RawValue>` passes a value through untouched.
///
/// A write is on disk when it returns, and is never sent twice: one that fails for a broken
/// connection may or may not have happened.
///
/// ```
/// # async fn visit(ctx: lf_kit::Ctx) -> lf_kit::Result<u64> {
/// ctx.kv().update("visits", |count| count.unwrap_or(0) + 1).await
/// # }
/// ```
#[derive(Clone)]
pub struct Kv(KvDoor);

/// A key and what it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Entry<T> {
    /// The whole key, with its prefix.
    pub key: String,
    /// The value.
    pub value: T,
}

/// Part of a list.
#[derive(Clone, Debug)]
pub struct KvPage<T> {
    /// In key order.
    pub entries: Vec<Entry<T>>,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
}

impl Kv {
    pub(crate) fn from_environment(doors: &Doors) -> Self {
        let bearer = doors.host.variable("LF_HOST_TOKEN").unwrap_or_default();
        Self(KvDoor(
            doors.host.variable("LF_KV_URL").map(|url| Arc::new(doors.at("kv", url, bearer))),
        ))
    }

    /// Whether the module was given a place for its state. If not, every operation fails with the
    /// code `kv_unavailable`.
    pub fn is_available(&self) -> bool {
        self.0.0.is_some()
    }

    /// What `key` holds, unless it is unset.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.0.get(key).await?.map(|value| read(key, &value)).transpose()
    }

    /// Writes `value`, whatever was there.
    pub async fn set<T: Serialize + ?Sized>(&self, key: &str, value: &T) -> Result<()> {
        self.0.set(key, to_raw_value(value)?).await
    }

    /// Unsets `key`, and says whether it was set.
    pub async fn delete(&self, key: &str) -> Result<bool> {
        self.0.delete(key).await
    }

    /// Every entry whose key starts with `prefix`, in key order. It is read a page at a time, so it
    /// is not a snapshot.
    pub async fn list<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<Entry<T>>> {
        self.0.list(prefix).await?.into_iter().map(read_entry).collect()
    }

    /// Entries whose keys start with `prefix` and sort later than `after`. A page may hold fewer
    /// than `limit` and still have a `next`.
    pub async fn page<T: DeserializeOwned>(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: Option<usize>,
    ) -> Result<KvPage<T>> {
        let (entries, next) = self.0.page(prefix, after.map(String::from), limit).await?;
        Ok(KvPage { entries: entries.into_iter().map(read_entry).collect::<Result<_>>()?, next })
    }

    /// Writes `value` only if `key` holds `expected`, compared as JSON, and says whether it did.
    /// `None` is unset, which differs from `null`.
    pub async fn compare_and_set<T: Serialize + ?Sized>(
        &self,
        key: &str,
        expected: Option<&T>,
        value: &T,
    ) -> Result<bool> {
        let expected = expected.map(to_raw_value).transpose()?;
        self.0.compare_and_set(key, expected, to_raw_value(value)?).await
    }

    /// Writes what `change` makes of the value, and gives that. `change` runs again whenever
    /// another writer came between, so it should have no other effect.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        mut change: impl FnMut(Option<T>) -> T,
    ) -> Result<T> {
        let mut conflicts = 0;
        loop {
            // Compare with the text that was read: `T` may round a number or drop a key, and would
            // then never match.
            let held = self.0.get(key).await?;
            let value = change(held.as_deref().map(|held| read(key, held)).transpose()?);
            if self.0.compare_and_set(key, held, to_raw_value(&value)?).await? {
                return Ok(value);
            }
            conflicts += 1;
            tokio::time::sleep(CONFLICT_BACKOFF.jittered(conflicts)).await;
        }
    }
}

#[derive(Clone)]
struct KvDoor(Option<Arc<Door>>);

impl KvClient for KvDoor {
    type Error = Error;

    async fn send(&self, op: KvOp) -> Result<KvAnswer> {
        let Some(door) = &self.0 else {
            let message = "LF_KV_URL is not set; run the module under `lf up`, or under \
                           `lf serve-module` with MODULE_STATE_DIR set";
            return Err(Error::new("kv_unavailable", message));
        };
        // The door checks too, but may hang up on a large body before its refusal can be read.
        op.check().map_err(|why| Error::failed(format!("kv: {why}")).retryable(false))?;
        let answer = door.post(&op).await?;
        let read = || -> Result<_> { Ok(op.read_answer(serde_json::from_slice(&answer)?)?) };
        read().map_err(|error| error.context("cannot read the kv door's answer"))
    }
}

fn read_entry<T: DeserializeOwned>(KvEntry { key, value }: KvEntry) -> Result<Entry<T>> {
    Ok(Entry { value: read(&key, &value)?, key })
}

fn read<T: DeserializeOwned>(key: &str, value: &RawValue) -> Result<T> {
    from_json(value).map_err(|why| {
        Error::failed(format!("kv: {key:?} holds another type of value: {why}")).retryable(false)
    })
}
