//! The writes that add items or change their state. Each batch is one call of a procedure.

use std::collections::HashSet;

use lf_kit::protocol::slots::queue::{
    Commit, Committed, Disposition, Move, Settle, Settlement, Sweep, Swept,
};
use tokio_postgres::Row;

use super::queue::MAX_ROWS;
use super::rows::{self, state_name};
use crate::batcher::{Batched, column};
use crate::database::{Database, Params, micros};
use crate::failure::{Failure, Result};

/// Text of this many bytes weighs as much in a batch as another row.
const ROW_BYTES: usize = 8192;

const COMMIT: &str =
    "CALL commit_items($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)";
const SETTLE: &str = "CALL settle($1, $2, $3, $4, $5, $6, $7, $8, $9)";
const MOVE: &str = "CALL move_items($1, $2, $3, $4, $5, $6)";
const SWEEP: &str = "CALL sweep($1, $2)";

impl Batched for Commit {
    type Answer = Committed;

    /// A statement costs the server as much as 20 rows, so a smaller batch does better to wait.
    const OVERLAP_WEIGHT: usize = 100;

    fn weight(&self) -> usize {
        let bodies = self.pushes.iter().map(|push| &push.body);
        let texts = bodies.chain(self.swaps.iter().map(|swap| &swap.value));
        self.wakes.len() + texts.map(|text| 1 + text.len() / ROW_BYTES).sum::<usize>()
    }

    async fn run(database: &Database, batch: &[Self]) -> Result<Vec<Committed>> {
        let limit =
            |commit: &Self| i64::try_from(commit.limit.filter(|_| !commit.pushes.is_empty())?).ok();
        let (pushers, pushes) = numbered(batch, |commit| &commit.pushes);
        let (wakers, wakes) = numbered(batch, |commit| &commit.wakes);
        let (swappers, swaps) = numbered(batch, |commit| &commit.swaps);
        let params: &Params<'_> = &[
            &column(batch, limit),
            &pushers,
            &column(&pushes, |push| &push.id),
            &column(&pushes, |push| &push.queue),
            &column(&pushes, |push| state_name(push.state)),
            &column(&pushes, |push| push.body.as_bytes()),
            &column(&pushes, |push| &push.key),
            &wakers,
            &column(&wakes, |wake| &wake.queue),
            &column(&wakes, |wake| &wake.key),
            &swappers,
            &column(&swaps, |swap| &swap.install),
            &column(&swaps, |swap| swap.key.as_bytes()),
            &column(&swaps, |swap| &swap.expected),
            &column(&swaps, |swap| &swap.value),
        ];
        let row = database.row(COMMIT, params).await?;
        let (conflicting, full): (Vec<i32>, Vec<i32>) = (row.try_get(0)?, row.try_get(1)?);
        let mut added = HashSet::<&str>::from_iter(row.try_get::<_, Vec<_>>(2)?);
        let outcome = |(commit, number): (&Self, i32)| {
            if conflicting.contains(&number) {
                Committed::Conflict
            } else if full.contains(&number) {
                Committed::Full
            } else {
                // Of two pushes with the same id, only the first was added.
                let added = commit.pushes.iter().map(|push| added.remove(&*push.id)).collect();
                Committed::Done { added }
            }
        };
        Ok(batch.iter().zip(1..).map(outcome).collect())
    }
}

impl Batched for Settle {
    type Answer = u64;

    fn weight(&self) -> usize {
        self.settlements.len()
    }

    async fn run(database: &Database, batch: &[Self]) -> Result<Vec<u64>> {
        let (settlers, settlements) = numbered(batch, |settle| &settle.settlements);
        let fates = column(&settlements, |settlement| fate(settlement));
        let params: &Params<'_> = &[
            &(batch.len() as i32),
            &settlers,
            &column(&settlers, |&number| &batch[number as usize - 1].queue),
            &column(&settlements, |settlement| &settlement.id),
            &column(&settlements, |settlement| i64::from(settlement.mark)),
            &column(&fates, |&(name, ..)| name),
            &column(&fates, |&(_, ms, _)| micros(ms)),
            &column(&fates, |&(.., key)| key),
            &column(&settlements, |settlement| settlement.note.as_ref().map(String::as_bytes)),
        ];
        counts(&database.row(SETTLE, params).await?)
    }
}

/// A settlement's fate, with its duration and its new key.
fn fate(settlement: &Settlement) -> (&'static str, u64, Option<&str>) {
    match &settlement.fate {
        Disposition::Done => ("done", 0, None),
        Disposition::Dead => ("dead", 0, None),
        Disposition::Wait { ms, key } => ("wait", *ms, key.as_deref()),
        Disposition::Hold { ms } => ("hold", *ms, None),
    }
}

impl Batched for Move {
    type Answer = u64;

    fn weight(&self) -> usize {
        if self.id.is_some() { 1 } else { MAX_ROWS as usize }
    }

    async fn run(database: &Database, batch: &[Self]) -> Result<Vec<u64>> {
        let params: &Params<'_> = &[
            &column(batch, |request| &request.queue),
            &column(batch, |request| state_name(request.from)),
            &column(batch, |request| state_name(request.to)),
            &column(batch, |request| &request.id),
            &column(batch, |request| request.note.as_ref().map(String::as_bytes)),
            &MAX_ROWS,
        ];
        counts(&database.row(MOVE, params).await?)
    }
}

pub(super) async fn sweep(database: &Database, Sweep { age_ms }: Sweep) -> Result<Swept> {
    let row = database.row(SWEEP, &[&micros(age_ms), &MAX_ROWS]).await?;
    Ok(Swept { deleted: rows::count(&row, 0)?, next_ms: rows::wait_ms(&row, 1)? })
}

/// The parts of all requests, and for each part the number of its request, from 1.
fn numbered<'a, R, T>(batch: &'a [R], parts: fn(&R) -> &Vec<T>) -> (Vec<i32>, Vec<&'a T>) {
    let of_request =
        |(request, number): (&'a R, i32)| parts(request).iter().map(move |part| (number, part));
    batch.iter().zip(1..).flat_map(of_request).unzip()
}

fn counts(row: &Row) -> Result<Vec<u64>> {
    let counts: Vec<i64> = row.try_get(0)?;
    counts.into_iter().map(|count| count.try_into().map_err(Failure::corrupt)).collect()
}
