//! What a call's span says: what the history does, without payloads or an error's message.

use lf_api::history::CallRecord;
use lf_trace::Span;

use super::entry::Entry;

impl Entry {
    pub(crate) fn end_span(&self, span: &Span, is_failure: bool) {
        if !span.is_recording() {
            return;
        }
        let CallRecord {
            id, module, method, connection, token, run, outcome, error, timings, ..
        } = self.summary();
        span.rename(format!("{module} {method}").trim_end());
        if is_failure {
            span.fail(error.as_ref().map_or(&outcome, |error| &error.code));
        }
        span.set("lf.call.id", id);
        span.set("lf.module", module);
        span.set("lf.method", method);
        span.set("lf.outcome", outcome);
        span.set("lf.call.dispatched", self.is_dispatched);
        span.set("lf.call.waiting_ms", timings.waiting_ms);
        span.set("lf.call.refresh_ms", timings.refresh_ms);
        span.set("lf.call.module_ms", timings.module_ms);
        for (key, name) in [("lf.connection", connection), ("lf.token", token), ("lf.run", run)] {
            name.into_iter().for_each(|name| span.set(key, name));
        }
        span.end();
    }
}
