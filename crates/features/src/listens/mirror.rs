//! Keeps this host's copy of the created listens equal to the store's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lf_protocol::slots::Store;
use lf_supervisor::logs::LimitedLog;
use parking_lot::{RwLock, RwLockReadGuard};
use serde_json::value::RawValue;
use tokio::sync::{Mutex, watch};

use super::changes::{Changes, PendingChanges};
use super::created::{Created, Entry};
use super::plan::Plan;
use super::store::ListenStore;
use crate::error::Result;

const BROKEN_LISTENS: LimitedLog =
    LimitedLog { topic: "created listens that do not fit the project", max_alike: 5 };

pub struct Mirror {
    pub store: ListenStore,
    pub changes: PendingChanges,
    plan: watch::Receiver<Arc<Plan>>,
    created: RwLock<Created>,
    /// How far the store's log has been read. Holding it orders the reads, so the newest wins.
    position: Mutex<u64>,
    is_loaded: AtomicBool,
}

impl Mirror {
    pub fn new(store: &Arc<dyn Store>, plan: watch::Receiver<Arc<Plan>>) -> Self {
        Self {
            store: ListenStore::new(store),
            changes: PendingChanges::default(),
            plan,
            created: RwLock::default(),
            position: Mutex::default(),
            is_loaded: AtomicBool::new(false),
        }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Created> {
        self.created.read()
    }

    /// Reads the listens, the first time that it is called. Whatever would lose an event or end a
    /// subscription for want of a listen must call this first.
    pub async fn load(&self) -> Result<()> {
        if self.is_loaded.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut position = self.position.lock().await;
        if !self.is_loaded.load(Ordering::Acquire) {
            let end = self.store.log_end().await?;
            for (name, record) in Box::pin(self.store.all()).await? {
                self.set(&name, Some(record));
            }
            *position = end;
            self.is_loaded.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// Learns of every change that another host has answered.
    pub async fn catch_up(&self) -> Result<()> {
        self.load().await?;
        let mut position = self.position.lock().await;
        loop {
            let page = self.store.log_after(*position).await?;
            if page.is_empty() {
                return Ok(());
            }
            for (next, name) in page {
                self.apply(&name, self.store.get(&name).await?);
                *position = next;
            }
        }
    }

    /// Reads a listen that this host may have written.
    pub async fn refresh(&self, name: &str) -> Result<()> {
        self.load().await?;
        let _position = self.position.lock().await;
        self.apply(name, self.store.get(name).await?);
        Ok(())
    }

    /// Reads each listen again, against the project that is now in force.
    pub fn adopt_plan(&self) {
        let record = |(name, entry): (&String, &Arc<Entry>)| (name.clone(), entry.record.clone());
        let records = BTreeMap::from_iter(self.read().after("").map(record));
        for (name, record) in records {
            self.apply(&name, Some(record));
        }
    }

    /// Takes a listen's record, and has its module reconciled if the listen has changed.
    fn apply(&self, name: &str, record: Option<Box<RawValue>>) {
        let [old, new] = self.set(name, record).map(|entry| entry?.listen.clone());
        if old != new {
            for listen in old.iter().chain(&new) {
                self.changes.add(&listen.module, Changes::of_listen(listen));
            }
        }
    }

    /// Returns the entry as it was and as it is.
    fn set(&self, name: &str, record: Option<Box<RawValue>>) -> [Option<Arc<Entry>>; 2] {
        let plan = Arc::clone(&self.plan.borrow());
        let new = record.map(|record| Arc::new(Entry::read(name, record, &plan.project)));
        let old = self.created.write().set(name, new.clone());
        let error = |entry: &Option<Arc<Entry>>| entry.as_ref()?.error.clone();
        if let Some(problem) = error(&new).filter(|_| error(&old) != error(&new)) {
            BROKEN_LISTENS.warn(None, "", || format!("listen `{name}`: {problem}"));
        }
        [old, new]
    }
}
