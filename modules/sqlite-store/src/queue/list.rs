//! Listing. Each queue's items of one state are a run of an index, and a list merges such runs.

use lf_kit::protocol::slots::queue::{Item, ItemState, ListItems, MAX_ITEMS};
use rusqlite::Connection;

use super::{State, find, numbers, page, sizes, sql};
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
                .filter(|(seq, queue, state)| *seq > after && takes(self, queue, *state))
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

fn takes(list: &ListItems, queue: &str, State(state): State) -> bool {
    list.queue.as_ref().is_none_or(|wanted| wanted == queue)
        && list.prefix.as_ref().is_none_or(|prefix| queue.starts_with(prefix))
        && list.state.is_none_or(|wanted| wanted == state)
        && (list.key.is_none() || state == ItemState::Pending)
}

fn merge(connection: &Connection, list: &ListItems, after: i64) -> rusqlite::Result<Vec<i64>> {
    let most = list.max.min(MAX_ITEMS);
    let (run, keyed_run, sign) = match list.newest {
        true => (sql::NEWEST, sql::NEWEST_KEYED, -1),
        false => (sql::OLDEST, sql::OLDEST_KEYED, 1),
    };
    let (mut seqs, mut above, mut below) = (Vec::new(), after, i64::MAX);
    let runs = sizes::all(connection)?;
    for (queue, state, _) in runs.iter().filter(|(queue, state, _)| takes(list, queue, *state)) {
        seqs.extend(match &list.key {
            Some(key) => numbers(connection, keyed_run, (queue, key, above, below, most)),
            None => numbers(connection, run, (queue, state, above, below, most)),
        }?);
        seqs.sort_by_key(|seq| sign * seq);
        // Of later runs, only items that come before the first one cut can still count.
        if let Some(&cut) = seqs.get(most as usize) {
            *if list.newest { &mut above } else { &mut below } = cut;
            seqs.truncate(most as usize);
        }
    }
    Ok(seqs)
}
