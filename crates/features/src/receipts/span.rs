//! The span of one delivery of a receipt.

use lf_api::receipts::Receipt;
use lf_protocol::CallError;
use lf_trace::{Span, SpanKind};

use super::failure::Rejection;

/// Starts a span that links to the receipt's cause, and that the receipt names from now on. It is
/// no child of the cause, since it may come days later, and a webhook may cause thousands.
pub fn start(receipt: &mut Receipt, verb: &str) -> Span {
    let span = Span::start(SpanKind::Producer, format_args!("{} {verb}", receipt.module));
    span.set_text("lf.module", &receipt.module);
    span.set_text("lf.listen", &receipt.listen);
    span.set_text("lf.receipt.id", &receipt.id);
    span.set("lf.receipt.attempts", i64::from(receipt.attempts));
    if let Some(cause) = std::mem::replace(&mut receipt.traceparent, span.traceparent()) {
        span.link(&cause);
    }
    span
}

pub fn fail(span: &Span, error: &anyhow::Error) {
    span.fail(match error.downcast_ref() {
        Some(Rejection { status, .. }) => status.as_str(),
        None if error.is::<CallError>() => "plugin_failed",
        None => "unreachable",
    });
}
