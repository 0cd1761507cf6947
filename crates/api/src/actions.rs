//! A request to run a connector's action, and its outcome.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// What to run an action with.
#[derive(Clone, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", default, deny_unknown_fields, expecting = "an object")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ActionRequest {
    /// The action's arguments, as an object. The default is `{}`.
    #[cfg_attr(feature = "host", schemars(with = "Option<crate::schemas::Object>"))]
    pub input: Option<Box<RawValue>>,
    /// The connection to act as.
    pub using: Option<String>,
    /// A keyed action takes effect only once for each key. By default a key is generated.
    pub idempotency_key: Option<String>,
    /// If true, the action must change nothing.
    pub dry_run: bool,
    /// The time allowed for each attempt, if that is less than `callTimeout`.
    #[serde(with = "crate::time_formats::json_duration")]
    #[cfg_attr(feature = "host", schemars(with = "Option<crate::schemas::Duration>"))]
    pub timeout: Option<Duration>,
    /// The run that the action is part of.
    pub run: Option<String>,
    /// The step name that the module is given. By default, the action's full name.
    pub step: Option<String>,
}

/// Leaves out the input, whose fields may be sensitive.
impl std::fmt::Debug for ActionRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { input: _, using, idempotency_key, dry_run, timeout, run, step } = self;
        f.debug_struct("ActionRequest")
            .field("using", using)
            .field("idempotency_key", idempotency_key)
            .field("dry_run", dry_run)
            .field("timeout", timeout)
            .field("run", run)
            .field("step", step)
            .finish_non_exhaustive()
    }
}

/// How an action ended.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ActionOutcome {
    /// Whether the action took effect.
    pub status: ActionStatus,
    /// The result of a success, if the action declares one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Box<RawValue>>,
    /// The connector's code for a failure or an ambiguity, or a reserved one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// Whether the error is worth a retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<ErrorClass>,
    /// What went wrong, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Any further data about the error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Value>>,
    /// The key generated for a keyed action that did not succeed. A retry with this key is safe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// How many times the action was tried.
    pub attempts: u32,
}

/// Whether an action took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum ActionStatus {
    /// The action succeeded.
    Success,
    /// The action certainly failed.
    Failure,
    /// The action may or may not have taken effect.
    Ambiguous,
    /// The action is a write that cannot take part in a dry run, and was not sent.
    Suppressed,
}

impl ActionOutcome {
    #[doc(hidden)]
    pub fn new(status: ActionStatus, attempts: u32) -> Self {
        Self {
            status,
            output: None,
            code: None,
            class: None,
            message: None,
            details: None,
            idempotency_key: None,
            attempts,
        }
    }
}

/// Whether a failed action is worth a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum ErrorClass {
    /// The action took no effect, and may succeed another time.
    Retryable,
    /// The action would fail again.
    Fatal,
    /// The action may or may not have taken effect.
    Unknown,
}

#[derive(Deserialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ActionQuery {
    /// The run that the action is part of, unless the body names one.
    pub run: Option<String>,
}
