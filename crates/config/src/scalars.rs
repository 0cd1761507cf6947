//! Parsers for the single values that several keys share. An error says what to write instead.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderName, TRANSFER_ENCODING};
use lf_protocol::{Address, Origin, TEAM_HEADER, parse_duration};
use lf_yaml::{Value, quoted};

pub fn flag(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => bail!("expected `true` or `false`, found {}", quoted(text)),
    }
}

pub fn number(text: &str, min: u64, max: u64) -> Result<u64> {
    let number = text.strip_suffix(".0").unwrap_or(text).parse().ok();
    number.filter(|number| (min..=max).contains(number)).with_context(|| {
        format!("expected a whole number from {min} to {max}, found {}", quoted(text))
    })
}

pub fn size(text: &str) -> Result<usize> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit: Option<u64> = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "kib" => Some(1 << 10),
        "mib" => Some(1 << 20),
        "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = number.trim_end().parse::<f64>().ok().zip(unit).map(|(n, unit)| n * unit as f64);
    let bytes = bytes.filter(|bytes| (1.0..isize::MAX as f64).contains(bytes));
    let advice = "write a number of bytes above zero, `512MiB` or `1GB`";
    let bytes =
        bytes.with_context(|| format!("{} is not a usable size; {advice}", quoted(text)))?;
    Ok(bytes.round() as usize)
}

pub fn positive_duration(text: &str) -> Result<Duration> {
    match parse_duration(text)? {
        Duration::ZERO => bail!("must be more than zero; for a long wait, write `1d`"),
        duration => Ok(duration),
    }
}

pub fn non_empty(text: &str) -> Result<String> {
    ensure!(!text.trim().is_empty(), "is empty; give it a value");
    Ok(text.to_owned())
}

pub fn variable_name(name: &str) -> Result<String> {
    ensure!(!name.starts_with('$'), "takes a variable's name; write it without `$` or braces");
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let is_name =
        starts_well && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    let rule = "use letters, digits, `_`, `.` and `-`, starting with a letter or `_`";
    ensure!(is_name, "not a variable's name; {rule}");
    Ok(name.to_owned())
}

pub fn header_name(text: &str) -> Result<HeaderName> {
    let name: HeaderName = text.parse().map_err(|_| {
        anyhow!("{} is not a header's name; use letters, digits and `-`", quoted(text))
    })?;
    let taken = [CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING];
    if taken.contains(&name) || name == TEAM_HEADER {
        bail!("`{name}` has another use in every call; choose another header");
    }
    Ok(name)
}

pub fn ca_file(value: &Value<'_>, address: Option<&Address>) -> Option<PathBuf> {
    if address.is_some_and(|address| !matches!(address.origin, Origin::Https(_))) {
        return value.check(Err("applies only to an https:// `url`; remove it"));
    }
    value.readable_file()
}
