//! Recognises an arrival that is reported again within its connection's resend window.
//!
//! The store accepts an id only once, but keeps it for longer than the window. So time is cut into
//! *periods* of one window each, and an arrival's ids hold the period in which it was first seen.
//! A marker tells whether that was this period or the last. Every commit also checks that the
//! period has not ended meanwhile, so hosts that share a store cannot disagree.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use lf_base::clock;
use lf_protocol::slots::queue::{Commit, Swap};
use lf_protocol::slots::{InstallKv, KvClient};
use serde::{Deserialize, Serialize};

use crate::error::{EventError, Result};
use crate::queues::{Queues, stored};

const MAX_CONCURRENT_LOOKUPS: usize = 32;

/// The period in which each arrival was first seen, by the arrival's name.
pub type Sightings = BTreeMap<String, u64>;

#[derive(Deserialize, Serialize)]
struct Period {
    number: u64,
    /// On the steady clock.
    start: Timestamp,
}

/// The id of an arrival's marker.
pub fn marker_id(name: &str, period: u64) -> String {
    format!("arr_{name}_{period}")
}

/// Adds those of `names` that `sightings` lacks, and returns the check for their commit.
pub async fn sight(
    queues: &Queues,
    (module, using): (&str, Option<&str>),
    window: Duration,
    names: &[String],
    sightings: &mut Sightings,
) -> Result<Swap> {
    // Connections may have different windows, so each counts its own periods.
    let key = format!("period/{module}/{}", using.unwrap_or_default());
    let (period, check) = current_period(queues, key, window).await?;
    let unknown =
        Vec::from_iter(names.iter().filter(|name| !sightings.contains_key(*name)).cloned());
    let lookups = stream::iter(unknown).map(|name| async move {
        let last = period.saturating_sub(1);
        let marker = queues.item(&marker_id(&name, last)).await?;
        let is_recent =
            marker.is_some_and(|old| clock::now() < clock::after(old.pushed_at, window));
        Ok::<_, EventError>((name, if is_recent { last } else { period }))
    });
    sightings.extend(lookups.buffered(MAX_CONCURRENT_LOOKUPS).try_collect::<Vec<_>>().await?);
    Ok(check)
}

/// A new period is stored before it is used, so that no marker can join the last one unseen.
async fn current_period(queues: &Queues, key: String, window: Duration) -> Result<(u64, Swap)> {
    let kv = InstallKv::new(Arc::clone(&queues.store), stored::INSTALL);
    loop {
        let expected = kv.get(&key).await?.map(|text| text.get().to_owned());
        let last = expected.as_deref().map(|text| stored::read::<Period>(&key, text)).transpose();
        let last = last.map_err(|error| EventError::Checkpoint(error.into(), key.clone()))?;
        let (install, key, now) = (stored::INSTALL.into(), key.clone(), clock::now());
        if let (Some(Period { number, start }), Some(value)) = (&last, expected.clone())
            // An imported store may have its start on a clock that is far ahead.
            && now.duration_since(*start).unsigned_abs() < window
        {
            return Ok((*number, Swap { install, key, value, expected }));
        }
        // The first number is the time, so that a record which was reset takes no old id again.
        let number = last.map_or(now.as_second().unsigned_abs(), |last| last.number + 1);
        let value = stored::write(&Period { number, start: now })?;
        let swaps = vec![Swap { install, key, value, expected }];
        queues.store.commit(Commit { swaps, ..Commit::default() }).await?;
    }
}
