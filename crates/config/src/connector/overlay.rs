//! A schema overlay: the fields that one connection gives to a manifest's extension points.

use std::path::Path;

use indexmap::IndexMap;
use lf_base::suggest::hint;
use lf_yaml::{Document, Problem, Problems, Table, Value, quoted};

use super::fields::FieldReader;
use super::syntax::{check_format, load_file};
use crate::schema::{Fields, Schema, Schemas, Scope};

/// The version of the overlay format that `lf` reads.
pub const OVERLAY_FORMAT: u32 = 1;

const FORMAT: &str = "format";
const TARGET: &str = "target";
const UNKNOWN_SCHEMA: &str = "unknown-schema";
const INVALID_FIELD: &str = "invalid-field";
const MISSING_FIELD: &str = "missing-field";

#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    /// The name of the connection that the overlay is for.
    pub connection: String,
    /// The fields of each extension point.
    pub schemas: IndexMap<String, Fields>,
}

impl Overlay {
    pub(super) fn load(
        file: &Path,
        connector: &str,
        declared: &Schemas,
        entry: Option<&str>,
    ) -> Result<Self, Problems> {
        load_file(file, |document| Self::read(document, connector, declared, entry))
            .map_err(|problems| problems.iter().map(labelled).collect())
    }

    fn read(
        document: &Document<'_>,
        connector: &str,
        declared: &Schemas,
        entry: Option<&str>,
    ) -> Option<Self> {
        let mut table = document.table()?;
        check_format(&mut table, "overlay", OVERLAY_FORMAT).then_some(())?;
        let mut target = |key, wanted: Option<&str>| {
            table.require(key, &format!("the {key} that it is for"))?.parse(|text| match wanted {
                Some(wanted) if wanted != text => {
                    Err(format!("is {}, and not `{wanted}`", quoted(text)))
                }
                _ => Ok(text.to_owned()),
            })
        };
        target("connector", Some(connector));
        let connection = target("connection", entry).unwrap_or_default();

        let reader = FieldReader::new(declared.keys().map(String::as_str).collect());
        let points = declared.iter().filter(|(_, schema)| **schema == Schema::Extension);
        let points: Vec<_> = points.map(|(name, _)| name.as_str()).collect();
        let refined =
            table.require_with("schemas", "the fields of its extension points", Value::table);
        let mut schemas = IndexMap::new();
        for (name, value) in refined.map(Table::into_all_entries).unwrap_or_default() {
            if points.contains(&name) {
                schemas.insert(name.to_owned(), reader.fields(Some(value)));
            } else if !name.starts_with("x-") {
                let hint = hint(name, &points);
                value.refuse(format!("is no schema with `defined_by: connection`; {hint}"));
            }
        }
        table.finish_strictly();
        reader.finish(Scope { schemas: declared, refinements: Some(&schemas) });
        Some(Self { connection, schemas })
    }
}

/// Starts the message with the name of its condition, which follows from the problem's key.
fn labelled(problem: &Problem) -> Problem {
    let path: Vec<_> = problem.key.iter().flat_map(|key| key.split('.')).collect();
    let condition = match path[..] {
        [] if problem.message.contains("is missing") => MISSING_FIELD,
        ["connector" | "connection"] => TARGET,
        ["schemas", _] if problem.message.contains("defined_by") => UNKNOWN_SCHEMA,
        ["schemas", _, ..] => INVALID_FIELD,
        _ => FORMAT,
    };
    Problem { message: format!("{condition}: {}", problem.message), ..problem.clone() }
}
