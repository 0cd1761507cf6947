//! The queue operations that write. Each runs inside its group's transaction, and updates the
//! table `sizes`, which counts each queue's items in each state.

pub(crate) mod reads;
pub(crate) mod rows;
mod sql;

use std::collections::HashMap;

use jiff::Timestamp;
use lf_kit::protocol::slots::queue::{
    Claim, Claimed, Commit, Committed, Disposition, ItemState, MAX_ITEMS, MAX_SWEPT, Move, Push,
    Settle, Settlement, Sweep, Swept,
};
use rusqlite::Connection;
use serde_json::value::RawValue;

use self::rows::{State, find, integers, page, tuples};
use crate::database::execute;
use crate::failure::Result;
use crate::{clock, kv};

const MAX_ROWS: i64 = MAX_SWEPT.cast_signed();
const WAITING: &str = "SELECT coalesce(sum(size), 0) FROM sizes WHERE state != 'done'";

/// Every condition is tested before the first write, so a refusal leaves nothing to undo.
pub(crate) fn commit(connection: &Connection, request: &Commit) -> Result<Committed> {
    for swap in &request.swaps {
        let held = kv::get(connection, &swap.install, &swap.key)?;
        if held.as_deref().map(RawValue::get) != swap.expected.as_deref() {
            return Ok(Committed::Conflict);
        }
    }
    if let Some(limit) = request.limit
        && !request.pushes.is_empty()
        && integers(connection, WAITING, [])?.iter().any(|size| size.cast_unsigned() >= limit)
    {
        return Ok(Committed::Full);
    }

    let added = push(connection, &request.pushes)?;
    for wake in &request.wakes {
        execute(connection, sql::WAKE, (&wake.queue, &wake.key))?;
    }
    for swap in &request.swaps {
        kv::set(connection, &swap.install, &swap.key, &kv::json(swap.value.clone())?)?;
    }
    Ok(Committed::Done { added })
}

fn push(connection: &Connection, pushes: &[Push]) -> Result<Vec<bool>> {
    let mut item = connection.prepare_cached(sql::PUSH)?;
    let mut contents = connection.prepare_cached(sql::PUSH_BODY)?;
    let (now, mut added, mut grown) = (clock::now(), Vec::new(), HashMap::new());
    // People read this time, and no deadline depends on it.
    let pushed_at = Timestamp::now().as_microsecond();
    for Push { id, queue, body, key, state } in pushes {
        let is_new = item.execute((id, queue, State(*state), key, now, pushed_at))? > 0;
        if is_new {
            contents.execute((connection.last_insert_rowid(), body))?;
            *grown.entry((queue, *state)).or_default() += 1;
        }
        added.push(is_new);
    }
    for ((queue, state), count) in grown {
        resize(connection, queue, state, count)?;
    }
    Ok(added)
}

pub(crate) fn claim(connection: &Connection, request: &Claim) -> Result<Claimed> {
    let (queue, now) = (&request.queue, clock::now());
    // An item whose wait has ended is marked as due once, so due items are one range of the index.
    for seq in integers(connection, sql::WAIT_ENDED, (queue, now, MAX_ROWS))? {
        execute(connection, sql::PROMOTE, [seq])?;
    }
    let due = integers(connection, sql::DUE, (queue, request.max.min(MAX_ITEMS)))?;
    if due.is_empty() {
        let next = integers(connection, sql::NEXT_DUE, [queue])?.pop();
        let next_due_ms = next.map(|at| clock::ms_until(at, now));
        return Ok(Claimed { items: Vec::new(), next_due_ms });
    }

    let (mut items, until) = (page(connection, &due)?, now + clock::micros(request.lease_ms));
    for (item, seq) in items.iter_mut().zip(due) {
        item.attempts = item.attempts.saturating_add(1);
        execute(connection, sql::CLAIM, (seq, until, request.mark, item.attempts))?;
    }
    Ok(Claimed { items, next_due_ms: None })
}

pub(crate) fn settle(connection: &Connection, request: &Settle) -> Result<u64> {
    let (queue, now) = (&request.queue, clock::now());
    let (mut settled, mut done, mut dead) = (0, 0, 0);
    for Settlement { id, mark, fate, note } in &request.settlements {
        let claimed = integers(connection, sql::CLAIMED, (id, queue, mark))?.pop();
        let Some(seq) = claimed else { continue };
        let end = |state, count: &mut i64| {
            *count += 1;
            execute(connection, sql::MOVE, (seq, now, note, State(state)))
        };
        let after = |ms: &u64| now + clock::micros(*ms);
        match fate {
            Disposition::Done => end(ItemState::Done, &mut done),
            Disposition::Dead => end(ItemState::Dead, &mut dead),
            Disposition::Wait { ms, key } => {
                execute(connection, sql::WAIT, (seq, after(ms), note, key))
            }
            Disposition::Hold { ms } => execute(connection, sql::HOLD, (seq, after(ms), note)),
        }?;
        settled += 1;
    }
    resize(connection, queue, ItemState::Pending, -(done + dead))?;
    resize(connection, queue, ItemState::Done, done)?;
    resize(connection, queue, ItemState::Dead, dead)?;
    Ok(settled)
}

pub(crate) fn move_items(connection: &Connection, request: &Move) -> Result<u64> {
    let (queue, from, now) = (&request.queue, State(request.from), clock::now());
    let seqs = match &request.id {
        Some(id) => find(connection, id, |found, state| found == queue && state == from)?,
        None => integers(connection, sql::OLDEST, (queue, from, 0, i64::MAX, MAX_ROWS))?,
    };
    for seq in &seqs {
        execute(connection, sql::MOVE, (seq, now, &request.note, State(request.to)))?;
    }
    resize(connection, queue, request.from, -(seqs.len() as i64))?;
    resize(connection, queue, request.to, seqs.len() as i64)?;
    Ok(seqs.len() as u64)
}

pub(crate) fn sweep(connection: &Connection, request: &Sweep) -> Result<Swept> {
    let until = clock::now() - clock::micros(request.age_ms);
    let expired: Vec<(i64, String)> = tuples(connection, sql::EXPIRED, (until, MAX_ROWS))?;
    let mut shrunk = HashMap::new();
    for (seq, queue) in &expired {
        execute(connection, sql::DELETE, [seq])?;
        execute(connection, sql::DELETE_BODY, [seq])?;
        *shrunk.entry(queue).or_default() -= 1;
    }
    for (queue, change) in shrunk {
        resize(connection, queue, ItemState::Done, change)?;
    }
    let next = integers(connection, sql::NEXT_EXPIRED, [])?.pop();
    let next_ms = next.map(|at| clock::ms_until(at, until));
    Ok(Swept { deleted: expired.len() as u64, next_ms })
}

/// `by` may be negative. A count that reaches zero loses its row.
fn resize(connection: &Connection, queue: &str, state: ItemState, by: i64) -> Result<()> {
    let grow = "INSERT INTO sizes VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET size = size + ?3";
    let empty = "DELETE FROM sizes WHERE queue = ?1 AND state = ?2 AND size = ?3";
    let shrink = "UPDATE sizes SET size = size - ?3 WHERE queue = ?1 AND state = ?2";
    let params = (queue, State(state), by.abs());
    if by > 0 {
        execute(connection, grow, params)?;
    } else if by < 0 && execute(connection, empty, params)? == 0 {
        execute(connection, shrink, params)?;
    }
    Ok(())
}
