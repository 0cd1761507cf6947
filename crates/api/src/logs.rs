//! Lines of a host's log.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// One line that a module printed, or that `lf` logged.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct LogLine {
    /// Rises with every line, across all modules. A host starts above the numbers of the one before.
    pub seq: u64,
    /// When `lf` read the line.
    #[cfg_attr(feature = "host", schemars(with = "String", extend("format" = "date-time")))]
    pub time: jiff::Timestamp,
    /// The line's severity. A module's own output is always `info`.
    pub level: Level,
    /// The module that printed the line, or that the line is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<Arc<str>>,
    /// Where the line came from.
    pub stream: Stream,
    /// The text, with secrets masked and no terminal escapes but colour.
    pub message: String,
}

/// Where a log line came from.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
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

/// The severity of a log line.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum Level {
    /// Detail for finding a fault.
    Debug,
    /// Normal operation.
    Info,
    /// Something went wrong, and `lf` is dealing with it.
    Warn,
    /// Something went wrong that needs a person.
    Error,
}

/// Some lines of the log.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct LogPage {
    /// The lines, oldest first.
    pub lines: Vec<LogLine>,
    /// Pass this as `after` to get the lines that follow.
    pub next: u64,
}

/// Which lines of the log to read.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LogQuery {
    /// Only this module's lines.
    pub module: Option<String>,
    /// At most this many of the latest lines. The default is 100.
    pub lines: Option<usize>,
    /// Only the lines that follow the page whose `next` this is.
    pub after: u64,
    /// How long to wait if there are no lines yet, up to a minute.
    #[serde(with = "crate::time_formats::query_duration")]
    #[cfg_attr(feature = "host", schemars(with = "String"))]
    pub wait: Duration,
}
