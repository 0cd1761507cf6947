//! Telling the host that something happened, through its emit and wake doors.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::{Instant, sleep, timeout_at};

use crate::door::{Door, Pool, no_host};
use crate::{Error, Result};

const MAX_ITEMS: usize = 1000;
/// A door's 1 MB, less room for what surrounds the items.
const MAX_BYTES: usize = 1_000_000 - 16;
/// How long one batch is tried for.
const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// One of the two doors, if there is a host.
pub(crate) struct Push {
    door: Option<Door>,
    /// The key that holds the items in a body.
    list: &'static str,
}

#[derive(Deserialize)]
struct Answer {
    accepted: u64,
}

impl Push {
    pub fn from_environment(
        install: &str,
        name: &'static str,
        list: &'static str,
        pool: &Pool,
    ) -> Self {
        Self { door: Door::of_host(install, name, pool), list }
    }

    pub fn is_available(&self) -> bool {
        self.door.is_some()
    }

    /// Sends the items in order, and adds up what the door accepted.
    pub async fn send(&self, items: &[impl Serialize]) -> Result<u64> {
        let Self { door, list } = self;
        let door = door.as_ref().ok_or_else(|| no_host(&format!("send {list} to")))?;
        let (mut sent, mut accepted) = (0, 0);
        for batch in self.batches(items)? {
            accepted +=
                persist(door, &BTreeMap::from([(list, &batch)])).await.map_err(|error| {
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

    /// All are made before any is sent, so that an item which fits none stops them all.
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
async fn persist(door: &Door, body: &impl Serialize) -> Result<u64> {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = FIRST_PAUSE;
    let answer = loop {
        let outcome = timeout_at(deadline, door.post(body)).await.map_err(|_| {
            Error::failed(format!("no answer from the {} door at {} in time", door.name, door.url))
        })?;
        match outcome {
            Err(error) if error.is_retryable() && Instant::now() + pause < deadline => {}
            outcome => break outcome?,
        }
        sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    };
    let Answer { accepted } = door.read(&answer)?;
    Ok(accepted)
}
