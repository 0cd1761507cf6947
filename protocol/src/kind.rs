//! What a module is, and which core service it fills.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a module is.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Kind {
    /// Reads and writes another system's records.
    #[default]
    Adapter,
    /// Serves a package of functions.
    Plugin,
    /// Fills one of the host's [`Slot`]s.
    Core,
}

/// A service of the host that a core module fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Slot {
    /// Keeps durable state.
    Store,
    /// Holds calls within their limits.
    Limiter,
    /// Tells a real event from the echo of a write.
    LoopGuard,
    /// Calls language models.
    Models,
    /// Picks among a record's candidate matches.
    Judge,
    /// Keeps documents.
    Files,
    /// Reads the text of scans and images.
    Ocr,
    /// Drives a web browser.
    Browser,
    /// Keeps connections and installs, in place of the store.
    Secrets,
    /// Is told when work is due.
    Wake,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
