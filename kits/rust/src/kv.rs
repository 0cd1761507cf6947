//! An install's own state, behind the host's kv door.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use lf_protocol::slots::{KvAnswer, KvEntry, KvOp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use crate::door::{Door, Pool};
use crate::{Error, Result};

/// The longest pause between two tries of an update.
const MAX_PAUSE_MS: u64 = 32;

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
pub struct Kv(Option<Arc<Door>>);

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
    pub(crate) fn from_environment(pool: &Pool) -> Self {
        let url = env::var("LF_KV_URL").ok().filter(|url| !url.is_empty());
        let bearer = env::var("LF_HOST_TOKEN").unwrap_or_default();
        Self(url.map(|url| Arc::new(Door { name: "kv", url, bearer, pool: pool.clone() })))
    }

    /// Whether the module was given a place for its state. If not, every operation fails with the
    /// code `kv_unavailable`.
    pub fn is_available(&self) -> bool {
        self.0.is_some()
    }

    /// What `key` holds, unless it is unset.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.text_of(key).await?.map(|value| read(key, &value)).transpose()
    }

    /// Writes `value`, whatever was there.
    pub async fn set<T: Serialize + ?Sized>(&self, key: &str, value: &T) -> Result<()> {
        self.ask(KvOp::Set { key: key.into(), value: to_raw_value(value)? }).await.map(drop)
    }

    /// Unsets `key`, and says whether it was set.
    pub async fn delete(&self, key: &str) -> Result<bool> {
        let answer = self.ask(KvOp::Delete { key: key.into() }).await?;
        Ok(matches!(answer, KvAnswer::Deleted(true)))
    }

    /// Every entry whose key starts with `prefix`, in key order. It is read a page at a time, so it
    /// is no snapshot.
    pub async fn list<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<Entry<T>>> {
        let mut all = self.page(prefix, None, None).await?;
        while let Some(after) = all.next {
            let page = self.page(prefix, Some(&after), None).await?;
            all.entries.extend(page.entries);
            all.next = page.next;
        }
        Ok(all.entries)
    }

    /// Entries whose keys start with `prefix` and sort later than `after`. A page may hold fewer
    /// than `limit` and still have a `next`.
    pub async fn page<T: DeserializeOwned>(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: Option<usize>,
    ) -> Result<KvPage<T>> {
        let list = KvOp::List { prefix: prefix.into(), after: after.map(String::from), limit };
        let KvAnswer::Listed { entries, next } = self.ask(list).await? else {
            return Err(Error::failed("the kv door answered a list with no entries"));
        };
        let typed = |KvEntry { key, value }| Ok(Entry { value: read(&key, &value)?, key });
        Ok(KvPage { entries: entries.into_iter().map(typed).collect::<Result<_>>()?, next })
    }

    /// Writes `value` only if `key` holds `expected`, compared as JSON, and says whether it did.
    /// `None` is unset, which differs from `null`.
    pub async fn compare_and_set<T: Serialize + ?Sized>(
        &self,
        key: &str,
        expected: Option<&T>,
        value: &T,
    ) -> Result<bool> {
        self.swap(key, expected.map(to_raw_value).transpose()?, to_raw_value(value)?).await
    }

    /// Writes what `change` makes of the value, and gives that. `change` runs again whenever
    /// another writer came between, so it should have no other effect.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        mut change: impl FnMut(Option<T>) -> T,
    ) -> Result<T> {
        let mut longest_pause = 1;
        loop {
            // Expected as the text that was read: `T` may round a number or drop a key, and would
            // then never match.
            let held = self.text_of(key).await?;
            let value = change(held.as_deref().map(|held| read(key, held)).transpose()?);
            if self.swap(key, held, to_raw_value(&value)?).await? {
                return Ok(value);
            }
            longest_pause = MAX_PAUSE_MS.min(longest_pause * 2);
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..longest_pause))).await;
        }
    }

    async fn text_of(&self, key: &str) -> Result<Option<Box<RawValue>>> {
        match self.ask(KvOp::Get { key: key.into() }).await? {
            KvAnswer::Got(value) => Ok(value),
            _ => Err(Error::failed("the kv door answered a get with no value")),
        }
    }

    async fn swap(
        &self,
        key: &str,
        expected: Option<Box<RawValue>>,
        value: Box<RawValue>,
    ) -> Result<bool> {
        let answer = self.ask(KvOp::CompareAndSet { key: key.into(), expected, value }).await?;
        Ok(matches!(answer, KvAnswer::Compared { wrote: true }))
    }

    async fn ask(&self, op: KvOp) -> Result<KvAnswer> {
        let Some(door) = &self.0 else {
            let message = "LF_KV_URL is not set; run the module under `lf up`, or under \
                           `lf serve-module` with MODULE_STATE_DIR set";
            return Err(Error::new("kv_unavailable", message));
        };
        // Here too, since the door may hang up on a large body before its refusal can be read.
        op.check().map_err(|why| Error::failed(format!("kv: {why}")).retryable(false))?;
        let answer = door.post(&op).await?;
        let read = || -> Result<_> { Ok(op.read_answer(serde_json::from_slice(&answer)?)?) };
        read().map_err(|error| error.context("cannot read the kv door's answer"))
    }
}

fn read<T: DeserializeOwned>(key: &str, value: &RawValue) -> Result<T> {
    serde_json::from_str(value.get()).map_err(|why| {
        Error::failed(format!("kv: {key:?} holds another type of value: {why}")).retryable(false)
    })
}
