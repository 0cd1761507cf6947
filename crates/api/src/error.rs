//! The body of every answer whose status is not 2xx.

use std::time::Duration;

use lf_protocol::CallError;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Why a request was refused or failed.
#[derive(Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema), schemars(rename = "Refusal"))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ErrorBody {
    /// A code for programs to match.
    pub error: String,
    /// What went wrong, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// For a failed call: whether it may succeed if it is made again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retryable: Option<bool>,
    /// For a failed call: whether the module may have received it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatched: Option<bool>,
    /// For a failed call: the seconds to wait before making it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<f64>,
    /// For a failed call through a slot's door: what it spent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Box<Value>>,
    /// For the `emit` and `wake` doors: what is wrong with each item.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub issues: Vec<Issue>,
}

/// One fault in a request's body.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct Issue {
    /// Where the fault is, such as `events[0].tag`.
    pub path: String,
    pub message: String,
}

impl From<CallError> for ErrorBody {
    fn from(error: CallError) -> Self {
        Self {
            error: error.code,
            message: Some(error.message),
            retryable: Some(error.retryable),
            dispatched: error.dispatched,
            retry_after: error.retry_after.map(|pause| pause.as_secs_f64()),
            ..Self::default()
        }
    }
}

impl ErrorBody {
    /// Reads the body as a failed call's error, which always has a message.
    pub fn into_call_error(self) -> Option<CallError> {
        Some(CallError {
            retryable: self.retryable.unwrap_or_default(),
            dispatched: self.dispatched,
            retry_after: self.retry_after.and_then(|secs| Duration::try_from_secs_f64(secs).ok()),
            ..CallError::new(self.error, self.message?)
        })
    }
}
