//! What a run has spent, and how it ended.

use lf_protocol::CallError;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// What a run has spent.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct Spend {
    /// The sum of the lines, in millionths of a US dollar.
    pub microdollars: u64,
    /// Oldest first. Past 200, a cost joins the last line with its label, or one labelled `(other)`.
    pub lines: Vec<CostLine>,
    /// The first 50 different warnings of its plugins, each cut to 300 bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One thing that was paid for.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[cfg_attr(not(feature = "host"), non_exhaustive)]
pub struct CostLine {
    /// In millionths of a US dollar.
    pub microdollars: u64,
    /// As the module gave it, with secrets masked and cut to 128 bytes.
    pub label: String,
}

/// An error. The format has the first three keys; the rest let a stand-in fail as its module did.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct RecordedError {
    #[serde(default = "plain_class")]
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
#[serde(rename_all = "lowercase", try_from = "EndingKeys")]
pub enum Ending {
    Result(Box<RawValue>),
    Failure(RecordedError),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EndingKeys {
    #[serde(default, deserialize_with = "present")]
    result: Option<Box<RawValue>>,
    failure: Option<RecordedError>,
}

/// The refusal of a run that has both a result and a failure, or neither.
pub const ONE_ENDING: &str = "expected exactly one of `result` and `failure`";

impl TryFrom<EndingKeys> for Ending {
    type Error = &'static str;

    fn try_from(keys: EndingKeys) -> Result<Self, Self::Error> {
        match (keys.result, keys.failure) {
            (Some(result), None) => Ok(Self::Result(result)),
            (None, Some(failure)) => Ok(Self::Failure(failure)),
            _ => Err(ONE_ENDING),
        }
    }
}

impl From<CallError> for RecordedError {
    fn from(CallError { code, message, retryable, data, dispatched, .. }: CallError) -> Self {
        Self { class: "CallError".into(), code: Some(code), message, retryable, dispatched, data }
    }
}

impl From<RecordedError> for CallError {
    fn from(
        RecordedError { class, code, message, retryable, dispatched, data }: RecordedError,
    ) -> Self {
        Self { retryable, dispatched, data, ..Self::new(code.unwrap_or(class), message) }
    }
}

fn plain_class() -> String {
    "Error".into()
}

/// Tells `null` from absent.
pub fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(from).map(Some)
}
