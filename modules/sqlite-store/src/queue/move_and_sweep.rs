//! Moves and sweeps, each of a bounded number of items.

use std::collections::HashMap;

use lf_kit::protocol::slots::queue::{ItemState, MAX_SWEPT, Move, Sweep, Swept};
use rusqlite::Connection;

use super::rows::{State, execute, find, integers, tuples};
use super::{sizes, sql};
use crate::clock;
use crate::failure::Failure;
use crate::operation::Operation;

const MAX_ROWS: i64 = MAX_SWEPT.cast_signed();

impl Operation for Move {
    type Output = u64;

    fn apply(&self, connection: &Connection) -> Result<u64, Failure> {
        let (from, now) = (State(self.from), clock::now());
        let seqs = match &self.id {
            Some(id) => find(connection, id)?
                .into_iter()
                .filter_map(|(seq, queue, state)| {
                    (queue == self.queue && state == from).then_some(seq)
                })
                .collect(),
            None => integers(connection, sql::OLDEST, (&self.queue, from, 0, i64::MAX, MAX_ROWS))?,
        };
        for seq in &seqs {
            execute(connection, sql::MOVE, (seq, now, &self.note, State(self.to)))?;
        }
        sizes::subtract(connection, &self.queue, self.from, seqs.len())?;
        sizes::add(connection, &self.queue, self.to, seqs.len())?;
        Ok(seqs.len() as u64)
    }
}

impl Operation for Sweep {
    type Output = Swept;

    fn apply(&self, connection: &Connection) -> Result<Swept, Failure> {
        let until = clock::now() - clock::micros(self.age_ms);
        let expired: Vec<(i64, String)> = tuples(connection, sql::EXPIRED, (until, MAX_ROWS))?;
        let mut shrunk = HashMap::new();
        for (seq, queue) in &expired {
            execute(connection, sql::DELETE, [seq])?;
            execute(connection, sql::DELETE_BODY, [seq])?;
            *shrunk.entry(queue).or_default() += 1;
        }
        for (queue, count) in shrunk {
            sizes::subtract(connection, queue, ItemState::Done, count)?;
        }
        let next = integers(connection, sql::NEXT_EXPIRED, [])?.pop();
        Ok(Swept {
            deleted: expired.len() as u64,
            next_ms: next.map(|at| clock::ms_until(at, until)),
        })
    }
}
