//! The spans of a host, and their export to an OpenTelemetry receiver.
//!
//! Until an [`Exporter`] has been started, every [`Span`] is empty and costs no allocation.

mod exporter;
mod headers;
mod queue;
mod settings;
mod span;
mod transport;

pub use exporter::Exporter;
pub use headers::trace_headers;
pub use opentelemetry::trace::SpanKind;
pub use settings::{Batching, Sampling, Settings};
pub use span::Span;
