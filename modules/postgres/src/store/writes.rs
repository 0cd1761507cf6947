//! The queue operations that need the write lock. Each calls a SQL function.

use std::collections::HashSet;

use lf_kit::protocol::slots::queue::{
    Commit, Committed, Fate, MAX_SWEPT, Move, Settle, Settlement, Sweep, Swept,
};
use tokio_postgres::types::ToSql;

use super::rows::{self, state_name};
use super::writer::{Param, Writer};
use crate::database::micros;
use crate::failure::Failure;

const MAX_ROWS: i64 = MAX_SWEPT.cast_signed();

pub(super) async fn commit(writer: &Writer, commit: Commit) -> Result<Committed, Failure> {
    commit.check()?;
    let Commit { pushes, wakes, swaps, limit } = commit;
    let params = vec![
        column(&pushes, |push| push.id.clone()),
        column(&pushes, |push| push.queue.clone()),
        column(&pushes, |push| state_name(push.state)),
        column(&pushes, |push| push.body.clone().into_bytes()),
        column(&pushes, |push| push.key.clone()),
        column(&wakes, |wake| wake.queue.clone()),
        column(&wakes, |wake| wake.key.clone()),
        column(&swaps, |swap| swap.install.clone()),
        column(&swaps, |swap| swap.key.clone().into_bytes()),
        column(&swaps, |swap| swap.expected.clone()),
        column(&swaps, |swap| swap.value.clone()),
        Box::new(limit.and_then(|limit| i64::try_from(limit).ok())),
    ];
    let sql = "SELECT * FROM commit_items($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
    let row = writer.execute(sql, params).await?;
    let mut added = HashSet::<&str>::from_iter(row.try_get::<_, Vec<_>>(1)?);
    Ok(match row.try_get(0)? {
        "conflict" => Committed::Conflict,
        "full" => Committed::Full,
        // Of two pushes with the same id, only the first was added.
        _ => Committed::Done { added: pushes.iter().map(|push| added.remove(&*push.id)).collect() },
    })
}

pub(super) async fn settle(writer: &Writer, settle: Settle) -> Result<u64, Failure> {
    settle.check()?;
    let Settle { queue, settlements } = settle;
    let fate = |settlement: &Settlement| match &settlement.fate {
        Fate::Done => ("done", 0, None),
        Fate::Dead => ("dead", 0, None),
        Fate::Wait { ms, key } => ("wait", *ms, key.clone()),
        Fate::Hold { ms } => ("hold", *ms, None),
    };
    let params = vec![
        Box::new(queue),
        column(&settlements, |settlement| settlement.id.clone()),
        column(&settlements, |settlement| i64::from(settlement.mark)),
        column(&settlements, |settlement| fate(settlement).0),
        column(&settlements, |settlement| micros(fate(settlement).1)),
        column(&settlements, |settlement| fate(settlement).2),
        column(&settlements, |settlement| settlement.note.clone().map(String::into_bytes)),
    ];
    rows::count(&writer.execute("SELECT settle($1, $2, $3, $4, $5, $6, $7)", params).await?, 0)
}

pub(super) async fn move_items(
    writer: &Writer,
    Move { queue, from, to, id, note }: Move,
) -> Result<u64, Failure> {
    let params: Vec<Param> = vec![
        Box::new(queue),
        Box::new(state_name(from)),
        Box::new(state_name(to)),
        Box::new(id),
        Box::new(note.map(String::into_bytes)),
        Box::new(MAX_ROWS),
    ];
    rows::count(&writer.execute("SELECT move_items($1, $2, $3, $4, $5, $6)", params).await?, 0)
}

pub(super) async fn sweep(writer: &Writer, Sweep { age_ms }: Sweep) -> Result<Swept, Failure> {
    let row = writer
        .execute("SELECT * FROM sweep($1, $2)", vec![Box::new(micros(age_ms)), Box::new(MAX_ROWS)])
        .await?;
    Ok(Swept { deleted: rows::count(&row, 0)?, next_ms: rows::wait_ms(&row, 1)? })
}

fn column<R, T: ToSql + Send + Sync + 'static>(rows: &[R], of: impl Fn(&R) -> T) -> Param {
    Box::new(Vec::from_iter(rows.iter().map(of)))
}
