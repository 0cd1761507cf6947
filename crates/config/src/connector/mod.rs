//! Connector manifests and their schema overlays, held to every rule as they are read.

mod action;
mod fields;
mod manifest;
mod model;
mod overlay;
mod trigger;

use std::collections::BTreeSet;
use std::path::Path;

use indexmap::IndexMap;
use lf_yaml::{Document, Problems, Report, Table, Value, quoted};

pub(super) use self::fields::as_typed;
pub use self::model::*;

/// The version of each format that is read.
pub const MANIFEST_FORMAT: u32 = 1;
pub const OVERLAY_FORMAT: u32 = 1;

impl Connector {
    /// Reads a manifest, or says everything that is wrong with it.
    pub fn load(file: &Path) -> Result<Self, Problems> {
        alone(file, |report| Self::read(&Document::read(file, report)))
    }
}

/// Reads a file that is no part of a project's report.
fn alone<T>(file: &Path, read: impl FnOnce(&Report) -> Option<T>) -> Result<T, Problems> {
    let report = Report::default();
    let read = read(&report);
    let (problems, _) = report.finish(file);
    read.filter(|_| problems.is_empty()).ok_or(problems)
}

/// Whether the rest may be read: another version's keys may mean anything.
fn check_format(table: &mut Table<'_>, key: &'static str, read: u32) -> bool {
    let Some(value) = table.require(key, &format!("`{key}: {read}`")) else { return true };
    match value.json().as_u64() {
        Some(version) if version == u64::from(read) => return true,
        Some(version @ 1..) => {
            value.refuse(format!("{key} format {version} is not supported; versions read: {read}"));
            return false;
        }
        _ => value.refuse(format!("expected a positive integer; write `{key}: {read}`")),
    }
    true
}

/// A map from names to declarations, less those that cannot be read.
fn declarations<'a, T>(
    value: Option<Value<'a>>,
    check_name: fn(&str) -> Result<String, String>,
    mut read: impl FnMut(&Value<'a>) -> Option<T>,
) -> IndexMap<String, T> {
    let entries = value.and_then(|it| it.table()).map(Table::into_all_entries).unwrap_or_default();
    let entries = entries.into_iter().filter(|(name, _)| !name.starts_with("x-"));
    entries.filter_map(|(name, it)| it.check(check_name(name)).zip(read(&it))).collect()
}

fn lower_name(text: &str) -> Result<String, String> {
    let is_name = text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    is_name.then(|| text.into()).ok_or_else(|| {
        format!(
            "{} is not a name; use a lower-case letter, then those, digits and `_`",
            quoted(text)
        )
    })
}

fn field_name(text: &str) -> Result<String, String> {
    let is_name = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then(|| text.into()).ok_or_else(|| {
        format!(
            "{} is not a field's name; use letters, digits and `_`, and no digit first",
            quoted(text)
        )
    })
}

/// A real boolean: `"true"` and `yes` are text.
fn boolean(value: &Value<'_>) -> Option<bool> {
    value.check(value.json().as_bool().ok_or("must be a boolean: `true` or `false`"))
}

/// A list of texts, each of which is there once.
fn distinct<'a>(value: &Value<'a>) -> Vec<(&'a str, Value<'a>)> {
    if !value.is_list() {
        value.refuse("expected a list; put it in `[…]`");
        return Vec::new();
    }
    let mut seen = BTreeSet::new();
    let mut once = |text| match seen.insert(text) {
        true => Ok(text),
        false => Err(format!("{} is listed twice; keep one", quoted(text))),
    };
    value.items().into_iter().filter_map(|it| Some((it.parse(&mut once)?, it))).collect()
}

/// What the parts of a manifest need to know of the whole.
struct Context<'a> {
    fields: fields::Reader<'a>,
    auth: Option<AuthScheme>,
}

impl Context<'_> {
    fn scopes(&self, table: &mut Table<'_>) -> BTreeSet<String> {
        let Some(value) = table.take("scopes") else { return BTreeSet::new() };
        if self.auth == Some(AuthScheme::None) {
            value.refuse("`auth.type: none` has no scopes; remove them");
        }
        distinct(&value).into_iter().map(|(scope, _)| scope.to_owned()).collect()
    }
}
