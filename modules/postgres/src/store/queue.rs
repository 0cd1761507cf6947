//! The queue operations. Those that take a `Writer` need the write lock, and call a SQL function.

use std::collections::HashSet;

use lf_kit::protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Disposition, Item, ItemState, ListItems, MAX_ITEMS,
    MAX_SWEPT, Move, PAGE_BYTES, QueueSize, Settle, Settlement, Sweep, Swept,
};
use tokio_postgres::types::ToSql;

use super::rows::{self, state_name};
use super::writer::{Param, Writer};
use crate::database::{Database, Params, micros};
use crate::failure::Result;

const MAX_ROWS: i64 = MAX_SWEPT.cast_signed();
const MAX_PAGE_BYTES: i64 = PAGE_BYTES as i64;
/// A due item that a claim skipped is locked by another transaction, so wait at least this long.
const MIN_WAIT_MS: u64 = 5;

const CLAIM: &str = "SELECT * FROM claim($1, $2, $3, $4, $5, $6)";
const NEXT_DUE: &str = "SELECT (SELECT at FROM items WHERE queue = $1 AND state = 'pending' ORDER BY at LIMIT 1) - clock()";
const FIND: &str = "SELECT * FROM items WHERE id = $1";
const COUNT: &str = "SELECT queue, coalesce(max(size) FILTER (WHERE state = 'pending'), 0),
        coalesce(max(size) FILTER (WHERE state = 'dead'), 0), coalesce(max(size) FILTER (WHERE state = 'done'), 0)
    FROM sizes GROUP BY queue ORDER BY queue";

pub(super) async fn claim(database: &Database, claim: Claim) -> Result<Claimed> {
    let [max, mark] = [claim.max.min(MAX_ITEMS), claim.mark].map(i64::from);
    let (queue, lease) = (claim.queue, micros(claim.lease_ms));
    let params: &Params<'_> = &[&queue, &max, &lease, &mark, &MAX_PAGE_BYTES, &MAX_ROWS];
    let claimed = database.query(CLAIM, params).await?;
    let next_due_ms = match claimed.is_empty() {
        true => rows::wait_ms(&database.row(NEXT_DUE, &[&queue]).await?, 0)?,
        false => None,
    };
    let items = claimed.iter().map(rows::item).collect::<Result<_, _>>()?;
    Ok(Claimed { items, next_due_ms: next_due_ms.map(|ms| ms.max(MIN_WAIT_MS)) })
}

pub(super) async fn list(database: &Database, list: ListItems) -> Result<Vec<Item>> {
    let found = match &list.id {
        Some(id) => database.query(FIND, &[id]).await?,
        None => {
            let after = i64::try_from(list.after).unwrap_or(i64::MAX);
            let max = i64::from(list.max.min(MAX_ITEMS));
            let state = list.state.map(state_name);
            let params: &Params<'_> =
                &[&list.queue, &list.prefix, &state, &list.key, &after, &max, &MAX_PAGE_BYTES];
            database.query(&list_query(&list), params).await?
        }
    };
    let mut items: Vec<_> = found.iter().map(rows::item).collect::<Result<_, _>>()?;
    items.retain(|item| matches_filter(&list, item));
    Ok(items)
}

/// Each queue's items of one state are one range of an index. This query merges those ranges.
fn list_query(list: &ListItems) -> String {
    let order = if list.newest { "seq DESC" } else { "seq" };
    let run = match list.key {
        Some(_) => "state = 'pending' AND sizes.state = 'pending' AND key = $4",
        None => "state = sizes.state AND $4::text IS NULL",
    };
    format!(
        "SELECT * FROM (SELECT *, sum(length(body)) OVER (ORDER BY {order}) - length(body) AS before FROM (
            SELECT run.* FROM sizes, LATERAL (
                SELECT * FROM items WHERE queue = sizes.queue AND {run} AND seq > $5 ORDER BY {order} LIMIT $6
            ) run
            WHERE coalesce(sizes.queue = $1, true) AND coalesce(starts_with(sizes.queue, $2), true)
                AND coalesce(sizes.state = $3, true)
            ORDER BY {order} LIMIT $6
        ) merged) page WHERE before < $7::bigint ORDER BY {order}"
    )
}

fn matches_filter(list: &ListItems, item: &Item) -> bool {
    (list.max > 0 && item.seq > list.after)
        && list.queue.as_ref().is_none_or(|wanted| *wanted == item.queue)
        && list.prefix.as_ref().is_none_or(|wanted| item.queue.starts_with(wanted))
        && list.state.is_none_or(|wanted| wanted == item.state)
        && (list.key.is_none() || (list.key == item.key && item.state == ItemState::Pending))
}

pub(super) async fn count(database: &Database) -> Result<Vec<QueueSize>> {
    let size = |row| {
        let [pending, dead, done] = [1, 2, 3].map(|column| rows::count(row, column));
        Ok(QueueSize { queue: row.try_get(0)?, pending: pending?, dead: dead?, done: done? })
    };
    database.query(COUNT, &[]).await?.iter().map(size).collect()
}

pub(super) async fn commit(writer: &Writer, commit: Commit) -> Result<Committed> {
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

pub(super) async fn settle(writer: &Writer, settle: Settle) -> Result<u64> {
    settle.check()?;
    let Settle { queue, settlements } = settle;
    let fate = |settlement: &Settlement| match &settlement.fate {
        Disposition::Done => ("done", 0, None),
        Disposition::Dead => ("dead", 0, None),
        Disposition::Wait { ms, key } => ("wait", *ms, key.clone()),
        Disposition::Hold { ms } => ("hold", *ms, None),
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

pub(super) async fn move_items(writer: &Writer, request: Move) -> Result<u64> {
    let Move { queue, from, to, id, note } = request;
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

pub(super) async fn sweep(writer: &Writer, Sweep { age_ms }: Sweep) -> Result<Swept> {
    let params: Vec<Param> = vec![Box::new(micros(age_ms)), Box::new(MAX_ROWS)];
    let row = writer.execute("SELECT * FROM sweep($1, $2)", params).await?;
    Ok(Swept { deleted: rows::count(&row, 0)?, next_ms: rows::wait_ms(&row, 1)? })
}

fn column<R, T: ToSql + Send + Sync + 'static>(rows: &[R], of: impl Fn(&R) -> T) -> Param {
    Box::new(Vec::from_iter(rows.iter().map(of)))
}
