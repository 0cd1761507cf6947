//! Reads a column of text, whatever it holds.

use lf_kit::protocol::slots::stored_text;
use rusqlite::types::{FromSql, FromSqlResult, ValueRef};

pub(crate) struct Text(pub String);

impl FromSql for Text {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(Self(stored_text(value.as_bytes().unwrap_or_default().into())))
    }
}
