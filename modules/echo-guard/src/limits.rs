//! How much the guard remembers.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Context;
use lf_kit::protocol::slots::Settings;
use lf_kit::protocol::{CallError, code, parse_duration};
use serde_json::Value;

/// Bounds keys and records together. The newest write is kept even if it alone is larger.
pub(crate) const MAX_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub max_age: Duration,
    pub max_entries: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_age: Duration::from_secs(3600), max_entries: 100_000 }
    }
}

impl Limits {
    pub fn read(settings: &Settings) -> Result<Self, CallError> {
        let count = |text: &str| text.parse().ok().context("expected a whole number");
        let Self { max_age, max_entries } = Self::default();
        Ok(Self {
            max_age: setting(settings, "max_age", parse_duration)?.unwrap_or(max_age),
            max_entries: setting(settings, "max_entries", count)?.unwrap_or(max_entries),
        })
    }
}

/// Reads a setting that must be above zero, and may be text or a number.
fn setting<T: Default + PartialEq, E: Display>(
    settings: &Settings,
    name: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, CallError> {
    let parsed = match settings.get(name) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) => parse(text),
        Some(other) => parse(&other.to_string()),
    };
    let problem = match parsed {
        Ok(value) if value != T::default() => return Ok(Some(value)),
        Ok(_) => "must be more than zero".into(),
        Err(problem) => problem.to_string(),
    };
    Err(CallError::new(code::BAD_REQUEST, format!("guard.open: settings.{name}: {problem}")))
}
