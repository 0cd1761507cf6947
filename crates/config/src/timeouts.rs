//! The four timeouts, which `lf.yaml` sets and a module's file may override.

use std::time::Duration;

use lf_protocol::parse_duration;
use lf_yaml::Table;

use crate::scalars::positive_duration;

/// How long `lf` waits for a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// To become ready. Never zero.
    pub start: Duration,
    /// To answer a call. Never zero.
    pub call: Duration,
    /// For calls in flight to end before a stop.
    pub drain: Duration,
    /// From SIGTERM to SIGKILL.
    pub stop: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            start: Duration::from_secs(30),
            call: Duration::from_secs(600),
            drain: Duration::from_secs(30),
            stop: Duration::from_secs(10),
        }
    }
}

impl Timeouts {
    pub(crate) fn overridden_by(self, table: &mut Table<'_>) -> Self {
        Self {
            start: table.parse("startTimeout", positive_duration).unwrap_or(self.start),
            call: table.parse("callTimeout", positive_duration).unwrap_or(self.call),
            drain: table.parse("drainTimeout", parse_duration).unwrap_or(self.drain),
            stop: table.parse("stopTimeout", parse_duration).unwrap_or(self.stop),
        }
    }
}
