//! Export, import and edits of the whole file, each in one transaction on a dedicated connection.

use std::path::Path;

use jiff::Timestamp;
use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::queue::Item;
use lf_kit::protocol::slots::{Edit, Part, Sink, Source};
use rusqlite::Connection;

use crate::database::{Access, Database, execute};
use crate::failure::Result;
use crate::queue::rows::{self, State};
use crate::text::Text;

const ENTRIES: &str = "SELECT install, CAST(key AS TEXT), value FROM kv ORDER BY install, key";
const ITEMS: &str = "SELECT id, queue, state, body, attempts, pushed_at, key, note,
    seq, at, mark, woken FROM items JOIN bodies USING (seq) ORDER BY seq";
const CLEAR: &str = "DELETE FROM kv; DELETE FROM items; DELETE FROM bodies; DELETE FROM sizes";
const COUNT: &str =
    "INSERT INTO sizes SELECT queue, state, count(*) FROM items GROUP BY queue, state";

pub(crate) fn export(file: &Path, sink: &mut Sink<'_>) -> Result<(), CallError> {
    Database::open(file)?
        .run(Access::Read, |connection| each_part(connection, |part| Ok(sink(part)?)))
}

/// A row may be changed during the scan that found it, since no column that orders it changes.
pub(crate) fn rewrite(file: &Path, edit: &mut Edit<'_>) -> Result<(), CallError> {
    Database::open(file)?.run(Access::Write, |connection| {
        each_part(connection, |part| match (edit(&part)?, part) {
            (Some(value), Part::Entry { install, key, .. }) => {
                let sql = "UPDATE kv SET value = ?3 WHERE install = ?1 AND key = ?2";
                execute(connection, sql, (install, key.as_bytes(), value)).map(drop)
            }
            (Some(body), Part::Item { item, .. }) => {
                let sql = "UPDATE bodies SET body = ?2 WHERE seq = ?1";
                execute(connection, sql, (item.seq.cast_signed(), body)).map(drop)
            }
            _ => Ok(()),
        })
    })
}

fn each_part(connection: &Connection, mut visit: impl FnMut(Part) -> Result<()>) -> Result<()> {
    visit(Part::Tenant(crate::schema::tenant(connection)?))?;
    for entry in connection.prepare(ENTRIES)?.query_map([], |row| row.try_into())? {
        let (install, Text(key), Text(value)) = entry?;
        visit(Part::Entry { install, key, value })?;
    }
    let mut items = connection.prepare(ITEMS)?;
    let mut rows = items.query([])?;
    while let Some(row) = rows.next()? {
        let at = Timestamp::from_microsecond(row.get(9)?).unwrap_or_default();
        let item = rows::item(row.get(8)?, row)?;
        visit(Part::Item { item, at, mark: row.get(10)?, woken: row.get(11)? })?;
    }
    Ok(())
}

pub(crate) fn import(file: &Path, source: &mut Source<'_>) -> Result<(), CallError> {
    Database::open(file)?.run(Access::Write, |connection| {
        connection.execute_batch(CLEAR)?;
        for part in source {
            insert(connection, part?)?;
        }
        Ok(connection.execute_batch(COUNT)?)
    })
}

fn insert(connection: &Connection, part: Part) -> Result<usize> {
    match part {
        Part::Tenant(tenant) => execute(connection, "UPDATE store SET tenant = ?1", [tenant]),
        Part::Entry { install, key, value } => {
            let sql = "INSERT INTO kv VALUES (?1, ?2, ?3)";
            execute(connection, sql, (install, key.as_bytes(), value))
        }
        Part::Item { item, at, mark, woken } => {
            let Item { id, seq, queue, state, body, attempts, pushed_at, key, note } = item;
            let (seq, state) = (seq.cast_signed(), State(state));
            let [at, pushed_at] = [at, pushed_at].map(Timestamp::as_microsecond);
            execute(connection, "INSERT INTO bodies VALUES (?1, ?2)", (seq, body))?;
            let sql = "INSERT INTO items VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";
            let row = (seq, id, queue, state, key, at, mark, woken, attempts, pushed_at, note);
            execute(connection, sql, row)
        }
    }
}
