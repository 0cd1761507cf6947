//! Turns tracing on, and runs the one task that exports spans.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use lf_protocol::Address;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::{Compression, Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, SpanExporter as _};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::queue::{Enqueue, Queue};
use crate::settings::{Sampling, Settings};
use crate::span::TRACER;
use crate::transport::{Attempt, Transport};

/// How long a shutdown waits for the last spans to be taken.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// Lost spans are reported at most this often.
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

pub struct Exporter {
    closing: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Exporter {
    /// Turns tracing on for the rest of this process.
    pub fn start(settings: &Settings) -> anyhow::Result<Self> {
        let attributes =
            settings.resource.clone().into_iter().map(|(key, value)| KeyValue::new(key, value));
        let resource = Resource::builder_empty()
            .with_detector(Box::new(TelemetryResourceDetector))
            .with_attributes(attributes)
            .build();
        let worker = Worker::new(settings, &resource).context("cannot export traces")?;
        let provider = SdkTracerProvider::builder()
            .with_resource(resource)
            .with_sampler(sampler(settings.sampling))
            .with_span_processor(Enqueue(Arc::clone(&worker.queue)))
            .build();
        let scope = InstrumentationScope::builder("lf").with_version(env!("CARGO_PKG_VERSION"));
        TRACER.get_or_init(|| provider.tracer_with_scope(scope.build()));
        tracing::info!("exporting traces to {}", worker.losses.receiver);
        let closing = CancellationToken::new();
        Ok(Self {
            task: AbortOnDropHandle::new(tokio::spawn(worker.run(closing.clone()))),
            closing,
        })
    }

    /// Exports the spans that are waiting, or gives up on them after [`FLUSH_TIMEOUT`].
    pub async fn finish(self) {
        self.closing.cancel();
        let _ = self.task.await;
    }
}

fn sampler(Sampling { ratio, follows_parent }: Sampling) -> Sampler {
    let by_ratio = Sampler::TraceIdRatioBased(ratio);
    if follows_parent { Sampler::ParentBased(Box::new(by_ratio)) } else { by_ratio }
}

struct Worker {
    queue: Arc<Queue>,
    exporter: SpanExporter,
    last_attempt: Arc<Mutex<Attempt>>,
    /// How many spans are being exported.
    in_flight: usize,
    losses: Losses,
}

impl Worker {
    fn new(settings: &Settings, resource: &Resource) -> anyhow::Result<Self> {
        let transport = Transport::new(settings)?;
        let last_attempt = Arc::clone(&transport.last);
        let mut builder = SpanExporter::builder()
            .with_http()
            .with_http_client(transport)
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(settings.endpoint.to_string())
            .with_timeout(settings.timeout);
        if settings.uses_gzip {
            builder = builder.with_compression(Compression::Gzip);
        }
        let mut exporter = builder.build()?;
        exporter.set_resource(resource);
        // The path or the query may hold a key.
        let origin = Address { path: "/".try_into()?, ..settings.endpoint.clone() };
        let receiver = origin.to_string().trim_end_matches('/').to_owned();
        let losses = Losses { receiver, ..Losses::default() };
        Ok(Self {
            queue: Queue::new(settings.batching),
            exporter,
            last_attempt,
            in_flight: 0,
            losses,
        })
    }

    async fn run(mut self, closing: CancellationToken) {
        let exporting = async {
            while !closing.is_cancelled() || self.queue.len() > 0 {
                closing.run_until_cancelled(self.queue.batch_is_due()).await;
                self.export_batch().await;
                self.losses.report_if_due();
            }
        };
        let given_up = async {
            closing.cancelled().await;
            sleep(FLUSH_TIMEOUT).await;
        };
        tokio::select! {
            () = exporting => {}
            () = given_up => {}
        }
        let left = self.in_flight + self.queue.len() + self.queue.take_dropped();
        self.losses.add(left, "the receiver had not taken them when lf stopped");
        self.losses.report();
    }

    async fn export_batch(&mut self) {
        let batch = self.queue.take_batch();
        if batch.is_empty() {
            return;
        }
        self.in_flight = batch.len();
        let exported = self.exporter.export(batch).await;
        let size = std::mem::take(&mut self.in_flight);
        let Attempt { problem, rejected } = std::mem::take(&mut *self.last_attempt.lock());
        let overflow = "they came faster than it took them; raise OTEL_BSP_MAX_QUEUE_SIZE, or set OTEL_TRACES_SAMPLER";
        self.losses.add(self.queue.take_dropped(), overflow);
        match exported {
            Ok(()) => {
                self.losses.add(rejected.min(size), "the receiver rejected them; see its log")
            }
            Err(_) => self.losses.add(size, &problem),
        }
    }
}

/// The spans that have been lost since the last line about that.
#[derive(Default)]
struct Losses {
    receiver: String,
    count: usize,
    last_reason: String,
    reported_at: Option<Instant>,
}

impl Losses {
    fn add(&mut self, count: usize, reason: &str) {
        if count > 0 {
            (self.count, self.last_reason) = (self.count + count, reason.into());
        }
    }

    fn report_if_due(&mut self) {
        if self.reported_at.is_none_or(|at| at.elapsed() >= REPORT_INTERVAL) {
            self.report();
        }
    }

    fn report(&mut self) {
        let Self { receiver, count: count @ 1.., last_reason, reported_at } = self else { return };
        let spans = if *count == 1 { "span" } else { "spans" };
        tracing::warn!("dropped {count} {spans} for {receiver}: {last_reason}");
        (*count, *reported_at) = (0, Some(Instant::now()));
    }
}
