//! Carries a message through an `Archive`, whose callbacks can fail only with a call's error.

use anyhow::anyhow;
use lf_protocol::{CallError, code};

pub(super) fn failure(message: impl ToString) -> CallError {
    CallError::new(code::MODULE_ERROR, message.to_string())
}

pub(super) fn without_code(error: CallError) -> anyhow::Error {
    anyhow!(error.message)
}
