//! The metrics as Prometheus reads them.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::series::ModuleMetrics;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the supervisor knows of a module at the time of a scrape.
#[derive(Debug)]
pub struct Gauges {
    pub module: String,
    pub ready: bool,
    pub restarts: u64,
    pub memory: Option<u64>,
}

/// A listen's receipts at the time of a scrape.
#[derive(Debug)]
pub struct Backlog {
    pub listen: String,
    pub pending: u64,
    pub dead: u64,
}

#[derive(Debug)]
pub struct Scrape {
    pub calls: BTreeMap<String, ModuleMetrics>,
    pub gauges: Vec<Gauges>,
    pub backlogs: Vec<Backlog>,
    pub dropped_log_lines: u64,
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        self.encode_calls(&mut out)?;
        self.encode_modules(&mut out)?;
        let listens = || self.backlogs.iter().map(|queue| ([("listen", &*queue.listen)], queue));
        let pending = listens().map(|(labels, backlog)| (labels, ConstGauge::new(backlog.pending)));
        family(&mut out, Gauge, "lf_receipts_pending", "Receipts still to be delivered.", pending)?;
        let dead = listens().map(|(labels, backlog)| (labels, ConstGauge::new(backlog.dead)));
        family(&mut out, Gauge, "lf_receipts_dead", "Receipts that were given up on.", dead)?;
        let help = "Log lines lost to a stalled output.";
        let dropped = out.encode_descriptor("lf_log_lines_dropped", help, None, Counter)?;
        ConstCounter::new(self.dropped_log_lines).encode(dropped)
    }
}

impl Scrape {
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

    fn encode_modules(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let modules = || self.gauges.iter().map(|gauges| ([("module", &*gauges.module)], gauges));
        let ready =
            modules().map(|(labels, gauges)| (labels, ConstGauge::new(u32::from(gauges.ready))));
        family(out, Gauge, "lf_module_ready", "1 while the module takes calls.", ready)?;
        let restarts =
            modules().map(|(labels, gauges)| (labels, ConstCounter::new(gauges.restarts)));
        family(out, Counter, "lf_module_restarts", "Starts after the first.", restarts)?;
        let memory = modules()
            .filter_map(|(labels, gauges)| Some((labels, ConstGauge::new(gauges.memory?))));
        family(out, Gauge, "lf_module_memory_bytes", "Resident memory of its processes.", memory)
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
