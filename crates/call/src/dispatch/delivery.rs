//! Reads a module's response.

use bytes::Bytes;
use lf_protocol::{Answer, CallError, Signature};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::failure;
use crate::modules::{Instance, Lease};

/// A module's 2xx response, not yet read.
pub struct Delivery {
    instance: Lease,
    signature: Option<&'static Signature>,
    body: Bytes,
}

impl Delivery {
    pub(super) fn new(instance: Lease, signature: Option<&'static Signature>, body: Bytes) -> Self {
        Self { instance, signature, body }
    }

    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    /// Checks the envelope but not the result, because a cost counts even if the result is invalid.
    pub fn answer(&self, method: &str) -> Result<Answer<'_>, CallError> {
        Answer::parse(&self.body)
            .map_err(|malformed| self.invalid(format_args!("{method}: the answer's {malformed}")))
    }

    /// The body as it came, with no copy, if it is a plain result that a caller may see whole.
    pub fn verbatim(&self, answer: &Answer<'_>) -> Option<Bytes> {
        // A result of null may have been left out, and a byte order mark must not be passed on.
        let has_result = answer.outcome.is_ok_and(|result| result.get() != "null");
        (has_result && answer.credential_update.is_none() && self.body.starts_with(b"{"))
            .then(|| self.body.clone())
    }

    /// The module's own `error`, with its secrets masked.
    pub fn error(&self, error: &RawValue) -> CallError {
        let masked = self.instance.mask.json(error);
        CallError::deserialize(masked.as_deref().unwrap_or(error))
            .unwrap_or_else(|error| self.invalid(error))
    }

    /// An `invalid_result` for a fault that the caller has found in the answer.
    pub fn invalid(&self, problem: impl std::fmt::Display) -> CallError {
        failure::invalid(&self.instance, problem)
    }

    pub fn check_result(&self, answer: &Answer<'_>) -> Result<(), CallError> {
        let (Some(signature), Ok(result)) = (self.signature, answer.outcome) else { return Ok(()) };
        signature.check_result(result).map_err(|malformed| self.invalid(malformed))
    }
}
