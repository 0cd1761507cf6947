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

/// What the supervisor knows of a module or a process at the time of a scrape.
#[derive(Debug)]
pub struct Gauges {
    pub name: String,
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
    pub modules: Vec<Gauges>,
    pub processes: Vec<Gauges>,
    pub backlogs: Vec<Backlog>,
    pub dropped_log_lines: u64,
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        self.encode_calls(&mut out)?;
        encode_gauges(&mut out, "module", "1 while the module takes calls.", &self.modules)?;
        let help = "1 while the process is ready, or once a one-off has succeeded.";
        encode_gauges(&mut out, "process", help, &self.processes)?;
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
}

/// `noun` is both a part of each metric's name and its label.
fn encode_gauges(
    out: &mut DescriptorEncoder,
    noun: &str,
    ready_help: &str,
    all: &[Gauges],
) -> fmt::Result {
    let each = || all.iter().map(|gauges| ([(noun, &*gauges.name)], gauges));
    let ready = each().map(|(labels, gauges)| (labels, ConstGauge::new(u32::from(gauges.ready))));
    family(out, Gauge, &format!("lf_{noun}_ready"), ready_help, ready)?;
    let restarts = each().map(|(labels, gauges)| (labels, ConstCounter::new(gauges.restarts)));
    family(out, Counter, &format!("lf_{noun}_restarts"), "Starts after the first.", restarts)?;
    let memory =
        each().filter_map(|(labels, gauges)| Some((labels, ConstGauge::new(gauges.memory?))));
    let help = "Resident memory of its processes.";
    family(out, Gauge, &format!("lf_{noun}_memory_bytes"), help, memory)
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
