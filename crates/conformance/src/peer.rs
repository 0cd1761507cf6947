//! The module under test, as a check sees it.

use futures_util::future::LocalBoxFuture;
use lf_protocol::CallError;
use serde_json::value::RawValue;

use super::report::Checked;

/// Anything that answers calls: a process, an address, or a bundled module in this process.
pub trait Peer {
    /// Sends `params` unchecked, once, with the install's settings and within a deadline.
    ///
    /// The outer error is an answer that breaks the protocol, or none at all. The inner one is the
    /// module's own. A result has passed the method's signature.
    fn call<'a>(
        &'a self,
        method: &'a str,
        params: &'a RawValue,
    ) -> LocalBoxFuture<'a, Checked<Result<Box<RawValue>, CallError>>>;
}
