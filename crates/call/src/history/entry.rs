//! A call as the history keeps it, and as it is shown.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use lf_api::history::{CallFailure, CallRecord, CallTimings, Captured};

use super::capture::Capture;
use super::id::CallId;
use crate::dispatch::Spent;
use crate::metrics::{CallName, Outcome};
use crate::scope::ScopedToken;

/// For a method, a connection, a run or an error's code, any of which a caller or a module may make up.
const MAX_NAME: usize = 256;
const MAX_MESSAGE: usize = 2000;

/// Every call writes one of these over one that has left the processor's cache, so its size counts.
pub struct Entry {
    pub id: CallId,
    pub ended_at: SystemTime,
    pub spent: Spent,
    pub name: Arc<CallName>,
    pub connection: Option<Box<str>>,
    pub is_internal: bool,
    pub is_dispatched: bool,
    pub outcome: Outcome,
    pub extras: Option<Box<Extras>>,
}

/// What most calls have none of.
#[derive(Default)]
pub struct Extras {
    pub token: Option<Arc<ScopedToken>>,
    pub run: Option<String>,
    pub error: Option<CallFailure>,
    pub capture: Option<Capture<Captured>>,
}

pub fn name(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_NAME)].to_owned()
}

/// Both texts must have been masked.
pub fn failure(code: &str, message: &str) -> CallFailure {
    let kept = &message[..message.floor_char_boundary(MAX_MESSAGE)];
    let ending = if kept.len() < message.len() { "…" } else { "" };
    CallFailure { code: name(code), message: format!("{kept}{ending}") }
}

impl Entry {
    /// Without what was captured.
    pub(super) fn summary(&self) -> CallRecord {
        let millis = |nanos: u64| (nanos / 1000) as f64 / 1000.0;
        let (took, none) = (Duration::from_nanos(self.spent.total), Extras::default());
        let Extras { token, run, error, capture } = self.extras.as_deref().unwrap_or(&none);
        let [waiting_ms, limiter_ms, refresh_ms, module_ms] = self.spent.phases.map(millis);
        CallRecord {
            id: self.id.to_string(),
            started_at: Timestamp::try_from(self.ended_at - took).unwrap_or_default(),
            module: self.name.module.clone(),
            method: self.name.method.clone(),
            connection: self.connection.as_deref().map(Into::into),
            token: token.as_ref().map(|token| token.name().into()),
            run: run.clone(),
            internal: self.is_internal,
            outcome: self.outcome.name().into(),
            dispatched: self.is_dispatched,
            error: error.clone(),
            timings: CallTimings {
                total_ms: millis(self.spent.total),
                waiting_ms,
                limiter_ms,
                refresh_ms,
                module_ms,
            },
            captured: capture.is_some(),
            params: None,
            result: None,
            command: None,
        }
    }

    pub(super) fn whole(&self) -> CallRecord {
        let Some(Extras { capture: Some(Capture { params, result }), .. }) = self.extras.as_deref()
        else {
            return self.summary();
        };
        let command = (!params.cut).then(|| self.command(&params.text)).flatten();
        CallRecord {
            params: Some(params.clone()),
            result: result.clone(),
            command,
            ..self.summary()
        }
    }

    /// `None` if a name holds something that a terminal would act on.
    fn command(&self, params: &str) -> Option<String> {
        let mut words = vec!["lf".to_owned(), "call".into()];
        words.extend(self.connection.iter().map(|name| format!("--using={name}")));
        let operands =
            [self.name.module.clone(), self.name.method.clone(), escape_controls(params)];
        words.extend(operands.iter().any(|word| word.starts_with('-')).then(|| "--".into()));
        words.extend(operands);
        Some(shell_words::join(words)).filter(|line| !line.contains(char::is_control))
    }
}

/// Compact JSON can hold a control character only in a string, where an escape means the same.
fn escape_controls(json: &str) -> String {
    let escape = |c: char| if c.is_control() { format!("\\u{:04x}", c as u32) } else { c.into() };
    json.chars().map(escape).collect()
}
