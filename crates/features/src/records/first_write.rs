//! Whether any host of a shared store has ever written for a listen. Until one has, no event is an
//! echo, so events need not wait for the store to say so.
//!
//! A host trusts a "no" for a moment. In return, a host lets that moment pass between setting the
//! flag and sending its first write.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lf_base::json;
use lf_protocol::slots::{InstallKv, KvClient, Store};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, sleep};

const INSTALL: &str = "@lf/own-writes";
const FLAG: &str = "any";
const TRUSTED_FOR: Duration = Duration::from_millis(200);

pub(super) struct FirstWrite {
    kv: InstallKv,
    has_happened: AtomicBool,
    /// When the last read began that did not find the flag. The lock is held while reading.
    last_read: Mutex<Option<Instant>>,
    announced: OnceCell<()>,
}

impl FirstWrite {
    pub fn new(store: &Arc<dyn Store>) -> Self {
        Self {
            kv: InstallKv::new(Arc::clone(store), INSTALL),
            has_happened: AtomicBool::new(false),
            last_read: Mutex::default(),
            announced: OnceCell::new(),
        }
    }

    /// Call it before each write. If the store fails, the next write tries again.
    pub async fn announce(&self) {
        self.has_happened.store(true, Relaxed);
        let announce = || async {
            let stored = self.kv.set(FLAG, json::raw(&true)).await;
            sleep(TRUSTED_FOR).await;
            stored
        };
        let _ = self.announced.get_or_try_init(announce).await;
    }

    /// A failed read counts as a "no", since a failed check drops no event.
    pub async fn has_happened(&self) -> bool {
        let asked = Instant::now();
        let mut last_read = self.last_read.lock().await;
        if !self.has_happened.load(Relaxed) && last_read.is_none_or(|at| at + TRUSTED_FOR <= asked)
        {
            let began = Instant::now();
            let is_set = matches!(self.kv.get(FLAG).await, Ok(Some(_)));
            self.has_happened.fetch_or(is_set, Relaxed);
            *last_read = Some(began);
        }
        self.has_happened.load(Relaxed)
    }
}
