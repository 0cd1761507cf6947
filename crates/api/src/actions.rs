//! An action as an application asks for it, and how it is told that it ended.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// What to run an action with.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields, expecting = "an object")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ActionRequest {
    /// An object of its arguments. None is `{}`.
    pub input: Option<Box<RawValue>>,
    /// The connection to act as.
    pub using: Option<String>,
    /// Under which a keyed action takes effect only once. Without it, one is made up.
    pub idempotency_key: Option<String>,
    /// Whether nothing may be changed.
    pub dry_run: bool,
    /// For each attempt, if that is less than `callTimeout`.
    #[serde(with = "crate::wire::json_duration")]
    pub timeout: Option<Duration>,
    /// The run that it is part of.
    pub run: Option<String>,
    /// What the module is told that this step is called. By default, the action's full name.
    pub step: Option<String>,
}

/// How an action ended.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct ActionOutcome {
    /// Whether it took effect.
    pub status: ActionStatus,
    /// The result of a success, if the action declares one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Box<RawValue>>,
    /// The connector's code for a failure or an ambiguity, or a reserved one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// What kind of error that is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<ErrorClass>,
    /// What went wrong, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whatever else is known of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Value>>,
    /// The key that was made up for a keyed action that did not succeed. With it, asking again is safe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// How often it was tried.
    pub attempts: u32,
}

/// Whether an action took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum ActionStatus {
    /// It did.
    Success,
    /// It did not give what was asked for, and there is no doubt about that.
    Failure,
    /// There is no telling.
    Ambiguous,
    /// It is a write that cannot take part in a dry run, and was not sent.
    Suppressed,
}

impl ActionOutcome {
    #[doc(hidden)]
    pub fn new(status: ActionStatus, attempts: u32) -> Self {
        let (output, code, class, message, details, idempotency_key) = Default::default();
        Self { status, output, code, class, message, details, idempotency_key, attempts }
    }
}

/// What an action's error says of trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub enum ErrorClass {
    /// It took no effect, and may succeed another time.
    Retryable,
    /// It would fail again.
    Fatal,
    /// There is no telling whether it took effect.
    Unknown,
}
