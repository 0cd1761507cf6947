//! How created listens are kept in the store.
//!
//! Each is a value in the kv. On a shared store, a write is followed by an item in a log, which
//! names the listen and tells the other hosts to read it again.

use std::sync::Arc;

use jiff::Timestamp;
use lf_api::listens::ListenRequest;
use lf_protocol::slots::queue::{Commit, Item, ListItems, MAX_ITEMS, Push};
use lf_protocol::slots::{InstallKv, KvClient, KvEntry, Store};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{EventError, Result};
use crate::queues::{marker, stored};

/// The queue that holds the log.
pub const LOG_QUEUE: &str = "listens";
const PREFIX: &str = "listens/";

#[derive(Default, Deserialize, Serialize)]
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
        Ok(self.kv.get(&key(name)).await?)
    }

    /// Every listen's name and record.
    pub async fn all(&self) -> Result<Vec<(String, Box<RawValue>)>> {
        let named = |KvEntry { key, value }| Some((key.strip_prefix(PREFIX)?.to_owned(), value));
        Ok(self.kv.list(PREFIX).await?.into_iter().filter_map(named).collect())
    }

    /// Writes only if the listen's record is still `expected`, and says whether it wrote.
    pub async fn replace(
        &self,
        name: &str,
        expected: Option<Box<RawValue>>,
        listen: &StoredListen,
    ) -> Result<bool> {
        let record = RawValue::from_string(stored::write(listen)?);
        let record = record.map_err(|error| EventError::Store(error.to_string()))?;
        Ok(self.kv.compare_and_set(&key(name), expected, record).await?)
    }

    pub async fn delete(&self, name: &str) -> Result<bool> {
        Ok(self.kv.delete(&key(name)).await?)
    }

    /// Tells the other hosts that the listen may have changed.
    pub async fn announce(&self, name: &str) -> Result<()> {
        if self.store.is_shared() {
            let entry = marker(format!("lsn_{}", stored::fresh_name()));
            let pushes = vec![Push { queue: LOG_QUEUE.into(), body: name.into(), ..entry }];
            self.store.commit(Commit { pushes, ..Commit::default() }).await?;
        }
        Ok(())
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
