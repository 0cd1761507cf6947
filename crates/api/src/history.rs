//! The calls that a host has recently made.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The header of an answer that gives the id of the last call that was made for its request.
pub const CALL_ID_HEADER: &str = "lf-call-id";

/// A call that has ended.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CallRecord {
    /// The id that the call's answer and log line carry.
    pub id: String,
    /// When the host took the call.
    #[serde(serialize_with = "crate::time_formats::instant")]
    #[cfg_attr(feature = "host", schemars(with = "String", extend("format" = "date-time")))]
    pub started_at: Timestamp,
    /// The module that was called.
    pub module: String,
    /// The method. It is empty if the call was refused before its body was read.
    pub method: String,
    /// The connection that the call acted as, or asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// The name of the scoped token that the call was made with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// The run that the call was part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Whether the host made the call for itself, as it does a poll.
    pub internal: bool,
    /// `ok`, `module_error`, `abandoned` if the caller left first, or the code of the host's error.
    pub outcome: String,
    /// Whether the module may have received the call.
    pub dispatched: bool,
    /// Why the call failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<CallFailure>,
    /// Where the time went.
    pub timings: CallTimings,
    /// Whether its params were kept. Only a call that is looked up by its id shows them.
    pub captured: bool,
    /// The params, as the caller gave them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Captured>,
    /// The result, or the whole of the module's error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Captured>,
    /// An `lf call` line for a POSIX shell that makes the call again, if its params were kept whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

/// A call's error, with its secrets masked and its message cut to size.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CallFailure {
    /// The host's code, or the module's own.
    pub code: String,
    /// What went wrong.
    pub message: String,
}

/// The parts of a call's time, in milliseconds. What is left of the total is the host's own work.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CallTimings {
    /// From when the host took the call until its caller had the answer, or left.
    pub total_ms: f64,
    /// Waiting for the module to start, or for a connection to it.
    pub waiting_ms: f64,
    /// Waiting for the limits.
    pub limiter_ms: f64,
    /// Refreshing the credential.
    pub refresh_ms: f64,
    /// Waiting for the module's answer.
    pub module_ms: f64,
}

/// JSON that was kept, with its secrets masked.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Captured {
    /// The JSON text, or as much of its start as was kept.
    pub text: String,
    /// The size of the whole value.
    pub bytes: u64,
    /// Whether `text` is less than the whole value.
    pub cut: bool,
}

/// Which calls to list.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CallsQuery {
    /// Only this module's.
    pub module: Option<String>,
    /// Only those that did not succeed.
    pub failed: bool,
    /// At most this many, up to 1,000. The default is 50.
    pub limit: Option<usize>,
    /// Only the calls that follow the page whose `next` this is. By default, the newest.
    pub after: Option<u64>,
    /// How long to wait if there are no calls yet, up to a minute.
    #[serde(with = "crate::time_formats::query_duration")]
    #[cfg_attr(feature = "host", schemars(with = "String"))]
    pub wait: Duration,
    /// Keep the params and results of applications' calls during the wait, and for 5 s after it.
    pub capture: bool,
}

/// Some calls, in the order in which they ended.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CallPage {
    /// The calls.
    pub calls: Vec<CallRecord>,
    /// Pass this as `after` to get the calls that follow.
    pub next: u64,
    /// Whether calls that followed `after` may have left the history before they could be listed.
    pub missed: bool,
}
