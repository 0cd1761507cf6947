//! The kv operations. Each write is one statement on one row.

use lf_kit::protocol::slots::{
    KvAnswer, KvCall, KvEntry, KvOp, listed_value, same_json, stored_text, stored_value,
};
use tokio_postgres::Row;

use crate::database::Database;
use crate::failure::Result;

const GET: &str = "SELECT value FROM kv WHERE install = $1 AND key = $2";
const SET: &str =
    "INSERT INTO kv VALUES ($1, $2, $3) ON CONFLICT (install, key) DO UPDATE SET value = $3";
const CREATE: &str = "INSERT INTO kv VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING true";
const REPLACE: &str =
    "UPDATE kv SET value = $3 WHERE install = $1 AND key = $2 AND value = $4 RETURNING true";
const DELETE: &str = "DELETE FROM kv WHERE install = $1 AND key = $2 RETURNING true";
/// Rows past the end of the page have no value, and only show that there is a next page.
const LIST: &str = "SELECT CASE WHEN row_number() OVER so_far <= $4 AND sum(size) OVER so_far - size < $5::bigint THEN value END, key
    FROM (SELECT key, value, length(key) + octet_length(value) AS size FROM kv
        WHERE install = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT $4::bigint + 1) it
    WINDOW so_far AS (ORDER BY key) ORDER BY key";

pub(super) async fn apply(database: &Database, call: KvCall) -> Result<KvAnswer> {
    call.op.check().map_err(|why| why.refusing(call.method()))?;
    let install = &call.install;
    Ok(match &call.op {
        KvOp::Get { key } => {
            let text = get(database, install, key).await?;
            KvAnswer::Got(text.map(|text| stored_value(install, key, text)).transpose()?)
        }
        KvOp::Set { key, value } => {
            database.query(SET, &[install, &key.as_bytes(), &value.get()]).await?;
            KvAnswer::Set
        }
        KvOp::Delete { key } => {
            KvAnswer::Deleted(database.has_row(DELETE, &[install, &key.as_bytes()]).await?)
        }
        KvOp::List { prefix, after, limit } => {
            let (from, until) = KvOp::range(prefix, after.as_deref());
            let (limit, max_bytes) = (KvOp::page_size(*limit) as i64, KvOp::PAGE_BYTES as i64);
            page(&database.query(LIST, &[install, &from, &until, &limit, &max_bytes]).await?)?
        }
        KvOp::CompareAndSet { key, expected: None, value } => {
            let wrote = database.has_row(CREATE, &[install, &key.as_bytes(), &value.get()]).await?;
            KvAnswer::Compared { wrote }
        }
        // The database compares text, and most callers expect exactly the text that they read. If
        // the stored value is the same JSON spelled differently, the stored spelling is tried next.
        KvOp::CompareAndSet { key, expected: Some(expected), value } => {
            let (bytes, value, mut spelling) =
                (key.as_bytes(), value.get(), expected.get().to_owned());
            while !database.has_row(REPLACE, &[install, &bytes, &value, &spelling]).await? {
                match get(database, install, key).await? {
                    Some(held)
                        if same_json(&stored_value(install, key, held.clone())?, expected) =>
                    {
                        spelling = held
                    }
                    _ => return Ok(KvAnswer::Compared { wrote: false }),
                }
            }
            KvAnswer::Compared { wrote: true }
        }
    })
}

async fn get(database: &Database, install: &str, key: &str) -> Result<Option<String>> {
    let rows = database.query(GET, &[&install, &key.as_bytes()]).await?;
    Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
}

fn page(rows: &[Row]) -> Result<KvAnswer> {
    let mut entries = Vec::new();
    for row in rows {
        let Some(value) = row.try_get::<_, Option<String>>(0)? else { break };
        entries.push(KvEntry { key: stored_text(row.try_get(1)?), value: listed_value(value) });
    }
    let last = entries.last().filter(|_| entries.len() < rows.len());
    Ok(KvAnswer::Listed { next: last.map(|entry| entry.key.clone()), entries })
}
