//! Sends events, arrivals and wake keys to the host, through its emit and wake doors.

use std::collections::BTreeMap;
use std::time::Duration;

use lf_base::Backoff;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::{Instant, sleep, timeout_at};

use crate::door::{Door, no_host};
use crate::{Error, Result};

const MAX_ITEMS: usize = 1000;
/// A door's 1 MB, less room for what surrounds the items.
const MAX_BYTES: usize = 1_000_000 - 16;
/// How long one batch is tried for.
const BATCH_TIMEOUT: Duration = Duration::from_secs(30);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(4));

/// The emit door or the wake door, if there is a host.
pub(crate) struct Push {
    pub door: Option<Door>,
    /// The key that holds the items in a body.
    pub list: &'static str,
}

#[derive(Deserialize)]
struct Answer {
    accepted: u64,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    items: BTreeMap<&'a str, &'a [Box<RawValue>]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    using: Option<&'a str>,
}

impl Push {
    /// Sends the items in order, and adds up what the door accepted. Every batch names the
    /// connection `using`.
    pub async fn send(&self, items: &[impl Serialize], using: Option<&str>) -> Result<u64> {
        let Self { door, list } = self;
        let door = door.as_ref().ok_or_else(|| no_host(&format!("send {list} to")))?;
        let (mut sent, mut accepted) = (0, 0);
        for batch in self.batches(items)? {
            let body = Body { items: [(*list, &*batch)].into(), using };
            accepted += send_with_retries(door, &body).await.map_err(|error| {
                let error = error.data(json!({"sent": sent}));
                match sent {
                    0 => error,
                    _ => error.context(format!("after {sent} {list} were sent")),
                }
            })?;
            sent += batch.len();
        }
        Ok(accepted)
    }

    /// Makes every batch before any is sent, so that nothing is sent if one item is too large.
    fn batches(&self, items: &[impl Serialize]) -> Result<Vec<Vec<Box<RawValue>>>> {
        let mut batches: Vec<Vec<_>> = Vec::new();
        let mut filled = 0;
        for (index, item) in items.iter().enumerate() {
            let text = to_raw_value(item)?;
            let size = text.get().len() + 1;
            if size > MAX_BYTES {
                let problem = format!("{}[{index}] is over 1 MB, so none were sent", self.list);
                return Err(Error::failed(problem).retryable(false));
            }
            match batches.last_mut() {
                Some(last) if last.len() < MAX_ITEMS && filled + size <= MAX_BYTES => {
                    last.push(text);
                    filled += size;
                }
                _ => {
                    batches.push(vec![text]);
                    filled = size;
                }
            }
        }
        Ok(batches)
    }
}

/// Sends `body` until the door takes it, refuses it for good, or the time is up.
async fn send_with_retries(door: &Door, body: &impl Serialize) -> Result<u64> {
    let deadline = Instant::now() + BATCH_TIMEOUT;
    let mut attempts = 0;
    let answer = loop {
        let outcome = timeout_at(deadline, door.post(body)).await;
        attempts += 1;
        let has_time = Instant::now() + BACKOFF.delay(attempts) < deadline;
        match outcome.map_err(|_| Error::failed(format!("no answer from {door} in time")))? {
            Err(error) if error.is_retryable() && has_time => {
                sleep(BACKOFF.jittered(attempts)).await
            }
            outcome => break outcome?,
        }
    };
    Ok(door.read::<Answer>(&answer)?.accepted)
}
