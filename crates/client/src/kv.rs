//! A module's key-value state, with typed values.

use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::stream::{self, BoxStream};
use lf_base::Backoff;
use lf_protocol::slots::KvOp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::error::{Error, Result};
use crate::transport::{Transport, decode};

const AFTER_LOST_RACE: Backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(100));

/// The state that a module keeps in `ctx.kv`. A write is durable on return. Made by
/// [`Module::state`](crate::Module::state).
///
/// ```no_run
/// # async fn example(lf: lf_client::Client) -> Result<(), lf_client::Error> {
/// let state = lf.module("acme_crm").state();
/// let count: u64 = state.update("count", async |old| old.unwrap_or(0) + 1).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Kv {
    pub(crate) transport: Transport,
    pub(crate) route: String,
}

#[derive(Deserialize)]
struct Got {
    found: bool,
    #[serde(default)]
    value: Box<RawValue>,
}

#[derive(Deserialize)]
struct Changed {
    #[serde(alias = "deleted")]
    wrote: bool,
}

#[derive(Deserialize)]
struct Page<T> {
    entries: Vec<Entry<T>>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Entry<T> {
    key: String,
    value: T,
}

impl Kv {
    /// What a key holds, or `None` if it is unset.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Got { found, value } = self.post(KvOp::Get { key: key.into() }).await?;
        found.then(|| decode(value.get().as_bytes())).transpose()
    }

    /// Writes a key.
    pub async fn set(&self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<()> {
        self.post::<IgnoredAny>(KvOp::Set { key: key.into(), value: raw(value)? }).await.map(drop)
    }

    /// Unsets a key, and returns whether it was set.
    pub async fn delete(&self, key: &str) -> Result<bool> {
        Ok(self.post::<Changed>(KvOp::Delete { key: key.into() }).await?.wrote)
    }

    /// The keys that start with `prefix` and their values, in key order, a page at a time.
    pub fn list<T: DeserializeOwned + Send + 'static>(
        &self,
        prefix: &str,
    ) -> BoxStream<'static, Result<(String, T)>> {
        let first = (self.clone(), prefix.to_owned(), None);
        let pages = stream::try_unfold(Some(first), |wanted| async move {
            let Some((kv, prefix, after)) = wanted else { return Ok::<_, Error>(None) };
            let list = KvOp::List { prefix: prefix.clone(), after, limit: None };
            let Page::<T> { entries, next } = kv.post(list).await?;
            let entries = entries.into_iter().map(|Entry { key, value }| Ok((key, value)));
            Ok(Some((stream::iter(entries), next.map(|after| (kv, prefix, Some(after))))))
        });
        Box::pin(pages.try_flatten())
    }

    /// Writes a key only if it holds `expected`, or is unset if that is `None`. Returns whether it
    /// wrote.
    pub async fn compare_and_set<T: Serialize + ?Sized>(
        &self,
        key: &str,
        expected: Option<&T>,
        value: &T,
    ) -> Result<bool> {
        let (expected, value) = (expected.map(raw).transpose()?, raw(value)?);
        let swap = KvOp::CompareAndSet { key: key.into(), expected, value };
        Ok(self.post::<Changed>(swap).await?.wrote)
    }

    /// Stores and returns `change(old)`. It calls `change` again if another writer came between.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        mut change: impl AsyncFnMut(Option<T>) -> T,
    ) -> Result<T> {
        let mut losses = 0_u32;
        loop {
            // The stored text is what is compared, since `T` may round a number or drop a key.
            let held: Option<Box<RawValue>> = self.get(key).await?;
            let old = held.as_ref().map(|held| decode(held.get().as_bytes())).transpose()?;
            let new = change(old).await;
            if self.compare_and_set(key, held.as_ref(), &raw(&new)?).await? {
                return Ok(new);
            }
            losses = losses.saturating_add(1);
            tokio::time::sleep(AFTER_LOST_RACE.jittered(losses)).await;
        }
    }

    async fn post<T: DeserializeOwned>(&self, op: KvOp) -> Result<T> {
        self.transport.post(&self.route, &op).await
    }
}

fn raw(value: &(impl Serialize + ?Sized)) -> Result<Box<RawValue>> {
    to_raw_value(value).map_err(Error::json)
}
