//! The metrics as Prometheus reads them.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::series::ModuleMetrics;

/// How a scrape is written. The samples are the same in both formats.
#[derive(Clone, Copy)]
pub enum Format {
    OpenMetrics,
    /// Prometheus's older format, which is the only one that `promtool` reads.
    Text,
}

impl Format {
    /// The format for a request with this `Accept` header.
    pub fn accepted_by(accept: &str) -> Self {
        let accept = accept.to_ascii_lowercase();
        let is_text = accept.contains("text/plain") && !accept.contains("openmetrics-text");
        if is_text { Self::Text } else { Self::OpenMetrics }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Text => prometheus_text::CONTENT_TYPE,
        }
    }
}

/// A metric that the host has read from one of its parts, at the time of a scrape.
#[derive(Debug)]
pub struct Family {
    name: String,
    help: &'static str,
    is_counter: bool,
    samples: BTreeMap<Vec<(&'static str, String)>, u64>,
}

impl Family {
    pub fn gauge(name: impl Into<String>, help: &'static str) -> Self {
        Self { name: name.into(), help, is_counter: false, samples: BTreeMap::new() }
    }

    /// The samples' names get `_total` after `name`.
    pub fn counter(name: impl Into<String>, help: &'static str) -> Self {
        Self { is_counter: true, ..Self::gauge(name, help) }
    }

    /// Adds samples. Those with the same labels are summed.
    pub fn with<'a, const LABELS: usize>(
        mut self,
        samples: impl IntoIterator<Item = ([(&'static str, &'a str); LABELS], impl Into<u64>)>,
    ) -> Self {
        for (labels, value) in samples {
            let labels = labels.map(|(name, value)| (name, value.to_owned()));
            let sum = self.samples.entry(labels.into()).or_default();
            *sum = sum.saturating_add(value.into());
        }
        self
    }

    fn encode(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let kind = if self.is_counter { Counter } else { Gauge };
        let mut family = out.encode_descriptor(&self.name, self.help, None, kind)?;
        self.samples.iter().try_for_each(|(labels, &value)| {
            let sample = family.encode_family(labels)?;
            match self.is_counter {
                true => ConstCounter::new(value).encode(sample),
                false => ConstGauge::new(value).encode(sample),
            }
        })
    }
}

#[derive(Debug)]
pub struct Scrape {
    pub calls: BTreeMap<String, ModuleMetrics>,
    pub families: Vec<Family>,
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        self.encode_calls(&mut out)?;
        self.families.iter().try_for_each(|family| family.encode(&mut out))
    }
}

impl Scrape {
    pub fn into_text(self, format: Format) -> Result<String, fmt::Error> {
        let (mut registry, mut out) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        match format {
            Format::OpenMetrics => text::encode(&mut out, &registry)?,
            Format::Text => prometheus_text::encode(&mut out, &registry)?,
        }
        Ok(out)
    }

    fn encode_calls(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let modules = self.calls.iter().map(|(name, metrics)| (("module", name.as_str()), metrics));
        let methods = modules.clone().flat_map(|(module, metrics)| {
            metrics.methods.iter().map(move |(name, series)| (module, ("method", &**name), series))
        });
        let calls = methods.clone().flat_map(|(module, method, series)| {
            series.counts().map(move |(outcome, count)| {
                ([module, method, ("outcome", outcome.name())], ConstCounter::new(count))
            })
        });
        family(out, Counter, "lf_calls", "Calls, by how they ended.", calls)?;
        let latencies =
            methods.map(|(module, method, series)| ([module, method], series.latency.clone()));
        family(out, Histogram, "lf_call_duration_seconds", "How long callers waited.", latencies)?;
        let waits = modules
            .clone()
            .filter_map(|(module, metrics)| Some(([module], metrics.limiter_waits.clone()?)));
        family(out, Histogram, "lf_limiter_wait_seconds", "How long limits held calls.", waits)?;
        let costs =
            modules.map(|(module, metrics)| ([module], ConstCounter::new(metrics.microdollars)));
        family(out, Counter, "lf_cost_microdollars", "What calls have cost.", costs)
    }
}

/// Writes a metric's description, and then each of its samples.
fn family<'a, const LABELS: usize>(
    out: &mut DescriptorEncoder,
    kind: MetricType,
    name: &str,
    help: &str,
    mut samples: impl Iterator<Item = ([(&'a str, &'a str); LABELS], impl EncodeMetric)>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, kind)?;
    samples.try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
}
