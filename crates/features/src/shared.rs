//! The lowest layer of events, which the parts above it share.

use std::sync::Arc;

use lf_base::json;
use lf_call::modules::Supervisor;
use lf_call::path::{CallPath, Caller};
use lf_call::recording::Recorder;
use serde_json::value::RawValue;

use crate::listens::Listens;
use crate::queues::Queues;

#[derive(Clone)]
pub struct Shared {
    pub queues: Arc<Queues>,
    pub listens: Arc<Listens>,
    pub calls: Arc<CallPath>,
    pub supervisor: Arc<Supervisor>,
}

impl Shared {
    /// Set if the host is recording.
    pub fn recorder(&self) -> Option<&Recorder> {
        self.calls.pipeline.recorder.get()
    }

    /// A caller of the module with this name, unless the module has been removed.
    pub fn caller(&self, module: &str, using: Option<&str>) -> Option<Caller> {
        Some(self.calls.caller(&self.supervisor.module(module)?, using))
    }
}

/// The params of a call, without the keys that have no value.
pub fn params<const N: usize>(keys: [(&str, Option<&RawValue>); N]) -> Box<RawValue> {
    json::object(keys.into_iter().filter_map(|(key, value)| Some((key, value?))))
}
