//! The kv operations as SQL. Each runs inside its group's transaction.

use lf_kit::protocol::slots::{
    KvAnswer, KvCall, KvEntry, KvOp, listed_value, same_json, stored_value,
};
use rusqlite::{Connection, OptionalExtension, Rows};
use serde_json::value::RawValue;

use crate::database::execute;
use crate::failure::{Failure, Result};
use crate::text::Text;

type Json = Box<RawValue>;

const GET: &str = "SELECT value FROM kv WHERE install = ?1 AND key = ?2";
const LIST: &str = "SELECT CAST(key AS TEXT), value FROM kv
    WHERE install = ?1 AND key >= ?2 AND key < ?3 ORDER BY key";

pub(crate) fn apply(connection: &Connection, KvCall { install, op }: &KvCall) -> Result<KvAnswer> {
    match op {
        KvOp::Get { key } => get(connection, install, key).map(KvAnswer::Got),
        KvOp::Set { key, value } => set(connection, install, key, value).map(|()| KvAnswer::Set),
        KvOp::Delete { key } => {
            let sql = "DELETE FROM kv WHERE install = ?1 AND key = ?2";
            Ok(KvAnswer::Deleted(execute(connection, sql, (install, key.as_bytes()))? > 0))
        }
        KvOp::List { prefix, after, limit } => {
            let (from, until) = KvOp::range(prefix, after.as_deref());
            let mut statement = connection.prepare_cached(LIST)?;
            list(statement.query((install, from, until))?, KvOp::page_size(*limit))
        }
        KvOp::CompareAndSet { key, expected, value } => {
            let wrote = match (get(connection, install, key)?, expected) {
                (Some(held), Some(expected)) => same_json(&held, expected),
                (held, expected) => held.is_none() && expected.is_none(),
            };
            if wrote {
                set(connection, install, key, value)?;
            }
            Ok(KvAnswer::Compared { wrote })
        }
    }
}

pub(crate) fn get(connection: &Connection, install: &str, key: &str) -> Result<Option<Json>> {
    let mut get = connection.prepare_cached(GET)?;
    let text = get.query_row((install, key.as_bytes()), |row| row.get(0)).optional()?;
    Ok(text.map(|Text(text)| stored_value(install, key, text)).transpose()?)
}

pub(crate) fn set(connection: &Connection, install: &str, key: &str, value: &Json) -> Result<()> {
    let sql = "INSERT INTO kv VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3";
    execute(connection, sql, (install, key.as_bytes(), value.get())).map(drop)
}

fn list(mut rows: Rows<'_>, limit: usize) -> Result<KvAnswer> {
    let (mut entries, mut bytes) = (Vec::<KvEntry>::new(), 0);
    while let Some(row) = rows.next()? {
        if entries.len() == limit || bytes >= KvOp::PAGE_BYTES {
            let next = entries.last().map(|entry| entry.key.clone());
            return Ok(KvAnswer::Listed { entries, next });
        }
        let (Text(key), Text(value)) = row.try_into()?;
        let entry = KvEntry { key, value: listed_value(value) };
        bytes += entry.key.len() + entry.value.get().len();
        entries.push(entry);
    }
    Ok(KvAnswer::Listed { entries, next: None })
}

pub(crate) fn json(text: String) -> Result<Json> {
    RawValue::from_string(text).map_err(|_| Failure::Corrupt("a value is not JSON".into()))
}
