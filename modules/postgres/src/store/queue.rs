//! Claims, lists and counts a queue's items.

use lf_kit::protocol::slots::queue::{
    Claim, Claimed, Item, ItemState, ListItems, MAX_ITEMS, MAX_SWEPT, PAGE_BYTES, QueueSize,
};

use super::rows::{self, state_name};
use crate::batcher::{Batched, Batcher};
use crate::database::{Database, Params, micros};
use crate::failure::Result;

pub(super) const MAX_ROWS: i64 = MAX_SWEPT.cast_signed();
const MAX_PAGE_BYTES: i64 = PAGE_BYTES as i64;
/// A due item that a claim skipped is locked by another transaction, so wait at least this long.
const MIN_WAIT_MS: u64 = 5;

const CLAIM: &str = "SELECT * FROM claim($1, $2, $3, $4, $5, $6)";
const NEXT_DUE: &str = "SELECT (SELECT at FROM items WHERE queue = $1 AND state = 'pending' ORDER BY at LIMIT 1) - clock()";
const FIND: &str = "SELECT * FROM items WHERE id = $1";
const COUNT: &str = "SELECT queue, coalesce(sum(size) FILTER (WHERE state = 'pending'), 0)::bigint,
        coalesce(sum(size) FILTER (WHERE state = 'dead'), 0)::bigint, coalesce(sum(size) FILTER (WHERE state = 'done'), 0)::bigint
    FROM lane_sizes GROUP BY queue HAVING sum(size) > 0 ORDER BY queue";

/// Asks for a `seq` up to which every item has been committed or never will be. Writers commit out
/// of order, so a list that went further could lead its reader past an item that is still to appear.
pub(super) struct Horizon;

impl Batched for Horizon {
    type Answer = i64;

    async fn run(database: &Database, batch: &[Self]) -> Result<Vec<i64>> {
        Ok(vec![database.row("SELECT horizon()", &[]).await?.try_get(0)?; batch.len()])
    }
}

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

pub(super) async fn list(
    database: &Database,
    horizons: &Batcher<Horizon>,
    list: ListItems,
) -> Result<Vec<Item>> {
    let found = match &list.id {
        Some(id) => database.query(FIND, &[id]).await?,
        None => {
            let after = i64::try_from(list.after).unwrap_or(i64::MAX);
            let max = i64::from(list.max.min(MAX_ITEMS));
            let state = list.state.map(state_name);
            let horizon = horizons.ask(Horizon).await?;
            let params: &Params<'_> = &[
                &list.queue,
                &list.prefix,
                &state,
                &list.key,
                &after,
                &max,
                &MAX_PAGE_BYTES,
                &horizon,
            ];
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
        Some(_) => "state = 'pending' AND part.state = 'pending' AND key = $4",
        None => "state = part.state AND $4::text IS NULL",
    };
    format!(
        "SELECT * FROM (SELECT *, sum(length(body)) OVER (ORDER BY {order}) - length(body) AS before FROM (
            SELECT run.* FROM (
                SELECT DISTINCT queue, state FROM lane_sizes
                WHERE coalesce(queue = $1, true) AND coalesce(starts_with(queue, $2), true) AND coalesce(state = $3, true)
            ) part, LATERAL (
                SELECT * FROM items WHERE queue = part.queue AND {run} AND seq > $5 AND seq <= $8 ORDER BY {order} LIMIT $6
            ) run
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
