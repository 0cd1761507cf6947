//! Replacing a running host's binary.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct UpgradeQuery {
    /// How long the new binary may take to check the project, and then again to start.
    #[serde(with = "crate::time_formats::query_duration")]
    #[cfg_attr(feature = "host", schemars(with = "String"))]
    pub timeout: Duration,
}

impl Default for UpgradeQuery {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(60) }
    }
}

/// One attempt to replace a host's binary.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Upgrade {
    /// How far it has got.
    pub state: UpgradeState,
    /// The path that the host was started by, where it finds the new binary.
    pub binary: PathBuf,
    /// The version that was running.
    pub from: String,
    /// The version of the new binary.
    pub to: String,
    /// The formats that the new binary writes in a version that the old one cannot read.
    pub migrates: Vec<String>,
    /// How long new requests were held, once it has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_ms: Option<u64>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// How far an [`Upgrade`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum UpgradeState {
    /// It has not ended.
    Running,
    /// The new binary serves.
    Done,
    /// The old binary serves.
    Failed,
}
