//! How created listens are kept in the store.
//!
//! Each is a value in the kv. On a shared store, the commit that writes it also adds an item to a log,
//! which names the listen and tells the other hosts to read it again.

use std::sync::Arc;

use jiff::Timestamp;
use lf_api::listens::ListenRequest;
use lf_protocol::slots::queue::{Commit, Committed, Item, ListItems, MAX_ITEMS, Push, Swap};
use lf_protocol::slots::{InstallKv, KvClient, KvEntry, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::Result;
use crate::queues::{marker, stored};

/// The queue that holds the log.
pub const LOG_QUEUE: &str = "listens";
const PREFIX: &str = "listens/";
/// The record of a listen that is being deleted.
const DELETED: &str = "null";

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredListen {
    pub request: ListenRequest,
    pub created_at: Timestamp,
}

impl StoredListen {
    pub fn read(name: &str, record: &RawValue) -> Result<Self> {
        stored::read(&key(name), record.get())
    }
}

pub struct ListenStore {
    store: Arc<dyn Store>,
    kv: InstallKv,
}

impl ListenStore {
    pub fn new(store: &Arc<dyn Store>) -> Self {
        Self { store: Arc::clone(store), kv: InstallKv::new(Arc::clone(store), stored::INSTALL) }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Box<RawValue>>> {
        Ok(self.kv.get(&key(name)).await?.filter(|record| record.get() != DELETED))
    }

    /// Every listen's name and record.
    pub async fn all(&self) -> Result<Vec<(String, Box<RawValue>)>> {
        let named = |KvEntry { key, value }| Some((key.strip_prefix(PREFIX)?.to_owned(), value));
        let all = self.kv.list(PREFIX).await?.into_iter().filter_map(named);
        Ok(all.filter(|(_, record)| record.get() != DELETED).collect())
    }

    /// Writes only if the listen's record is still `expected`, and says whether it wrote.
    pub async fn replace(
        &self,
        name: &str,
        expected: Option<&RawValue>,
        listen: &StoredListen,
    ) -> Result<bool> {
        let (record, expected) = (stored::write(listen)?, expected.map(RawValue::get));
        Ok(self.swap(name, expected, &record).await?
            || (expected.is_none() && self.swap(name, Some(DELETED), &record).await?))
    }

    /// Says whether there was a listen. A commit cannot delete a key, so it marks the record first.
    pub async fn delete(&self, name: &str) -> Result<bool> {
        while let Some(record) = self.get(name).await? {
            if self.swap(name, Some(record.get()), DELETED).await? {
                self.kv.delete(&key(name)).await?;
                // That may have taken a listen that was created in between.
                self.store.commit(self.log_entry(name)).await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn swap(&self, name: &str, expected: Option<&str>, value: &str) -> Result<bool> {
        let (install, expected) = (stored::INSTALL.into(), expected.map(Into::into));
        let swaps = vec![Swap { install, key: key(name), value: value.into(), expected }];
        Ok(self.store.commit(Commit { swaps, ..self.log_entry(name) }).await?
            != Committed::Conflict)
    }

    fn log_entry(&self, name: &str) -> Commit {
        let id = format!("lsn_{}", stored::fresh_name());
        let entry = Push { queue: LOG_QUEUE.into(), body: name.into(), ..marker(id) };
        Commit {
            pushes: Vec::from_iter(self.store.is_shared().then_some(entry)),
            ..Commit::default()
        }
    }

    /// The position of the log's last entry.
    pub async fn log_end(&self) -> Result<u64> {
        let newest = self.log(ListItems { newest: true, max: 1, ..ListItems::default() }).await?;
        Ok(newest.first().map_or(0, |item| item.seq))
    }

    /// A page of the entries that follow a position: the position of each, and its listen's name.
    pub async fn log_after(&self, after: u64) -> Result<Vec<(u64, String)>> {
        let page = self.log(ListItems { after, max: MAX_ITEMS, ..ListItems::default() }).await?;
        Ok(page.into_iter().map(|item| (item.seq, item.body)).collect())
    }

    async fn log(&self, list: ListItems) -> Result<Vec<Item>> {
        if !self.store.is_shared() {
            return Ok(Vec::new());
        }
        Ok(self.store.list(ListItems { queue: Some(LOG_QUEUE.into()), ..list }).await?)
    }
}

fn key(name: &str) -> String {
    format!("{PREFIX}{name}")
}
