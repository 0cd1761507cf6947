//! What a run has spent, and how it ended.

use lf_protocol::CallError;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// What a run has spent.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Spend {
    /// The sum of the lines, in millionths of a US dollar.
    pub microdollars: u64,
    /// The costs, oldest first. Past 200 lines, a cost is added to the last line with the same
    /// label, or to a line labelled `(other)`.
    pub lines: Vec<CostLine>,
    /// The first 50 different warnings of the run's plugins, each cut to 300 bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One thing that was paid for.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CostLine {
    /// The cost, in millionths of a US dollar.
    pub microdollars: u64,
    /// The module's label, with secrets masked and cut to 128 bytes.
    pub label: String,
}

/// An error in a recording. The recording format defines `class`, `code` and `message`. The other
/// keys let a replay fail exactly as the module did.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
pub struct RecordedError {
    #[serde(default = "default_class")]
    pub class: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    pub message: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    dispatched: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<Value>>,
}

/// How a run ended.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase", try_from = "EndingKeys")]
pub enum Ending {
    Result(Box<RawValue>),
    Failure(RecordedError),
}

#[derive(Deserialize)]
#[cfg_attr(feature = "host", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct EndingKeys {
    #[serde(default, deserialize_with = "present")]
    result: Option<Box<RawValue>>,
    failure: Option<RecordedError>,
}

/// The error message for a run that has both a result and a failure, or neither.
pub const ONE_ENDING: &str = "expected exactly one of `result` and `failure`";

impl TryFrom<EndingKeys> for Ending {
    type Error = anyhow::Error;

    fn try_from(keys: EndingKeys) -> Result<Self, Self::Error> {
        match (keys.result, keys.failure) {
            (Some(result), None) => Ok(Self::Result(result)),
            (None, Some(failure)) => Ok(Self::Failure(failure)),
            _ => Err(anyhow::anyhow!(ONE_ENDING)),
        }
    }
}

impl From<CallError> for RecordedError {
    fn from(CallError { code, message, retryable, data, dispatched, .. }: CallError) -> Self {
        Self { class: "CallError".into(), code: Some(code), message, retryable, dispatched, data }
    }
}

impl From<RecordedError> for CallError {
    fn from(error: RecordedError) -> Self {
        let RecordedError { class, code, message, retryable, dispatched, data } = error;
        Self { retryable, dispatched, data, ..Self::new(code.unwrap_or(class), message) }
    }
}

fn default_class() -> String {
    "Error".into()
}

/// Reads `null` as a value, so that only an absent key is `None`.
pub fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(from).map(Some)
}
