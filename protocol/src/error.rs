//! The ways a call fails, inside an envelope and outside one.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The values of [`CallError::code`] that the protocol or `lf` gives a meaning. A module may use
/// others.
pub mod code {
    /// The module has no such method, or the method is optional and the manifest does not list it.
    pub const METHOD_NOT_IMPLEMENTED: &str = "method_not_implemented";
    /// The params are wrong. The message reads `<method>: <path>: <problem>`.
    pub const BAD_REQUEST: &str = "bad_request";
    /// The request's version is not `"2"`.
    pub const PROTOCOL_VERSION: &str = "protocol_version";
    /// An adapter or plugin failed. Use it when no other code fits.
    pub const ADAPTER_ERROR: &str = "adapter_error";
    /// A core module failed.
    pub const MODULE_ERROR: &str = "module_error";
    /// The provider refused the request's credential. If `lf` can refresh the credential, it does
    /// so and sends the call once more.
    pub const CREDENTIAL_REFUSED: &str = "credential_refused";
    /// Authentication failed. In an answer, it has the effect of `credential_refused`.
    pub const UNAUTHORIZED: &str = "unauthorized";
    /// From `lf`: the module is stopped, failed, unreachable or not ready in time.
    pub const MODULE_UNAVAILABLE: &str = "module_unavailable";
    /// From `lf`: the module answered with a status other than 2xx, or the connection broke.
    pub const TRANSPORT: &str = "transport";
    /// From `lf`: the deadline passed, before or after the call was sent.
    pub const TIMEOUT: &str = "timeout";
    /// From `lf`: the answer has the wrong shape. The message names the method and the path.
    pub const INVALID_RESULT: &str = "invalid_result";
    /// From `lf`: a limit would hold the call past its deadline.
    pub const RATE_LIMITED: &str = "rate_limited";
    /// From `lf`: too many calls are waiting already.
    pub const OVERLOADED: &str = "overloaded";
    /// From `lf`: the module declares credentials, and the call has no connection to use.
    pub const CREDENTIAL_MISSING: &str = "credential_missing";
    /// From `lf`: the call's run has spent all that it may.
    pub const COST_CAP_EXCEEDED: &str = "cost_cap_exceeded";
    /// From `lf`: `deleteRecord` was called for a type that does not say `deletable`.
    pub const DELETE_NOT_DECLARED: &str = "delete_not_declared";
    /// The `ocr` slot was given something other than a PDF or an image.
    pub const UNSUPPORTED_TYPE: &str = "unsupported_type";
}

/// The `error` of an answer that says `ok: false`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct CallError {
    /// A word for programs to match: one of the protocol's error codes, or one of the module's own.
    ///
    /// The protocol's are in [`code`].
    pub code: String,
    /// What went wrong, for people.
    pub message: String,
    /// Whether the same call may succeed if it is made again.
    #[serde(default, deserialize_with = "crate::wire::null_as_default")]
    pub retryable: bool,
    /// Whatever else the module reports about the failure.
    ///
    /// It is boxed, to keep every `Result` that holds this error small.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
    /// Set only by `lf`, on a failure that it found itself: `false` if the module cannot have seen
    /// the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatched: Option<bool>,
    /// How long to wait before calling again. On the wire it is beside the error, as the answer's
    /// `retryAfter`.
    #[serde(skip)]
    pub retry_after: Option<std::time::Duration>,
    /// What the call spent although it failed. On the wire it is beside the error, as the answer's
    /// `cost`.
    #[serde(skip)]
    pub cost: Option<Box<Value>>,
}

impl CallError {
    /// An error that is not retryable.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            retryable: false,
            data: None,
            dispatched: None,
            retry_after: None,
            cost: None,
        }
    }

    /// The whole body of an answer that fails with this error.
    #[doc(hidden)]
    pub fn to_answer(&self) -> Vec<u8> {
        let mut answer = json!({ "ok": false, "error": self });
        if let Some(delay) = self.retry_after {
            answer["retryAfter"] = delay.as_secs_f64().into();
        }
        if let Some(cost) = &self.cost {
            answer["cost"] = Value::clone(cost);
        }
        answer.to_string().into_bytes()
    }
}

/// The body of a status other than 2xx, which is not an envelope.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// A word for programs to match.
    pub error: String,
    /// What went wrong, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// JSON that is not what the protocol asks for. It reads `<method>: <path>: <problem>`.
///
/// It names the type of a wrong value, never the value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Malformed {
    /// The method whose params or result these are; none for a fault in the envelope.
    pub method: Option<&'static str>,
    /// Where the fault is, as in `position.identity.recordId` or `[0].position`.
    pub path: String,
    /// What is wrong there.
    pub problem: String,
}

impl Malformed {
    pub(crate) fn new(path: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { method: None, path: path.into(), problem: problem.into() }
    }

    pub(crate) fn in_method(self, method: &'static str) -> Self {
        Self { method: Some(method), ..self }
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(method) = self.method {
            write!(f, "{method}: ")?;
        }
        write!(f, "{}: {}", self.path, self.problem)
    }
}

/// Text that is not a valid address, duration, name or the like. The message says how to fix it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

impl ParseError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// Makes untrusted text safe for a message: short, on one line, and free of control characters.
pub(crate) fn excerpt(text: &str) -> String {
    clip(text, 80)
}

/// An [`excerpt`] of up to `max_chars` characters.
pub(crate) fn clip(text: &str, max_chars: usize) -> String {
    let mut excerpt = String::new();
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == max_chars => return excerpt + "…",
            _ if c.is_control() => excerpt.extend(c.escape_default()),
            _ => excerpt.push(c),
        }
    }
    excerpt
}
