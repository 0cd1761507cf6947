//! Runs the queue's statements, and reads their rows.

use jiff::Timestamp;
use lf_kit::protocol::slots::queue::{Item, ItemState, PAGE_BYTES};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, Params, Result, Row, ToSql};

use super::sql;
use crate::text::Text;

/// An item's state as a column.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct State(pub ItemState);

impl State {
    fn name(self) -> &'static str {
        match self.0 {
            ItemState::Pending => "pending",
            ItemState::Done => "done",
            ItemState::Dead => "dead",
        }
    }
}

impl ToSql for State {
    fn to_sql(&self, assign: Assign<'_>) -> Result<()> {
        self.name().to_sql(assign)
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let name = value.as_str()?;
        let states = [ItemState::Pending, ItemState::Done, ItemState::Dead].map(Self);
        states.into_iter().find(|state| state.name() == name).ok_or(FromSqlError::InvalidType)
    }
}

/// Every row, as a tuple.
pub(super) fn tuples<T>(connection: &Connection, sql: &str, params: impl Params) -> Result<Vec<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    connection.prepare_cached(sql)?.query_map(params, |row| T::try_from(row))?.collect()
}

/// The first column of every row.
pub(super) fn integers(connection: &Connection, sql: &str, args: impl Params) -> Result<Vec<i64>> {
    connection.prepare_cached(sql)?.query_map(args, |row| row.get(0))?.collect()
}

/// The `seq` of the item that has this id, if its queue and state are `wanted`.
pub(super) fn find(
    connection: &Connection,
    id: &str,
    wanted: impl Fn(&str, State) -> bool,
) -> Result<Vec<i64>> {
    let found = tuples::<(i64, String, State)>(connection, sql::FIND, [id])?.pop();
    Ok(Vec::from_iter(found.and_then(|(seq, queue, state)| wanted(&queue, state).then_some(seq))))
}

/// Reads items in the order given, until their bodies fill a page.
pub(super) fn page(connection: &Connection, seqs: &[i64]) -> Result<Vec<Item>> {
    let mut read = connection.prepare_cached(sql::READ)?;
    let (mut items, mut bytes) = (Vec::new(), 0);
    for &seq in seqs {
        let item = read.query_row([seq], |row| item(seq, row))?;
        bytes += item.body.len();
        items.push(item);
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    Ok(items)
}

/// Reads an item from a row that starts with the columns of [`sql::READ`].
pub(crate) fn item(seq: i64, row: &Row<'_>) -> Result<Item> {
    let (id, queue, State(state), Text(body), attempts, pushed, key, note) = row.try_into()?;
    let note = Option::map(note, |Text(note)| note);
    // Rounded to milliseconds, as it would be when sent over the wire.
    let pushed_at = Timestamp::from_millisecond(i64::div_euclid(pushed, 1000)).unwrap_or_default();
    Ok(Item { id, seq: seq.cast_unsigned(), queue, state, body, attempts, pushed_at, key, note })
}
