//! A mock receiver of OTLP over HTTP.

use std::collections::BTreeMap;
use std::io::Read;

use flate2::read::GzDecoder;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1 as otlp;
use prost::Message;

use crate::harness::{Project, wait_for};
use crate::outbound::peers::{Request, Server};

pub struct Receiver(pub Server);

/// Spans name each other as a sampled `traceparent` does.
#[derive(Debug)]
pub struct Span {
    pub name: String,
    pub traceparent: String,
    pub parent: Option<String>,
    pub links: Vec<String>,
    /// With those of the resource.
    pub attributes: BTreeMap<String, String>,
    pub has_failed: bool,
}

impl Receiver {
    pub fn new() -> Self {
        Self(Server::answering(200))
    }

    /// Has the project export each span here as soon as it ends.
    pub fn tracing(&self, project: Project) -> Project {
        project.env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.0.url).env("OTEL_BSP_SCHEDULE_DELAY", "0")
    }

    pub fn spans(&self) -> Vec<Span> {
        let resources =
            self.0.seen().into_iter().flat_map(|request| decode(&request).resource_spans);
        let spans = resources.flat_map(|group| {
            let resource = group.resource.unwrap().attributes;
            let spans = group.scope_spans.into_iter().flat_map(|scope| scope.spans);
            spans.map(move |span| Span::of(span, &resource))
        });
        spans.collect()
    }

    /// Waits for `N` spans with this name, and gives them in the order in which they ended.
    #[track_caller]
    pub fn named<const N: usize>(&self, name: &str) -> [Span; N] {
        wait_for(&format!("{N} spans are named `{name}`"), || {
            Vec::from_iter(self.spans().into_iter().filter(|span| span.name == name))
                .try_into()
                .ok()
        })
    }

    /// All that was sent, as text.
    pub fn text(&self) -> String {
        self.0.seen().into_iter().map(|request| request.body).collect()
    }
}

impl Span {
    fn of(span: otlp::Span, resource: &[KeyValue]) -> Self {
        let header = |trace, span| format!("00-{}-{}-01", hex::encode(trace), hex::encode(span));
        let parent = Some(&span.parent_span_id).filter(|id| !id.is_empty());
        let attribute = |KeyValue { key, value, .. }: &KeyValue| {
            let text = match value.clone().unwrap().value.unwrap() {
                Value::StringValue(text) => text,
                Value::IntValue(number) => number.to_string(),
                Value::BoolValue(flag) => flag.to_string(),
                other => format!("{other:?}"),
            };
            (key.clone(), text)
        };
        Self {
            traceparent: header(&span.trace_id, &span.span_id),
            parent: parent.map(|id| header(&span.trace_id, id)),
            links: span.links.iter().map(|link| header(&link.trace_id, &link.span_id)).collect(),
            attributes: span.attributes.iter().chain(resource).map(attribute).collect(),
            has_failed: span
                .status
                .is_some_and(|status| status.code() == otlp::status::StatusCode::Error),
            name: span.name,
        }
    }

    #[track_caller]
    pub fn assert_has(&self, attributes: &[(&str, &str)]) -> &Self {
        for (key, value) in attributes {
            assert_eq!(
                self.attributes.get(*key).map(String::as_str),
                Some(*value),
                "{key} of {self:?}"
            );
        }
        self
    }

    #[track_caller]
    pub fn assert_child_of(&self, parent: &str) -> &Self {
        assert_eq!(self.parent.as_deref(), Some(parent), "{self:?}");
        self
    }
}

fn decode(request: &Request) -> ExportTraceServiceRequest {
    assert_eq!(request.headers["content-type"], "application/x-protobuf");
    let mut bytes = request.bytes.clone();
    if request.headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip") {
        bytes.clear();
        GzDecoder::new(&*request.bytes).read_to_end(&mut bytes).unwrap();
    }
    ExportTraceServiceRequest::decode(&*bytes).unwrap()
}
