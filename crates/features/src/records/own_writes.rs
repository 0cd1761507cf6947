//! Keeps a listen from being fired by its own writes, with the help of the `loopGuard` slot.

use std::sync::Arc;

use anyhow::{Context, Result};
use lf_api::writes::Write;
use lf_call::path::Caller;
use lf_call::slots::Slots;
use lf_protocol::methods::ReadRecord;
use lf_protocol::slots::{Current, Echo, IsEcho, LoopGuard, RecordWrite, Store};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio_util::task::task_tracker::{TaskTracker, TaskTrackerToken};

use super::first_write::FirstWrite;
use crate::running::{Announcement, Running};

pub struct OwnWrites {
    store: Arc<dyn Store>,
    is_guard_bundled: bool,
    slot: Option<Arc<dyn LoopGuard>>,
    /// This host's writes that are running or not yet reported, each with its listen.
    open: Mutex<Vec<(String, TaskTracker)>>,
    /// The same for all hosts of a shared store.
    running: Running,
    first_write: FirstWrite,
}

/// A write that is running or not yet reported.
pub(super) struct Tracked {
    _token: TaskTrackerToken,
    announcement: Option<Announcement>,
}

impl Tracked {
    pub async fn end(self) {
        if let Some(announcement) = self.announcement {
            announcement.end().await;
        }
    }
}

impl OwnWrites {
    pub(super) fn new(slots: &Slots) -> Self {
        Self {
            store: Arc::clone(&slots.store),
            is_guard_bundled: slots.is_guard_bundled,
            slot: slots.guard.clone(),
            open: Mutex::default(),
            running: Running::new(&slots.store),
            first_write: FirstWrite::new(&slots.store),
        }
    }

    /// Whether there is a guard to ask about echoes, and it may know of a write.
    pub async fn may_have_echoes(&self) -> bool {
        self.slot.as_ref().is_some_and(|slot| slot.judges_echoes())
            && (!(self.is_guard_bundled && self.store.is_shared())
                || self.first_write.has_happened().await)
    }

    /// Tracks a write for the listen `writer`. Send the write only once this has returned.
    pub(super) async fn track(&self, writer: &str) -> Tracked {
        if self.store.is_shared() {
            self.first_write.announce().await;
        }
        let announcement = self.running.announce(&topic(writer)).await;
        let (task, mut open) = (TaskTracker::new(), self.open.lock());
        open.retain(|(_, task)| !task.is_empty());
        open.push((writer.into(), task.clone()));
        Tracked { _token: task.token(), announcement }
    }

    /// Whether an event might be the echo of a write that the slot has not been told of yet.
    pub async fn is_writing(&self, writer: &str) -> bool {
        let here = self.open.lock().iter().any(|(by, task)| by == writer && !task.is_empty());
        here || self.running.has_any(&topic(writer)).await
    }

    /// Returns when the writes that `writer` has running now have been reported.
    pub async fn reported(&self, writer: &str) {
        let open = self.open.lock().clone();
        self.running.ended(&topic(writer)).await;
        for (_, task) in open.iter().filter(|(by, _)| by == writer) {
            task.close();
            task.wait().await;
        }
    }

    /// Tells the slot what the record `id` holds after a write for a listen.
    pub(super) async fn report(&self, caller: &Caller, write: &Write, id: String) -> Result<()> {
        let advice = "no module fills the loopGuard slot; name \"@lf/echo-guard\" under `core:`";
        let slot = self.slot.as_ref().context(advice)?;
        let record = read(caller, &write.record_type, &id).await?;
        let write = RecordWrite {
            adapter: caller.module.name().into(),
            record_type: write.record_type.clone(),
            external_id: id,
            writer: write.listen.clone().unwrap_or_default(),
            record: record.context("the record cannot be read back")?,
        };
        Ok(slot.record_write(write).await?)
    }

    /// Whether an event about this record tells `writer` only of its own write.
    pub async fn is_echo(&self, caller: &Caller, writer: &str, id: &str) -> Result<bool> {
        let Some(slot) = &self.slot else { return Ok(false) };
        let ask = |current| {
            let (adapter, external_id) = (caller.module.name().into(), id.into());
            slot.is_echo(IsEcho { adapter, external_id, writer: writer.into(), current })
        };
        let verdict = match ask(None).await? {
            Echo::Read { record_type } => match read(caller, &record_type, id).await? {
                Some(record) => ask(Some(Current { record_type, record })).await?,
                None => return Ok(false),
            },
            verdict => verdict,
        };
        Ok(matches!(verdict, Echo::Is(true)))
    }
}

fn topic(writer: &str) -> String {
    format!("writes of {writer}")
}

async fn read(caller: &Caller, record_type: &str, id: &str) -> Result<Option<Box<RawValue>>> {
    let params =
        ReadRecord { record_type: record_type.into(), external_id: id.into(), field_ids: None };
    Ok(caller.ask("readRecord", &params).await?)
}
