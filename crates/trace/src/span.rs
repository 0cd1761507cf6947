//! A span, and the ways in which its context travels: in a task, in headers and in the store.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::OnceLock;

use futures_util::future::Either;
use http::{HeaderMap, HeaderValue};
use opentelemetry::context::{FutureExt, WithContext};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, SpanKind, SpanRef, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_http::HeaderInjector;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;

use crate::headers::{PARENT, STATE, trace_headers};

/// Unset while tracing is off.
pub static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// A span of this host's, which ends when its last holder drops it, or a reference to another's.
/// It is empty while tracing is off, and then does nothing.
pub struct Span(Option<Context>);

impl Span {
    /// Starts a child of the span in whose [scope](Self::scope) this runs, or else a new trace.
    pub fn start(kind: SpanKind, name: impl Display) -> Self {
        Self::current().child(kind, name)
    }

    /// The span in whose [scope](Self::scope) this runs.
    pub fn current() -> Self {
        Self::if_tracing(Context::current)
    }

    /// The span that a request's headers name, or else the current one.
    pub fn of_request(headers: &HeaderMap) -> Self {
        Self::if_tracing(|| {
            let valid =
                trace_headers(|name| headers.get_all(name).iter().map(HeaderValue::as_bytes));
            let text = |name| valid.get(name).and_then(|value| value.to_str().ok());
            extract(text(PARENT), text(STATE))
        })
    }

    /// The span whose [`traceparent`](Self::traceparent) was stored, or else the current one.
    pub fn stored(traceparent: Option<&str>) -> Self {
        Self::if_tracing(|| extract(traceparent, None))
    }

    fn if_tracing(context: impl FnOnce() -> Context) -> Self {
        Self(TRACER.get().map(|_| context()))
    }

    pub fn child(&self, kind: SpanKind, name: impl Display) -> Self {
        Self(self.0.as_ref().zip(TRACER.get()).map(|(parent, tracer)| {
            let builder = SpanBuilder::from_name(name.to_string()).with_kind(kind);
            parent.with_span(builder.start_with_context(tracer, parent))
        }))
    }

    /// Makes this the current span while `work` runs. A task that `work` spawns does not inherit it.
    pub fn scope<F: Future>(&self, work: F) -> Either<WithContext<F>, F> {
        match &self.0 {
            Some(context) => Either::Left(work.with_context(context.clone())),
            None => Either::Right(work),
        }
    }

    /// Whether the span is going to be exported, and so is worth describing.
    pub fn is_recording(&self) -> bool {
        self.0.as_ref().is_some_and(|context| context.span().is_recording())
    }

    fn record(&self, change: impl FnOnce(SpanRef<'_>)) {
        if let Some(span) = self.0.as_ref().map(Context::span).filter(SpanRef::is_recording) {
            change(span);
        }
    }

    pub fn rename(&self, name: impl Display) {
        self.record(|span| span.update_name(name.to_string()));
    }

    /// Adds an attribute. No payload, secret or error message may go in one.
    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        self.record(|span| span.set_attribute(KeyValue::new(key, value)));
    }

    /// As [`set`](Self::set), for text, which is copied only if the span is recording.
    pub fn set_text(&self, key: &'static str, text: &str) {
        self.record(|span| span.set_attribute(KeyValue::new(key, text.to_owned())));
    }

    /// Marks the span as failed. It takes a code, since an error's message may quote a payload.
    pub fn fail(&self, code: &str) {
        self.set_text("error.type", code);
        self.record(|span| span.set_status(Status::error(code.to_owned())));
    }

    /// Links the span to the one whose [`traceparent`](Self::traceparent) was stored.
    pub fn link(&self, traceparent: &str) {
        self.record(|span| {
            span.add_link(
                extract(Some(traceparent), None).span().span_context().clone(),
                Vec::new(),
            );
        });
    }

    /// Ends the span now, whoever still holds it.
    pub fn end(&self) {
        self.record(|span| span.end());
    }

    /// The headers that make this span the parent of a request's receiver. `None` while tracing is off.
    pub fn headers(&self) -> Option<HeaderMap> {
        let (context, mut headers) = (self.0.as_ref()?, HeaderMap::new());
        TraceContextPropagator::new().inject_context(context, &mut HeaderInjector(&mut headers));
        if headers.get(STATE).is_some_and(HeaderValue::is_empty) {
            headers.remove(STATE);
        }
        Some(headers)
    }

    /// The span's identity, in the form of the W3C header.
    pub fn traceparent(&self) -> Option<String> {
        Some(self.headers()?.get(PARENT)?.to_str().ok()?.to_owned())
    }
}

/// The current context, with the span of `parent` in place of its own if that is valid.
fn extract(parent: Option<&str>, state: Option<&str>) -> Context {
    let field = |(name, value): (&str, Option<&str>)| Some((name.to_owned(), value?.to_owned()));
    let fields: HashMap<_, _> =
        [(PARENT, parent), (STATE, state)].into_iter().filter_map(field).collect();
    TraceContextPropagator::new().extract(&fields)
}
