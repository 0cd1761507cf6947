//! The queue operations that do not need the write lock: claims, lists and counts.

use lf_kit::protocol::slots::queue::{
    Claim, Claimed, Item, ItemState, ListItems, MAX_ITEMS, MAX_SWEPT, PAGE_BYTES, QueueSize,
};

use super::rows;
use crate::database::{Database, Params, micros};
use crate::failure::Failure;

const MAX_PAGE_BYTES: i64 = PAGE_BYTES as i64;
/// A due item that a claim skipped is locked by another transaction, so wait at least this long.
const MIN_WAIT_MS: u64 = 5;

const CLAIM: &str = "SELECT * FROM claim($1, $2, $3, $4, $5, $6)";
const NEXT_DUE: &str = "SELECT (SELECT at FROM items WHERE queue = $1 AND state = 'pending' ORDER BY at LIMIT 1) - clock()";
const FIND: &str = "SELECT * FROM items WHERE id = $1";
const COUNT: &str = "SELECT queue, coalesce(max(size) FILTER (WHERE state = 'pending'), 0),
        coalesce(max(size) FILTER (WHERE state = 'dead'), 0), coalesce(max(size) FILTER (WHERE state = 'done'), 0)
    FROM sizes GROUP BY queue ORDER BY queue";

pub(super) async fn claim(
    database: &Database,
    Claim { queue, max, lease_ms, mark }: Claim,
) -> Result<Claimed, Failure> {
    let [max, mark] = [max.min(MAX_ITEMS), mark].map(i64::from);
    let (lease, max_swept) = (micros(lease_ms), MAX_SWEPT.cast_signed());
    let params: &Params<'_> = &[&queue, &max, &lease, &mark, &MAX_PAGE_BYTES, &max_swept];
    let claimed = database.query(CLAIM, params).await?;
    let next_due_ms = match claimed.is_empty() {
        true => rows::wait_ms(&database.row(NEXT_DUE, &[&queue]).await?, 0)?,
        false => None,
    };
    let items = claimed.iter().map(rows::item).collect::<Result<_, _>>()?;
    Ok(Claimed { items, next_due_ms: next_due_ms.map(|ms| ms.max(MIN_WAIT_MS)) })
}

pub(super) async fn list(database: &Database, list: ListItems) -> Result<Vec<Item>, Failure> {
    let found = match &list.id {
        Some(id) => database.query(FIND, &[id]).await?,
        None => {
            let after = i64::try_from(list.after).unwrap_or(i64::MAX);
            let max = i64::from(list.max.min(MAX_ITEMS));
            let state = list.state.map(rows::state_name);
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

pub(super) async fn count(database: &Database) -> Result<Vec<QueueSize>, Failure> {
    let size = |row| {
        let [pending, dead, done] = [1, 2, 3].map(|column| rows::count(row, column));
        Ok(QueueSize { queue: row.try_get(0)?, pending: pending?, dead: dead?, done: done? })
    };
    database.query(COUNT, &[]).await?.iter().map(size).collect()
}
