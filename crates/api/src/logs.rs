//! Lines of a host's log.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One line that a module printed, or that `lf` logged.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct LogLine {
    /// Rises with every line, across all modules, for as long as the host runs.
    pub seq: u64,
    /// When `lf` read it.
    pub time: jiff::Timestamp,
    /// How much it matters. A module's own output is always [`Level::Info`].
    pub level: Level,
    /// The module that printed it, or that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<Arc<str>>,
    /// Who said it.
    pub stream: Stream,
    /// The text, with secrets masked and no terminal escapes but colour.
    pub message: String,
}

/// Where a [`LogLine`] came from.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Stream {
    /// A module's standard output.
    Stdout,
    /// A module's standard error.
    Stderr,
    /// `lf` itself.
    Lf,
}

/// How much a [`LogLine`] matters.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Level {
    /// Detail for finding a fault.
    Debug,
    /// The ordinary course of things.
    Info,
    /// Something went wrong, and `lf` is dealing with it.
    Warn,
    /// Something went wrong that needs a person.
    Error,
}

/// Some lines of the log.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct LogPage {
    /// Oldest first.
    pub lines: Vec<LogLine>,
    /// The `after` that asks for what follows.
    pub next: u64,
}
