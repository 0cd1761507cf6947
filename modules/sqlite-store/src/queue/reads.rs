//! The queue operations that only read: lists and counts.

use lf_kit::protocol::slots::queue::{Item, ItemState, ListItems, MAX_ITEMS, QueueSize};
use rusqlite::Connection;

use super::rows::{State, find, integers, page, tuples};
use super::sql;
use crate::failure::Result;

pub(crate) fn list(connection: &Connection, list: &ListItems) -> Result<Vec<Item>> {
    let after = i64::try_from(list.after).unwrap_or(i64::MAX);
    let mut seqs = match &list.id {
        Some(id) => find(connection, id, |queue, state| matches_filter(list, queue, state))?,
        None => merge(connection, list, after)?,
    };
    seqs.retain(|&seq| seq > after && list.max > 0);
    let mut items = page(connection, &seqs)?;
    items.retain(|item| list.key.is_none() || item.key == list.key);
    Ok(items)
}

fn matches_filter(list: &ListItems, queue: &str, State(state): State) -> bool {
    list.queue.as_ref().is_none_or(|wanted| wanted == queue)
        && list.prefix.as_ref().is_none_or(|prefix| queue.starts_with(prefix))
        && list.state.is_none_or(|wanted| wanted == state)
        && (list.key.is_none() || state == ItemState::Pending)
}

/// Each queue's items of one state are one range of an index. This function merges those ranges.
fn merge(connection: &Connection, list: &ListItems, after: i64) -> Result<Vec<i64>> {
    let limit = list.max.min(MAX_ITEMS);
    let (run, keyed_run, sign) = match list.newest {
        true => (sql::NEWEST, sql::NEWEST_KEYED, -1),
        false => (sql::OLDEST, sql::OLDEST_KEYED, 1),
    };
    let (mut seqs, mut above, mut below) = (Vec::new(), after, i64::MAX);
    let mut runs = sizes(connection)?;
    runs.retain(|(queue, state, _)| matches_filter(list, queue, *state));
    for (queue, state, _) in runs {
        seqs.extend(match &list.key {
            Some(key) => integers(connection, keyed_run, (&queue, key, above, below, limit)),
            None => integers(connection, run, (&queue, state, above, below, limit)),
        }?);
        seqs.sort_by_key(|seq| sign * seq);
        // In later ranges, only items that come before the first one cut off can still be listed.
        if let Some(&cut) = seqs.get(limit as usize) {
            *if list.newest { &mut above } else { &mut below } = cut;
            seqs.truncate(limit as usize);
        }
    }
    Ok(seqs)
}

pub(crate) fn count(connection: &Connection) -> Result<Vec<QueueSize>> {
    let size = |states: &[(String, State, i64)]| {
        let mut size = QueueSize::default();
        for (queue, State(state), count) in states {
            size.queue.clone_from(queue);
            *match state {
                ItemState::Pending => &mut size.pending,
                ItemState::Done => &mut size.done,
                ItemState::Dead => &mut size.dead,
            } = count.cast_unsigned();
        }
        size
    };
    Ok(sizes(connection)?.chunk_by(|one, next| one.0 == next.0).map(size).collect())
}

/// Every queue and state that has an item, with how many, in order of queue.
fn sizes(connection: &Connection) -> Result<Vec<(String, State, i64)>> {
    Ok(tuples(connection, "SELECT queue, state, size FROM sizes ORDER BY queue", [])?)
}
