//! Commits within `deliveries.maxWaiting`, which holds for each queue.
//!
//! A store can only bound the sum of all its queues. While that sum is under the limit no queue is
//! full, so one commit is enough. Past it, the queues are counted.

use std::collections::HashSet;

use lf_protocol::slots::Store;
use lf_protocol::slots::queue::{Commit, Committed, ItemState, QueueSize};

use crate::error::Result;

/// After this many refusals that were due to other queues, the count alone decides.
const MAX_LIMITED_ATTEMPTS: usize = 3;

pub enum Limited {
    /// For each push, whether it was new.
    Done(Vec<bool>),
    /// A checkpoint had moved, and nothing was done.
    Conflict,
    /// This queue is full. Only the wakes were committed, which are harmless to repeat.
    Full(String),
}

/// `size` says how many of a queue's items count against `limit`.
pub async fn commit(
    store: &dyn Store,
    mut commit: Commit,
    limit: u64,
    size: fn(&QueueSize) -> u64,
) -> Result<Limited> {
    let waiting = commit.pushes.iter().filter(|push| push.state != ItemState::Done);
    let growing = HashSet::<_>::from_iter(waiting.map(|push| push.queue.clone()));
    commit.limit = Some(limit).filter(|_| !growing.is_empty());
    let mut attempts = 0;
    loop {
        match store.commit(commit.clone()).await? {
            Committed::Done { added } => return Ok(Limited::Done(added)),
            Committed::Conflict => return Ok(Limited::Conflict),
            Committed::Full if commit.limit.is_some() => attempts += 1,
            Committed::Full => {
                return Ok(Limited::Full(growing.into_iter().next().unwrap_or_default()));
            }
        }
        let sizes = store.count().await?;
        let fullest =
            sizes.iter().filter(|of| growing.contains(&of.queue)).max_by_key(|of| size(of));
        if let Some(full) = fullest.filter(|fullest| size(fullest) >= limit) {
            if !commit.wakes.is_empty() {
                store.commit(Commit { wakes: commit.wakes, ..Commit::default() }).await?;
            }
            return Ok(Limited::Full(full.queue.clone()));
        }
        // With this bound on the sum, commits that race cannot all take the same room.
        let room = limit - fullest.map_or(0, size);
        let bound =
            sizes.iter().flat_map(|of| [of.pending, of.dead]).fold(room, u64::saturating_add);
        commit.limit = Some(bound).filter(|_| attempts < MAX_LIMITED_ATTEMPTS);
    }
}
