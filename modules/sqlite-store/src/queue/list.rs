//! Listing. Each queue's items of one state are a run of an index, and a list merges such runs.

use lf_kit::protocol::slots::queue::{Item, ListItems, MAX_ITEMS};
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
        Ok(page(connection, &seqs)?)
    }
}

fn takes(list: &ListItems, queue: &str, State(state): State) -> bool {
    list.queue.as_ref().is_none_or(|wanted| wanted == queue)
        && list.prefix.as_ref().is_none_or(|prefix| queue.starts_with(prefix))
        && list.state.is_none_or(|wanted| wanted == state)
}

fn merge(connection: &Connection, list: &ListItems, after: i64) -> rusqlite::Result<Vec<i64>> {
    let most = list.max.min(MAX_ITEMS);
    let (run, sign) = if list.newest { (sql::NEWEST, -1) } else { (sql::OLDEST, 1) };
    let (mut seqs, mut above, mut below) = (Vec::new(), after, i64::MAX);
    let runs = sizes::all(connection)?;
    for (queue, state, _) in runs.iter().filter(|(queue, state, _)| takes(list, queue, *state)) {
        seqs.extend(numbers(connection, run, (queue, state, above, below, most))?);
        seqs.sort_by_key(|seq| sign * seq);
        // Of later runs, only items that come before the first one cut can still count.
        if let Some(&cut) = seqs.get(most as usize) {
            *if list.newest { &mut above } else { &mut below } = cut;
            seqs.truncate(most as usize);
        }
    }
    Ok(seqs)
}
