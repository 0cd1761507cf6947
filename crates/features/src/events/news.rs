//! Learns from a shared store what other hosts have done, and tells those here who wait for it.

use std::sync::Arc;
use std::time::Duration;

use lf_protocol::code;
use lf_protocol::slots::queue::{News, Watch};
use tokio::time::sleep;

use super::duty::Duty;
use super::{Events, clock};

/// Short, since a store that is a module cannot stop while it is being watched.
const WAIT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_secs(1);

impl Events {
    /// Returns at once if the store is not shared.
    pub(super) async fn follow_news(self: Arc<Self>) {
        let mut after = None;
        loop {
            let watch = Watch { wait_ms: clock::millis(WAIT), after: after.take() };
            let News { next, queues, ended, missed } = match self.store.watch(watch).await {
                Ok(news) => news,
                Err(error) if error.code == code::METHOD_NOT_IMPLEMENTED => return,
                Err(_) => {
                    sleep(PAUSE).await;
                    continue;
                }
            };
            if missed {
                Arc::clone(&self).resume().await;
                self.bells.ring_all();
            }
            queues.iter().filter_map(|queue| Duty::of(queue)).for_each(|duty| self.rouse(&duty));
            ended.iter().for_each(|id| self.bells.ring(id));
            after = Some(next);
        }
    }
}
