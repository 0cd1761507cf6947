//! The module under test, as a check sees it.

use futures_util::future::BoxFuture;
use lf_protocol::CallError;
use serde_json::value::RawValue;

use crate::report::CheckResult;

/// A module's result, or its own error.
pub type Outcome = Result<Box<RawValue>, CallError>;
pub type CallFuture<'a> = BoxFuture<'a, CheckResult<Outcome>>;

/// Anything that answers calls: a process, an address, or a bundled module in this process.
pub trait Peer: Sync {
    /// Sends `params` unchecked, once, with the install's settings and within a deadline.
    ///
    /// The outer error means that there was no answer, or one that breaks the protocol. The inner
    /// error is the module's own. A result has been checked against the method's signature.
    fn call_raw<'a>(&'a self, method: &'a str, params: &'a RawValue) -> CallFuture<'a>;
}
