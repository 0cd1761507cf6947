//! `@lf/echo-guard`: the `loopGuard` slot, kept in one process's memory.
//!
//! An event is an echo if its record is unchanged since the same writer wrote it.

mod recent_writes;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use lf_kit::Module;
use lf_kit::protocol::slots::{Echo, IsEcho, LoopGuard, Outcome, RecordWrite, Settings, same_json};
use lf_kit::protocol::{CallError, Field, code, parse_duration};
use parking_lot::Mutex;
use serde_json::Value;

use self::recent_writes::{RecentWrites, Write};

/// A guard with no recorded writes.
pub fn guard() -> Arc<dyn LoopGuard> {
    Arc::new(EchoGuard::default())
}

/// The guard as a standalone module.
pub fn module() -> Module {
    let setting =
        |name: &str| Field { name: name.into(), secret: false, optional: true, ..Field::default() };
    let about = "Tells a listen's own writes from real events. A restart forgets them.";
    Module::loop_guard("echo-guard", guard())
        .about("Echo guard", about)
        .declare(|manifest| manifest.settings = ["max_age", "max_entries"].map(setting).into())
}

#[derive(Default)]
struct EchoGuard(Mutex<RecentWrites>);

impl LoopGuard for EchoGuard {
    fn open(&self, settings: Settings) -> Outcome<'_, ()> {
        Box::pin(async move {
            let count = |text: &str| text.parse().ok().context("expected a whole number");
            let max_age = setting(&settings, "max_age", parse_duration)?;
            let max_entries = setting(&settings, "max_entries", count)?;
            let mut writes = self.0.lock();
            (writes.max_age, writes.max_entries) = (max_age, max_entries);
            Ok(())
        })
    }

    fn record_write(&self, request: RecordWrite) -> Outcome<'_, ()> {
        Box::pin(async move {
            let RecordWrite { adapter, record_type, external_id, writer, record } = request;
            // The time is read under the lock, so that writes are stored in order of age.
            let mut writes = self.0.lock();
            let write = Write { record_type, record, at: Instant::now() };
            writes.insert([adapter, external_id, writer], write);
            Ok(())
        })
    }

    fn is_echo(&self, request: IsEcho) -> Outcome<'_, Echo> {
        Box::pin(async move {
            let IsEcho { adapter, external_id, writer, current } = request;
            let (key, mut writes) = ([adapter, external_id, writer], self.0.lock());
            let Some(write) = writes.get(&key) else { return Ok(Echo::Is(false)) };
            let Some(current) = current else {
                return Ok(Echo::Read { record_type: write.record_type.clone() });
            };
            let is_echo = current.record_type == write.record_type
                && same_json(&current.record, &write.record);
            if !is_echo {
                writes.remove(&key);
            }
            Ok(Echo::Is(is_echo))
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
