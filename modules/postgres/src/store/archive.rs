//! Export, import and edits of the whole schema, each in one transaction on a dedicated connection.

use std::pin::pin;

use futures_util::TryStreamExt;
use lf_kit::protocol::slots::queue::Item;
use lf_kit::protocol::slots::{Edit, Part, Sink, Source, stored_text};
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Row};

use super::rows;
use crate::database::{DISABLE_TIMEOUTS, Database, Params};
use crate::failure::Failure;
use crate::schema::EXCLUDE_HOSTS;

const KV: [Type; 3] = [Type::TEXT, Type::BYTEA, Type::TEXT];
#[rustfmt::skip]
const ITEMS: [Type; 12] = [
    Type::TEXT, Type::INT8, Type::TEXT, Type::TEXT, Type::BYTEA, Type::INT8,
    Type::INT8, Type::TEXT, Type::BYTEA, Type::INT8, Type::INT8, Type::BOOL,
];
const FINISH: &str = "INSERT INTO lane_sizes SELECT queue, state, count(*) FROM items GROUP BY queue, state;
    SELECT setval(pg_get_serial_sequence('items', 'seq'), max(seq)) FROM items; ANALYZE kv, items; COMMIT";

type Reader = fn(&Row) -> Result<Part, Failure>;

const TABLES: [(&str, Reader); 3] = [
    ("SELECT tenant FROM store", |row| Ok(Part::Tenant(row.try_get(0)?))),
    ("SELECT * FROM kv ORDER BY install, key", |row| {
        let key = stored_text(row.try_get(1)?);
        Ok(Part::Entry { install: row.try_get(0)?, key, value: row.try_get(2)? })
    }),
    ("SELECT * FROM items ORDER BY seq", |row| {
        let mark = row.try_get::<_, Option<i64>>(10)?.and_then(|mark| mark.try_into().ok());
        let (item, at) = (rows::item(row)?, rows::instant(row.try_get(9)?));
        Ok(Part::Item { item, at, mark, woken: row.try_get(11)? })
    }),
];

pub(super) async fn export(database: &Database, sink: &mut Sink<'_>) -> Result<(), Failure> {
    let client = begin(database, "ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    for (sql, read) in TABLES {
        let mut rows = pin!(client.query_raw(sql, [""; 0]).await?);
        while let Some(row) = rows.try_next().await? {
            sink(read(&row)?)?;
        }
    }
    Ok(())
}

pub(super) async fn import(database: &Database, source: &mut Source<'_>) -> Result<(), Failure> {
    let client = begin_alone(database).await?;
    client.batch_execute("TRUNCATE kv, items, lane_sizes").await?;
    // Consecutive parts of one kind share a COPY.
    let mut next = source.next().transpose()?;
    while let Some(first) = &next {
        let (table, types) = match first {
            Part::Entry { .. } => ("kv", &KV[..]),
            Part::Item { .. } => ("items", &ITEMS[..]),
            Part::Tenant(tenant) => {
                client.execute("UPDATE store SET tenant = $1", &[tenant]).await?;
                next = source.next().transpose()?;
                continue;
            }
        };
        let kind = std::mem::discriminant(first);
        let copying = client.copy_in(&format!("COPY {table} FROM STDIN BINARY")).await?;
        let mut writer = pin!(BinaryCopyInWriter::new(copying, types));
        while let Some(part) = next.take_if(|part| std::mem::discriminant(&*part) == kind) {
            match part {
                Part::Entry { install, key, value } => {
                    writer.as_mut().write(&[&install, &key.as_bytes(), &value]).await?
                }
                Part::Item { item, at, mark, woken } => {
                    let Item { id, seq, queue, state, body, attempts, pushed_at, key, note } = item;
                    let (seq, attempts) = (seq.cast_signed(), i64::from(attempts));
                    let (state, mark) = (rows::state_name(state), mark.map(i64::from));
                    let (body, note) = (body.as_bytes(), note.map(String::into_bytes));
                    let [pushed_at, at] = [pushed_at, at].map(|time| time.as_microsecond());
                    let row: &Params<'_> = &[
                        &id, &seq, &queue, &state, &body, &attempts, &pushed_at, &key, &note, &at,
                        &mark, &woken,
                    ];
                    writer.as_mut().write(row).await?;
                }
                Part::Tenant(_) => {}
            }
            next = source.next().transpose()?;
        }
        writer.finish().await?;
    }
    Ok(client.batch_execute(FINISH).await?)
}

pub(super) async fn rewrite(database: &Database, edit: &mut Edit<'_>) -> Result<(), Failure> {
    let client = begin_alone(database).await?;
    // A host that is starting waits for this lock, and so reads nothing that is about to change.
    client.batch_execute("LOCK TABLE kv, items").await?;
    let set_value = "UPDATE kv SET value = $3 WHERE install = $1 AND key = $2";
    let set_value = client.prepare(set_value).await?;
    let set_body = client.prepare("UPDATE items SET body = $2 WHERE id = $1").await?;
    for (sql, read) in TABLES {
        client.batch_execute(&format!("DECLARE parts CURSOR FOR {sql}")).await?;
        while let rows @ [_, ..] = &client.query("FETCH 100 FROM parts", &[]).await?[..] {
            for part in rows.iter().map(read) {
                let part = part?;
                match (edit(&part)?, part) {
                    (Some(value), Part::Entry { install, key, .. }) => {
                        client.execute(&set_value, &[&install, &key.as_bytes(), &value]).await?;
                    }
                    (Some(body), Part::Item { item, .. }) => {
                        client.execute(&set_body, &[&item.id, &body.as_bytes()]).await?;
                    }
                    _ => {}
                }
            }
        }
        client.batch_execute("CLOSE parts").await?;
    }
    Ok(client.batch_execute("COMMIT").await?)
}

/// Begins a transaction, unless a host is running.
async fn begin_alone(database: &Database) -> Result<Client, Failure> {
    let client = begin(database, "").await?;
    if !client.query_one(EXCLUDE_HOSTS, &[]).await?.try_get::<_, bool>(0)? {
        return Err(Failure::InUse);
    }
    Ok(client)
}

/// Dropping the client undoes whatever has not been committed.
async fn begin(database: &Database, mode: &str) -> Result<Client, Failure> {
    let client = database.connect(None).await?.client;
    client.batch_execute(&format!("{DISABLE_TIMEOUTS}; RESET enable_seqscan")).await?;
    client.batch_execute(&format!("BEGIN {mode}")).await?;
    Ok(client)
}
