//! Tells the other hosts of a shared store that some work is running, so that they can wait for it.
//!
//! Running work is a key, `<topic>/<random>`, that holds the time at which its host is taken for
//! dead. If the store fails, the work goes on unannounced, and nobody waits for it.

use std::sync::Arc;

use jiff::Timestamp;
use lf_base::{clock, json};
use lf_call::credentials::{LEASE_TIMEOUT, POLL_INTERVAL, RENEW_INTERVAL};
use lf_protocol::slots::{InstallKv, KvClient, KvEntry, Store};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

const INSTALL: &str = "@lf/running";

pub struct Running {
    store: Arc<dyn Store>,
    kv: InstallKv,
}

/// Dropping this ends the announcement in the background.
pub struct Announcement {
    ended: DropGuard,
    task: JoinHandle<()>,
}

impl Running {
    pub fn new(store: &Arc<dyn Store>) -> Self {
        Self { store: Arc::clone(store), kv: InstallKv::new(Arc::clone(store), INSTALL) }
    }

    /// Other hosts see the work once this returns. `None` if there can be no other host.
    pub async fn announce(&self, topic: &str) -> Option<Announcement> {
        if !self.store.is_shared() {
            return None;
        }
        let key = format!("{}{:032x}", prefix(topic), rand::random::<u128>());
        let (kv, ended) = (self.kv.clone(), CancellationToken::new());
        renew(&kv, &key).await;
        let has_ended = ended.clone();
        let task = tokio::spawn(async move {
            while timeout(RENEW_INTERVAL, has_ended.cancelled()).await.is_err() {
                renew(&kv, &key).await;
            }
            let _ = kv.delete(&key).await;
        });
        Some(Announcement { ended: ended.drop_guard(), task })
    }

    pub async fn has_any(&self, topic: &str) -> bool {
        !self.keys(topic).await.is_empty()
    }

    /// Returns when the work that is running now has ended. It polls, because no event announces that.
    pub async fn ended(&self, topic: &str) {
        let mut awaited = self.keys(topic).await;
        while !awaited.is_empty() {
            sleep(POLL_INTERVAL).await;
            let running = self.keys(topic).await;
            awaited.retain(|key| running.contains(key));
        }
    }

    /// Deletes the keys of dead hosts on the way.
    async fn keys(&self, topic: &str) -> Vec<String> {
        let mut keys = Vec::new();
        if !self.store.is_shared() {
            return keys;
        }
        for KvEntry { key, value } in self.kv.list(&prefix(topic)).await.unwrap_or_default() {
            if Timestamp::deserialize(&*value).is_ok_and(|until| clock::now() < until) {
                keys.push(key);
            } else {
                let _ = self.kv.delete(&key).await;
            }
        }
        keys
    }
}

impl Announcement {
    pub async fn end(self) {
        drop(self.ended);
        let _ = self.task.await;
    }
}

async fn renew(kv: &InstallKv, key: &str) {
    let _ = kv.set(key, json::raw(&clock::after(clock::now(), LEASE_TIMEOUT))).await;
}

/// A topic may be longer than a key, or be the start of another topic.
fn prefix(topic: &str) -> String {
    hex::encode(&Sha256::digest(topic)[..16]) + "/"
}
