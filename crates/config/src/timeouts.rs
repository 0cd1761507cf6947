//! The four timeouts, which `lf.yaml` sets and a module's file may override.

use std::time::Duration;

use lf_protocol::parse_duration;
use lf_yaml::Table;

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
    pub(super) fn overridden_by(self, table: &mut Table<'_>) -> Self {
        let mut read =
            |key, parse: fn(&str) -> anyhow::Result<Duration>| table.take(key)?.parse(parse);
        Self {
            start: read("startTimeout", above_zero).unwrap_or(self.start),
            call: read("callTimeout", above_zero).unwrap_or(self.call),
            drain: read("drainTimeout", |text| Ok(parse_duration(text)?)).unwrap_or(self.drain),
            stop: read("stopTimeout", |text| Ok(parse_duration(text)?)).unwrap_or(self.stop),
        }
    }
}

pub(super) fn above_zero(text: &str) -> anyhow::Result<Duration> {
    match parse_duration(text)? {
        Duration::ZERO => anyhow::bail!("must be more than zero; for a long wait, write `1d`"),
        duration => Ok(duration),
    }
}
