//! How many items each queue has in each state. Every operation that adds, moves or deletes an item
//! updates these counts.

use lf_kit::protocol::slots::queue::{Count, ItemState, QueueSize};
use rusqlite::{Connection, Result};

use super::rows::{State, execute, tuples};
use crate::failure::Failure;
use crate::operation::Operation;

/// Every queue and state that has an item, with how many, in order of queue.
pub(super) fn all(connection: &Connection) -> Result<Vec<(String, State, i64)>> {
    tuples(connection, "SELECT queue, state, size FROM sizes ORDER BY queue", [])
}

/// How many items of all queues are pending or dead.
pub(super) fn waiting(connection: &Connection) -> Result<u64> {
    let sql = "SELECT coalesce(sum(size), 0) FROM sizes WHERE state != 'done'";
    connection.prepare_cached(sql)?.query_row([], |row| row.get(0).map(i64::cast_unsigned))
}

pub(super) fn add(
    connection: &Connection,
    queue: &str,
    state: ItemState,
    count: usize,
) -> Result<()> {
    if count > 0 {
        let sql =
            "INSERT INTO sizes VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET size = size + ?3";
        execute(connection, sql, (queue, State(state), count as i64))?;
    }
    Ok(())
}

pub(super) fn subtract(
    connection: &Connection,
    queue: &str,
    state: ItemState,
    count: usize,
) -> Result<()> {
    let params = (queue, State(state), count as i64);
    let emptied = "DELETE FROM sizes WHERE queue = ?1 AND state = ?2 AND size = ?3";
    if count > 0 && execute(connection, emptied, params)? == 0 {
        let sql = "UPDATE sizes SET size = size - ?3 WHERE queue = ?1 AND state = ?2";
        execute(connection, sql, params)?;
    }
    Ok(())
}

impl Operation for Count {
    type Output = Vec<QueueSize>;

    fn writes(&self) -> bool {
        false
    }

    fn apply(&self, connection: &Connection) -> Result<Vec<QueueSize>, Failure> {
        let size = |states: &[(String, State, i64)]| {
            let mut size = QueueSize::default();
            for (queue, State(state), count) in states {
                size.queue.clone_from(queue);
                *match state {
                    ItemState::Pending => &mut size.pending,
                    ItemState::Done => &mut size.done,
                    ItemState::Dead => &mut size.dead,
                } = count.cast_unsigned();
            }
            size
        };
        Ok(all(connection)?.chunk_by(|one, next| one.0 == next.0).map(size).collect())
    }
}
