//! What a caller may say about a call, beside its method and params.

use std::sync::Arc;
use std::time::Duration;

use lf_api::calls::CallQuery;
use lf_base::Secret;
use serde_json::value::RawValue;

#[derive(Clone, Default)]
pub struct Options {
    /// The connection to act as.
    pub using: Option<String>,
    /// The run that the call is part of.
    pub run: Option<String>,
    /// How long the caller will wait, if that is less than `callTimeout`.
    pub timeout: Option<Duration>,
    /// Set if no application asked for the call. Such a call is never recorded.
    pub is_internal: bool,
    pub redactor: Option<Arc<dyn Redactor>>,
}

impl From<CallQuery> for Options {
    fn from(CallQuery { using, run, timeout }: CallQuery) -> Self {
        Self { using, run, timeout, ..Self::default() }
    }
}

/// Keeps a call's own secrets out of logs and recordings. Its module's secrets are masked anyway.
pub trait Redactor: Send + Sync {
    fn secrets(&self) -> Vec<Secret>;
    /// The params as they may be recorded.
    fn args(&self) -> Box<RawValue>;
    /// The result as it may be recorded.
    fn result(&self, result: &RawValue) -> Box<RawValue>;
}
