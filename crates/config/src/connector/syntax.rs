//! The names, lists and maps that every part of a manifest or an overlay is written with.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use lf_yaml::{Document, Problems, Report, Table, Value, quoted};

/// Reads a file on its own, outside a project's report.
pub fn load_file<T>(
    file: &Path,
    read: impl FnOnce(&Document<'_>) -> Option<T>,
) -> Result<T, Problems> {
    let report = Report::default();
    let read = read(&Document::read(file, &report));
    let (problems, _) = report.finish(file);
    read.filter(|_| problems.is_empty()).ok_or(problems)
}

/// Checks the format version. Returns false for another version, whose keys may mean anything.
pub fn check_format(table: &mut Table<'_>, key: &'static str, read: u32) -> bool {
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

/// Reads a map from names to declarations, and leaves out those that cannot be read.
pub fn declarations<'a, T>(
    value: Option<Value<'a>>,
    check_name: fn(&str) -> Result<String>,
    mut read: impl FnMut(&mut Table<'a>) -> Option<T>,
) -> IndexMap<String, T> {
    let entries = value.and_then(|value| value.table()).map(Table::into_all_entries);
    let entries = entries.into_iter().flatten().filter(|(name, _)| !name.starts_with("x-"));
    let declaration = |(name, value): (_, Value<'a>)| {
        value.check(check_name(name)).zip(value.with_table(&mut read))
    };
    entries.filter_map(declaration).collect()
}

pub fn lower_name(text: &str) -> Result<String> {
    let is_name = text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    let rule = "use a lower-case letter, then those, digits and `_`";
    ensure!(is_name, "{} is not a name; {rule}", quoted(text));
    Ok(text.into())
}

pub fn field_name(text: &str) -> Result<String> {
    let is_name = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let rule = "use letters, digits and `_`, and no digit first";
    ensure!(is_name, "{} is not a field's name; {rule}", quoted(text));
    Ok(text.into())
}

/// Reads a YAML boolean. `"true"` and `yes` are text, and are refused.
pub fn boolean(value: &Value<'_>) -> Option<bool> {
    value.check(value.json().as_bool().ok_or("must be a boolean: `true` or `false`"))
}

/// Reads a list of strings, and refuses duplicates.
pub fn distinct<'a>(value: &Value<'a>) -> Vec<(&'a str, Value<'a>)> {
    if !value.is_list() {
        return value.check(Err("expected a list; put it in `[…]`")).unwrap_or_default();
    }
    let mut seen = BTreeSet::new();
    let mut once = |text| match seen.insert(text) {
        true => Ok(text),
        false => Err(format!("{} is listed twice; keep one", quoted(text))),
    };
    value.items().into_iter().filter_map(|item| Some((item.parse(&mut once)?, item))).collect()
}

/// Takes `scopes`, which a connector with `auth.type: none` may not have.
pub fn scopes(table: &mut Table<'_>, has_auth: bool) -> BTreeSet<String> {
    let Some(value) = table.take("scopes") else { return BTreeSet::new() };
    if !has_auth {
        value.refuse("`auth.type: none` has no scopes; remove them");
    }
    distinct(&value).into_iter().map(|(scope, _)| scope.to_owned()).collect()
}
