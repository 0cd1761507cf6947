//! Export and import of the whole file, each in one transaction on a dedicated connection.

use std::path::Path;

use jiff::Timestamp;
use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::queue::Item;
use lf_kit::protocol::slots::{Part, Sink, Source};
use rusqlite::Connection;

use crate::database::Database;
use crate::failure::Failure;
use crate::queue::{self, State};

const ITEMS: &str =
    "SELECT id, queue, state, body, attempts, pushed_at, key, note, seq, at, mark, woken
    FROM items JOIN bodies USING (seq) ORDER BY seq";

pub(crate) fn export(file: &Path, sink: &mut Sink<'_>) -> Result<(), CallError> {
    Database::open(file)?.run(false, |connection| {
        sink(Part::Tenant(crate::schema::tenant(connection)?))?;
        let mut entries = connection
            .prepare("SELECT install, CAST(key AS TEXT), value FROM kv ORDER BY install, key")?;
        for entry in entries.query_map([], |row| row.try_into())? {
            let (install, key, value) = entry?;
            sink(Part::Entry { install, key, value })?;
        }
        let mut items = connection.prepare(ITEMS)?;
        let mut rows = items.query([])?;
        while let Some(row) = rows.next()? {
            let at = Timestamp::from_microsecond(row.get(9)?)
                .map_err(|error| Failure::Corrupt(error.to_string()))?;
            sink(Part::Item {
                item: queue::item(row.get(8)?, row)?,
                at,
                mark: row.get(10)?,
                woken: row.get(11)?,
            })?;
        }
        Ok(())
    })
}

pub(crate) fn import(file: &Path, source: &mut Source<'_>) -> Result<(), CallError> {
    Database::open(file)?.run(true, |connection| {
        connection.execute_batch(
            "DELETE FROM kv; DELETE FROM items; DELETE FROM bodies; DELETE FROM sizes",
        )?;
        for part in source {
            insert(connection, part?)?;
        }
        let sizes =
            "INSERT INTO sizes SELECT queue, state, count(*) FROM items GROUP BY queue, state";
        Ok(connection.execute_batch(sizes)?)
    })
}

fn insert(connection: &Connection, part: Part) -> rusqlite::Result<usize> {
    let prepared = |sql| connection.prepare_cached(sql);
    match part {
        Part::Tenant(tenant) => prepared("UPDATE store SET tenant = ?1")?.execute([tenant]),
        Part::Entry { install, key, value } => prepared("INSERT INTO kv VALUES (?1, ?2, ?3)")?
            .execute((install, key.as_bytes(), value)),
        Part::Item { item, at, mark, woken } => {
            let Item { id, seq, queue, state, body, attempts, pushed_at, key, note } = item;
            let (seq, at, pushed_at) =
                (seq.cast_signed(), at.as_microsecond(), pushed_at.as_microsecond());
            prepared("INSERT INTO bodies VALUES (?1, ?2)")?.execute((seq, body))?;
            prepared("INSERT INTO items VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)")?
                .execute((
                    seq,
                    id,
                    queue,
                    State(state),
                    key,
                    at,
                    mark,
                    woken,
                    attempts,
                    pushed_at,
                    note,
                ))
        }
    }
}
