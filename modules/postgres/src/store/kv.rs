//! The kv operations. Each write is one statement on one row.

use lf_kit::protocol::slots::{KvAnswer, KvCall, KvEntry, KvOp, same_json};
use serde_json::value::RawValue;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::rows::text;
use crate::database::{Database, Params};
use crate::failure::Failure;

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

pub(super) async fn apply(database: &Database, call: KvCall) -> Result<KvAnswer, Failure> {
    call.op.check().map_err(|why| why.refusing(call.method()))?;
    let keys = Keys { database, install: &call.install };
    Ok(match &call.op {
        KvOp::Get { key } => KvAnswer::Got(keys.get(key).await?),
        KvOp::Set { key, value } => {
            keys.change(SET, key, &[value.get()]).await.map(|_| KvAnswer::Set)?
        }
        KvOp::Delete { key } => KvAnswer::Deleted(keys.change(DELETE, key, &[]).await?),
        KvOp::List { prefix, after, limit } => {
            keys.list(prefix, after.as_deref(), KvOp::page_size(*limit)).await?
        }
        KvOp::CompareAndSet { key, expected, value } => {
            let wrote = match expected {
                Some(expected) => keys.replace(key, expected, value).await?,
                None => keys.change(CREATE, key, &[value.get()]).await?,
            };
            KvAnswer::Compared { wrote }
        }
    })
}

/// One install's keys.
struct Keys<'a> {
    database: &'a Database,
    install: &'a str,
}

impl Keys<'_> {
    async fn get(&self, key: &str) -> Result<Option<Box<RawValue>>, Failure> {
        let row = self.database.query(GET, &[&self.install, &key.as_bytes()]).await?.pop();
        row.map_or(Ok(None), |row| value(&row))
    }

    /// Runs a write, and returns whether it gave a row.
    async fn change(&self, sql: &str, key: &str, values: &[&str]) -> Result<bool, Failure> {
        let key = key.as_bytes();
        let mut params = vec![&self.install as _, &key as _];
        params.extend(values.iter().map(|value| value as &(dyn ToSql + Sync)));
        Ok(!self.database.query(sql, &params).await?.is_empty())
    }

    /// The database compares text, and most callers expect exactly the text that they read. If the
    /// stored value is the same JSON spelled differently, the stored spelling is tried next.
    async fn replace(
        &self,
        key: &str,
        expected: &RawValue,
        value: &RawValue,
    ) -> Result<bool, Failure> {
        let mut spelling = expected.to_owned();
        while !self.change(REPLACE, key, &[value.get(), spelling.get()]).await? {
            match self.get(key).await? {
                Some(held) if same_json(&held, expected) => spelling = held,
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<KvAnswer, Failure> {
        let (from, until) = KvOp::range(prefix, after);
        let (limit, max_bytes) = (limit as i64, KvOp::PAGE_BYTES as i64);
        let params: &Params<'_> = &[&self.install, &from, &until, &limit, &max_bytes];
        let rows = self.database.query(LIST, params).await?;
        let mut entries = Vec::new();
        for row in &rows {
            let Some(value) = value(row)? else { break };
            entries.push(KvEntry { key: text(row.try_get(1)?)?, value });
        }
        let next =
            entries.last().filter(|_| entries.len() < rows.len()).map(|entry| entry.key.clone());
        Ok(KvAnswer::Listed { entries, next })
    }
}

fn value(row: &Row) -> Result<Option<Box<RawValue>>, Failure> {
    let text: Option<String> = row.try_get(0)?;
    text.map(RawValue::from_string).transpose().map_err(Failure::corrupt)
}
