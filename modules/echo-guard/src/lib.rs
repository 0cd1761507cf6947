//! `@lf/echo-guard`: the `loopGuard` slot, kept in one process's memory.
//!
//! An event is an echo for as long as its record is just as the same writer left it.

mod memory;

use std::sync::Arc;
use std::time::Instant;

use lf_kit::Module;
use lf_kit::protocol::slots::{Echo, IsEcho, LoopGuard, Outcome, RecordWrite, Settings, same_json};
use lf_kit::protocol::{CallError, Field, code, parse_duration};
use parking_lot::Mutex;
use serde_json::Value;

use self::memory::{Bounds, Memory, Written};

/// A guard that has heard of no write yet.
pub fn guard() -> Arc<dyn LoopGuard> {
    Arc::new(EchoGuard::default())
}

/// The guard as a module of its own.
pub fn module() -> Module {
    let setting =
        |name: &str| Field { name: name.into(), secret: false, optional: true, ..Field::default() };
    Module::loop_guard("echo-guard", guard())
        .about(
            "Echo guard",
            "Tells a listen's own writes from real events. A restart forgets them.",
        )
        .declare(|manifest| manifest.settings = ["max_age", "max_entries"].map(setting).into())
}

#[derive(Default)]
struct EchoGuard(Mutex<Memory>);

impl LoopGuard for EchoGuard {
    fn open(&self, settings: Settings) -> Outcome<'_, ()> {
        Box::pin(async move {
            let usual = Bounds::default();
            let count = |text: &str| text.parse().map_err(|_| "expected a whole number".into());
            self.0.lock().bounds = Bounds {
                max_age: setting(&settings, "max_age", parse_duration)?.unwrap_or(usual.max_age),
                max_entries: setting(&settings, "max_entries", count)?.unwrap_or(usual.max_entries),
            };
            Ok(())
        })
    }

    fn record_write(&self, write: RecordWrite) -> Outcome<'_, ()> {
        Box::pin(async move {
            let RecordWrite { adapter, record_type, external_id, writer, record } = write;
            // The time is read under the lock, so that writes are remembered in order of age.
            let mut memory = self.0.lock();
            let written = Written { record_type, record, at: Instant::now() };
            memory.remember([adapter, external_id, writer], written);
            Ok(())
        })
    }

    fn is_echo(
        &self,
        IsEcho { adapter, external_id, writer, current }: IsEcho,
    ) -> Outcome<'_, Echo> {
        Box::pin(async move {
            let (key, mut memory) = ([adapter, external_id, writer], self.0.lock());
            let Some(written) = memory.recall(&key) else { return Ok(Echo::Is(false)) };
            let Some(current) = current else {
                return Ok(Echo::Read { record_type: written.record_type.clone() });
            };
            let is_echo = current.record_type == written.record_type
                && same_json(&current.record, &written.record);
            if !is_echo {
                memory.forget(&key);
            }
            Ok(Echo::Is(is_echo))
        })
    }
}

/// A setting that is above zero, whether it comes as text or as a number.
fn setting<T: Default + PartialEq>(
    settings: &Settings,
    name: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, CallError> {
    let parsed = match settings.get(name) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) => parse(text),
        Some(other) => parse(&other.to_string()),
    };
    let problem = match parsed {
        Ok(value) if value != T::default() => return Ok(Some(value)),
        Ok(_) => "must be more than zero".into(),
        Err(problem) => problem,
    };
    Err(CallError::new(code::BAD_REQUEST, format!("guard.open: settings.{name}: {problem}")))
}
