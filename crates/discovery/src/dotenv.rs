//! Reads a `.env` file as Compose does. No message here holds a value.
//!
//! `dotenvy` does not serve: it reads the process's environment itself, takes an unset name for
//! empty text, and reports an error with the line's text instead of its number.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lf_yaml::{Problem, Report, Variables, file};

/// The most that a file's values may come to once they are expanded.
const MAX_BYTES: usize = 4 << 20;

/// Adds the file's variables to `vars`, except those that it has already. Returns the added names.
pub fn read(
    path: &Path,
    vars: &mut BTreeMap<String, OsString>,
    report: &Report,
) -> BTreeSet<String> {
    let mut added = BTreeSet::new();
    // A folder of this name is a Python environment.
    if !file::is_present(path) || path.is_dir() {
        return added;
    }
    let unreadable = |error| report.problem(Problem::in_file(path, format!("{error:#}")));
    let text = file::read(path).map_err(unreadable).unwrap_or_default();
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut lines, mut size) = (text.lines().zip(1..), 0);
    while size <= MAX_BYTES
        && let Some((line, number)) = lines.next()
    {
        let mut more = lines.by_ref().map(|(line, _)| line);
        let assigned = assignment(line, &mut more).and_then(|found| {
            let is_free = |name: &str| !vars.contains_key(name) || added.contains(name);
            let Some((name, written)) = found.filter(|(name, _)| is_free(name)) else {
                return Ok(());
            };
            let value = written.expand(&Variables::new(vars)).context(name.to_owned())?;
            size += value.len();
            ensure!(size <= MAX_BYTES, "too large: its values pass the limit of 4 MiB");
            ensure!(!value.contains('\0'), "{name}: holds a NUL byte");
            vars.insert(name.to_owned(), value.into());
            added.insert(name.to_owned());
            Ok(())
        });
        if let Err(error) = assigned {
            let problem = Problem::in_file(path, format!("{error:#}"));
            report.problem(Problem { line: Some(number), ..problem });
        }
    }
    added
}

/// A value without its quotes.
enum Written<'a> {
    Bare(&'a str),
    SingleQuoted(String),
    DoubleQuoted(String),
}

/// Returns `None` for a line that sets nothing. A quoted value may go on in `more` lines.
fn assignment<'a>(
    line: &'a str,
    more: &mut impl Iterator<Item = &'a str>,
) -> Result<Option<(&'a str, Written<'a>)>> {
    let line = line.trim_start();
    let exported = line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t']));
    let line = exported.unwrap_or(line).trim_start();
    // A name alone means that the real environment has the value.
    if line.is_empty() || line.starts_with('#') || is_name(line.trim_end()) {
        return Ok(None);
    }
    let pair = line.split_once('=').filter(|(name, _)| is_name(name.trim_end()));
    let (name, value) = pair.context("expected `NAME=value`, or a comment after `#`")?;
    let written = match value.trim_start().split_at_checked(1) {
        Some(("'", rest)) => Written::SingleQuoted(until_quote('\'', rest, more)?),
        Some(("\"", rest)) => Written::DoubleQuoted(until_quote('"', rest, more)?),
        _ => {
            let comment = [" #", "\t#"].into_iter().filter_map(|start| value.find(start)).min();
            let value = value[..comment.unwrap_or(value.len())].trim();
            let is_command = value.len() > 1 && value.starts_with('`') && value.ends_with('`');
            ensure!(!is_command, "backticks run no command here; put the value in single quotes");
            Written::Bare(value)
        }
    };
    Ok(Some((name.trim_end(), written)))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn until_quote<'a>(
    quote: char,
    first: &'a str,
    more: &mut impl Iterator<Item = &'a str>,
) -> Result<String> {
    let (mut text, mut line) = (String::new(), first);
    loop {
        let mut is_escaped = false;
        let end = line.find(|c| {
            let is_end = c == quote && !is_escaped;
            is_escaped = quote == '"' && c == '\\' && !is_escaped;
            is_end
        });
        if let Some(end) = end {
            let after = line[end + 1..].trim_start();
            let is_last = after.is_empty() || after.starts_with('#');
            ensure!(is_last, "text follows the closing quote; put the whole value in one pair");
            return Ok(text + &line[..end]);
        }
        text.extend([line, "\n"]);
        line = more.next().context("the quote is never closed; close it")?;
    }
}

impl Written<'_> {
    fn expand(self, variables: &Variables<'_>) -> Result<String> {
        match self {
            Self::SingleQuoted(text) => Ok(text),
            Self::DoubleQuoted(text) => unescape(&text, variables),
            Self::Bare(text) => {
                let parts = text.split("\\$").map(|part| variables.assignment(part));
                Ok(parts.collect::<Result<Vec<_>>>()?.join("$"))
            }
        }
    }
}

fn unescape(mut text: &str, variables: &Variables<'_>) -> Result<String> {
    let mut value = String::new();
    while let Some((before, after)) = text.split_once('\\') {
        let (escaped, rest) = match after.split_at_checked(1) {
            Some(("n", rest)) => ("\n", rest),
            Some(("r", rest)) => ("\r", rest),
            Some(("t", rest)) => ("\t", rest),
            Some((same @ ("\"" | "\\" | "$"), rest)) => (same, rest),
            _ => ("\\", after),
        };
        value.extend([&variables.expand(before)?, escaped]);
        text = rest;
    }
    Ok(value + &variables.expand(text)?)
}
