//! Converts columns to the protocol's types.

use jiff::Timestamp;
use lf_kit::protocol::slots::queue::{Item, ItemState};
use lf_kit::protocol::slots::stored_text;
use tokio_postgres::Row;

use crate::failure::Failure;

pub(super) fn state_name(state: ItemState) -> &'static str {
    match state {
        ItemState::Pending => "pending",
        ItemState::Done => "done",
        ItemState::Dead => "dead",
    }
}

/// Reads an item from a row that starts with the columns of `items`.
pub(super) fn item(row: &Row) -> Result<Item, Failure> {
    let name: &str = row.try_get(3)?;
    let states = [ItemState::Pending, ItemState::Done, ItemState::Dead];
    let state = states.into_iter().find(|state| state_name(*state) == name);
    Ok(Item {
        id: row.try_get(0)?,
        seq: count(row, 1)?,
        queue: row.try_get(2)?,
        state: state.ok_or_else(|| Failure::Corrupt(format!("an item is {name:?}")))?,
        body: stored_text(row.try_get(4)?),
        attempts: count(row, 5)?.try_into().unwrap_or(u32::MAX),
        // Rounded to milliseconds, as it would be when sent over the wire.
        pushed_at: instant(row.try_get::<_, i64>(6)? / 1000 * 1000),
        key: row.try_get(7)?,
        note: row.try_get::<_, Option<_>>(8)?.map(stored_text),
    })
}

pub(super) fn count(row: &Row, column: usize) -> Result<u64, Failure> {
    row.try_get::<_, i64>(column)?.try_into().map_err(Failure::corrupt)
}

/// Reads a wait in microseconds, which may be negative, and rounds it up to milliseconds.
pub(super) fn wait_ms(row: &Row, column: usize) -> Result<Option<u64>, Failure> {
    let micros: Option<i64> = row.try_get(column)?;
    Ok(micros.map(|wait| wait.max(0).cast_unsigned().div_ceil(1000)))
}

/// A time that is out of range is damaged, and reads as the start of 1970.
pub(super) fn instant(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}
