//! A tool's failure, in terms that tell an agent what it may do next.

use lf_api::actions::{ActionOutcome, ActionStatus, ErrorClass};
use lf_protocol::{CallError, code};
use serde::Serialize;
use serde_json::Value;

const UNKNOWN: &str = "The change may or may not have been made. Do not repeat this call: first \
    read what it would have changed, or ask the user.";
const UNKNOWN_WITH_KEY: &str = "The change may or may not have been made. Repeat it only through \
    `run`, with this `idempotencyKey`, so that it takes effect once.";
const RETRY: &str = "Nothing was changed. The same call may succeed later.";
const DO_NOT_RETRY: &str = "Nothing was changed. The same call would fail again.";
const MODULE_FAILED: &str = "The module received the call and reported this error. Unless the \
    error rules it out, check that nothing was changed before you try again.";
/// The code of an action whose module reported success, with an output of the wrong type.
const INVALID_OUTPUT: &str = "invalid_output";

pub type Result<T, E = Box<Failure>> = std::result::Result<T, E>;

/// The keys that matter most come first, since a long answer is cut at its end.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    outcome: Outcome,
    advice: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<f64>,
    error: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Box<Value>>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Unchanged,
    Failed,
    Unknown,
}

impl Failure {
    /// A call that could change nothing: it only reads, or it was not sent.
    pub fn harmless(error: CallError) -> Box<Self> {
        // A read that got no answer is safe to repeat, whatever holds for calls in general.
        let is_lost = matches!(&*error.code, code::TIMEOUT | code::TRANSPORT);
        let advice = if error.retryable || is_lost { RETRY } else { DO_NOT_RETRY };
        Self::new(Outcome::Unchanged, advice, error)
    }

    pub fn bad_request(message: impl Into<String>) -> Box<Self> {
        Self::harmless(CallError::new(code::BAD_REQUEST, message.into()))
    }

    pub fn of_write(error: CallError) -> Box<Self> {
        if error.dispatched == Some(false) {
            Self::harmless(error)
        } else if lf_client::Error::Call(error.clone()).is_outcome_unknown() {
            Self::new(Outcome::Unknown, UNKNOWN, error)
        } else {
            Self::new(Outcome::Failed, MODULE_FAILED, error)
        }
    }

    /// An action that has not succeeded.
    pub fn of_action(outcome: ActionOutcome, is_read_only: bool) -> Box<Self> {
        let ActionOutcome { status, code, class, message, details, idempotency_key, .. } = outcome;
        let error = CallError {
            retryable: class == Some(ErrorClass::Retryable),
            data: details,
            ..CallError::new(code.unwrap_or_default(), message.unwrap_or_default())
        };
        let may_have_written =
            !is_read_only && (status == ActionStatus::Ambiguous || error.code == INVALID_OUTPUT);
        if !may_have_written {
            return Self::harmless(error);
        }
        let advice = if idempotency_key.is_some() { UNKNOWN_WITH_KEY } else { UNKNOWN };
        Box::new(Self { idempotency_key, ..*Self::new(Outcome::Unknown, advice, error) })
    }

    fn new(outcome: Outcome, advice: &'static str, error: CallError) -> Box<Self> {
        Box::new(Self {
            outcome,
            advice,
            idempotency_key: None,
            retry_after_seconds: error.retry_after.map(|pause| pause.as_secs_f64()),
            error: error.code,
            message: error.message,
            details: error.data,
        })
    }
}
