//! Listing. Each queue's items of one state are one range of an index, and a list merges ranges.

use lf_kit::protocol::slots::queue::{Item, ItemState, ListItems, MAX_ITEMS};
use rusqlite::Connection;

use super::rows::{State, find, integers, page};
use super::{sizes, sql};
use crate::failure::Failure;
use crate::operation::Operation;

impl Operation for ListItems {
    type Output = Vec<Item>;

    fn writes(&self) -> bool {
        false
    }

    fn apply(&self, connection: &Connection) -> Result<Vec<Item>, Failure> {
        let after = i64::try_from(self.after).unwrap_or(i64::MAX);
        let seqs = match &self.id {
            Some(id) => find(connection, id)?
                .into_iter()
                .filter(|(seq, queue, state)| *seq > after && matches_filter(self, queue, *state))
                .map(|(seq, ..)| seq)
                .take(self.max as usize)
                .collect(),
            None => merge(connection, self, after)?,
        };
        let mut items = page(connection, &seqs)?;
        items.retain(|item| self.key.is_none() || item.key == self.key);
        Ok(items)
    }
}

fn matches_filter(list: &ListItems, queue: &str, State(state): State) -> bool {
    list.queue.as_ref().is_none_or(|wanted| wanted == queue)
        && list.prefix.as_ref().is_none_or(|prefix| queue.starts_with(prefix))
        && list.state.is_none_or(|wanted| wanted == state)
        && (list.key.is_none() || state == ItemState::Pending)
}

fn merge(connection: &Connection, list: &ListItems, after: i64) -> rusqlite::Result<Vec<i64>> {
    let limit = list.max.min(MAX_ITEMS);
    let (run, keyed_run, sign) = match list.newest {
        true => (sql::NEWEST, sql::NEWEST_KEYED, -1),
        false => (sql::OLDEST, sql::OLDEST_KEYED, 1),
    };
    let (mut seqs, mut above, mut below) = (Vec::new(), after, i64::MAX);
    let runs = sizes::all(connection)?;
    for (queue, state, _) in
        runs.iter().filter(|(queue, state, _)| matches_filter(list, queue, *state))
    {
        seqs.extend(match &list.key {
            Some(key) => integers(connection, keyed_run, (queue, key, above, below, limit)),
            None => integers(connection, run, (queue, state, above, below, limit)),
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
