//! `@lf/echo-guard`: the `loopGuard` slot, kept in the store if hosts share one, and else in memory.
//!
//! An event is an echo if its record is unchanged since the same writer wrote it.

mod limits;
mod recent_writes;
mod stored_writes;

use std::sync::Arc;
use std::time::Instant;

use lf_kit::Module;
use lf_kit::protocol::Field;
use lf_kit::protocol::slots::{
    Current, Echo, IsEcho, LoopGuard, Outcome, RecordWrite, Settings, Store, same_json,
};
use parking_lot::Mutex;

use self::limits::Limits;
use self::recent_writes::{RecentWrites, Write};
use self::stored_writes::StoredWrites;
pub use self::stored_writes::VERSION;

/// A guard that keeps its writes in memory.
pub fn guard() -> Arc<dyn LoopGuard> {
    Arc::new(EchoGuard::default())
}

/// A host's guard, which keeps its writes in the host's store if that is shared.
pub fn guard_beside(store: Arc<dyn Store>) -> Arc<dyn LoopGuard> {
    Arc::new(EchoGuard { stored: Some(StoredWrites::new(store)), ..EchoGuard::default() })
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
struct EchoGuard {
    recent: Mutex<RecentWrites>,
    stored: Option<StoredWrites>,
}

impl EchoGuard {
    /// This is asked each time, since a store that is a module starts after the guard is opened.
    fn shared(&self) -> Option<(&StoredWrites, Limits)> {
        Some((self.stored.as_ref().filter(|stored| stored.is_shared())?, self.recent.lock().limits))
    }
}

impl LoopGuard for EchoGuard {
    fn open(&self, settings: Settings) -> Outcome<'_, ()> {
        Box::pin(
            async move { Limits::read(&settings).map(|read| self.recent.lock().limits = read) },
        )
    }

    fn record_write(&self, request: RecordWrite) -> Outcome<'_, ()> {
        Box::pin(async move {
            let RecordWrite { adapter, record_type, external_id, writer, record } = request;
            let key = [adapter, external_id, writer];
            if let Some((stored, limits)) = self.shared() {
                return stored.insert(&key, Current { record_type, record }, limits).await;
            }
            // The time is read under the lock, so that writes are stored in order of age.
            let mut writes = self.recent.lock();
            writes.insert(key, Write { record_type, record, at: Instant::now() });
            Ok(())
        })
    }

    fn is_echo(&self, request: IsEcho) -> Outcome<'_, Echo> {
        Box::pin(async move {
            let IsEcho { adapter, external_id, writer, current } = request;
            let key = [adapter, external_id, writer];
            if let Some((stored, limits)) = self.shared() {
                return stored.judge(&key, current, limits).await;
            }
            let mut writes = self.recent.lock();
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
