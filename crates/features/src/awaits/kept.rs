//! Keeps each arrival that has a key for its resend window, whether or not anything waits for it.
//! An arrival can come before the write that caused it has answered, and so before its await.
//!
//! A kept arrival is a pending item with the same key as the awaits that it may land.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lf_api::arrivals::Arrival;
use lf_base::{clock, json};
use lf_call::modules::Module;
use lf_protocol::slots::queue::{Disposition, Item, Push, Wake};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::record::Progress;
use crate::error::Result;
use crate::queues::{Handler, Outcome, QueueName, Queues, stored};

const MAX_CONCURRENT_EXPIRIES: usize = 64;
/// How long an expired arrival is kept on, each time that an await has yet to look at it.
const EXTENSION: Duration = Duration::from_secs(60);

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept<'a> {
    window_ms: u64,
    /// `None` says that the record is gone.
    #[serde(borrow)]
    pub landing: Option<&'a RawValue>,
    #[serde(rename = "type")]
    pub record_type: Option<String>,
}

impl Kept<'_> {
    /// When the arrival in `item` stops landing new awaits.
    pub fn expiry(&self, item: &Item) -> Timestamp {
        clock::after(item.pushed_at, Duration::from_millis(self.window_ms))
    }
}

pub fn wake_key(using: Option<&str>, edge: &str, key: &str) -> String {
    stored::name_for([json::raw(&(using, edge, key)).get()])
}

pub fn wake(module: &Module, key: String) -> Wake {
    Wake { queue: QueueName::Awaits(module.name().into()).to_string(), key }
}

/// `id` refuses a repeat. A deletion has none, since a record may be made and deleted again.
pub fn push(
    module: &Module,
    id: String,
    key: String,
    window: Duration,
    Arrival { landing, record_type, .. }: &Arrival<'_>,
) -> Result<Push> {
    let id = if landing.is_some() { id } else { format!("arr_{}", stored::fresh_name()) };
    let kept = Kept {
        window_ms: clock::millis(window),
        landing: *landing,
        record_type: record_type.clone(),
    };
    let (queue, body) = (QueueName::Arrivals(module.name().into()), stored::write_by_edge(&kept)?);
    Ok(Push { id, queue: queue.to_string(), key: Some(key), body, ..Push::default() })
}

/// Ends each kept arrival's time.
pub struct Expirer(pub Arc<Queues>);

impl Handler for Expirer {
    fn capacity(&self, _: &QueueName) -> usize {
        MAX_CONCURRENT_EXPIRIES
    }

    async fn handle(&self, queue: &QueueName, item: &Item) -> Result<Outcome> {
        let done = Outcome { fate: Disposition::Done, note: None };
        let (QueueName::Arrivals(module), Some(key)) = (queue, &item.key) else { return Ok(done) };
        let kept: Kept = stored::read(&item.id, &item.body)?;
        let left = clock::until(kept.expiry(item), clock::now());
        if !left.is_zero() {
            return Ok(Outcome::wait(left, None));
        }
        let waiting = self.0.with_key(&QueueName::Awaits(module.clone()), key, 0).await;
        let has_looked = |wait: &Item| Progress::of(wait).seen >= item.seq;
        let can_end = waiting.is_ok_and(|waiting| waiting.iter().all(has_looked));
        Ok(if can_end { done } else { Outcome::wait(EXTENSION, None) })
    }
}
