//! A schema overlay. Each of its problems starts with the word for its condition.

use lf_base::suggest::hint;
use lf_yaml::Problem;

use super::fields::Reader;
use super::*;
use crate::schema::Schema;

const FORMAT: &str = "format";
const TARGET: &str = "target";
const UNKNOWN_SCHEMA: &str = "unknown-schema";
const INVALID_FIELD: &str = "invalid-field";
const MISSING_FIELD: &str = "missing-field";

impl Overlay {
    /// Reads an overlay of `connector`, which must be for the entry `connection` if that is given.
    pub fn load(
        file: &Path,
        connector: &Connector,
        connection: Option<&str>,
    ) -> Result<Self, Problems> {
        let read =
            alone(file, |report| Self::read(&Document::read(file, report), connector, connection));
        read.map_err(|problems| problems.iter().map(labelled).collect())
    }

    fn read(document: &Document<'_>, connector: &Connector, entry: Option<&str>) -> Option<Self> {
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
        let (_, connection) =
            (target("connector", Some(&connector.name)), target("connection", entry));

        let reader = Reader::new(connector.schemas.keys().map(String::as_str).collect());
        let points = connector.schemas.iter().filter(|(_, schema)| **schema == Schema::Extension);
        let points: Vec<_> = points.map(|(name, _)| name.as_str()).collect();
        let refined = table
            .require("schemas", "the fields of its extension points")
            .and_then(|it| it.table());
        let mut schemas = IndexMap::new();
        for (name, value) in refined.map(Table::into_all_entries).unwrap_or_default() {
            if points.contains(&name) {
                schemas.insert(name.to_owned(), reader.fields(Some(value)));
            } else if !name.starts_with("x-") {
                value.refuse(format!(
                    "is no schema with `defined_by: connection`; {}",
                    hint(name, &points)
                ));
            }
        }
        table.finish_strictly();
        let overlay = Self { connection: connection.unwrap_or_default(), schemas };
        reader.finish(connector.scope(Some(&overlay)));
        Some(overlay)
    }
}

/// The condition follows from where the problem is.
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
