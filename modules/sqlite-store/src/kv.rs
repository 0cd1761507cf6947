//! The kv operations as SQL. Each runs inside its group's transaction.

use lf_kit::protocol::CallError;
use lf_kit::protocol::slots::{KvAnswer, KvCall, KvEntry, KvOp, same_json};
use rusqlite::{Connection, OptionalExtension};
use serde_json::value::RawValue;

use crate::failure::Failure;
use crate::operation::Operation;

impl Operation for KvCall {
    type Output = KvAnswer;

    fn validate(&self) -> Result<(), CallError> {
        self.op.check().map_err(|why| why.refusing(self.method()))
    }

    fn writes(&self) -> bool {
        match self.op {
            KvOp::Get { .. } | KvOp::List { .. } => false,
            KvOp::Set { .. } | KvOp::Delete { .. } | KvOp::CompareAndSet { .. } => true,
        }
    }

    fn apply(&self, connection: &Connection) -> Result<KvAnswer, Failure> {
        let keys = Keys { connection, install: &self.install };
        match &self.op {
            KvOp::Get { key } => keys.get(key).map(KvAnswer::Got),
            KvOp::Set { key, value } => keys.set(key, value).map(|()| KvAnswer::Set),
            KvOp::Delete { key } => keys.delete(key).map(KvAnswer::Deleted),
            KvOp::List { prefix, after, limit } => {
                keys.list(prefix, after.as_deref(), KvOp::page_size(*limit))
            }
            KvOp::CompareAndSet { key, expected, value } => {
                let wrote = match (keys.get(key)?, expected) {
                    (Some(held), Some(expected)) => same_json(&held, expected),
                    (held, expected) => held.is_none() && expected.is_none(),
                };
                if wrote {
                    keys.set(key, value)?;
                }
                Ok(KvAnswer::Compared { wrote })
            }
        }
    }
}

/// One install's keys.
pub(crate) struct Keys<'a> {
    pub connection: &'a Connection,
    pub install: &'a str,
}

impl Keys<'_> {
    pub fn get(&self, key: &str) -> Result<Option<Box<RawValue>>, Failure> {
        let sql = "SELECT value FROM kv WHERE install = ?1 AND key = ?2";
        let mut statement = self.connection.prepare_cached(sql)?;
        let text = statement.query_row((self.install, key.as_bytes()), |row| row.get(0));
        text.optional()?.map(json).transpose()
    }

    pub fn set(&self, key: &str, value: &RawValue) -> Result<(), Failure> {
        let sql = "INSERT INTO kv VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET value = ?3";
        self.connection.prepare_cached(sql)?.execute((
            self.install,
            key.as_bytes(),
            value.get(),
        ))?;
        Ok(())
    }

    fn delete(&self, key: &str) -> Result<bool, Failure> {
        let sql = "DELETE FROM kv WHERE install = ?1 AND key = ?2";
        Ok(self.connection.prepare_cached(sql)?.execute((self.install, key.as_bytes()))? > 0)
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<KvAnswer, Failure> {
        let (from, until) = KvOp::range(prefix, after);
        let mut statement = self.connection.prepare_cached(
            "SELECT CAST(key AS TEXT), value FROM kv
             WHERE install = ?1 AND key >= ?2 AND key < ?3 ORDER BY key",
        )?;
        let mut rows = statement.query((self.install, from, until))?;

        let (mut entries, mut bytes) = (Vec::<KvEntry>::new(), 0);
        while let Some(row) = rows.next()? {
            if entries.len() == limit || bytes >= KvOp::PAGE_BYTES {
                let next = entries.last().map(|entry| entry.key.clone());
                return Ok(KvAnswer::Listed { entries, next });
            }
            let entry = KvEntry { key: row.get(0)?, value: json(row.get(1)?)? };
            bytes += entry.key.len() + entry.value.get().len();
            entries.push(entry);
        }
        Ok(KvAnswer::Listed { entries, next: None })
    }
}

pub(crate) fn json(text: String) -> Result<Box<RawValue>, Failure> {
    RawValue::from_string(text).map_err(|_| Failure::Corrupt("a value is not JSON".into()))
}
