//! The metrics as Prometheus reads them.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType::{Counter, Gauge, Histogram};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;

use super::{Metrics, ModuleMetrics};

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
struct Scrape {
    backlogs: Vec<Backlog>,
    calls: BTreeMap<String, ModuleMetrics>,
    gauges: Vec<Gauges>,
    dropped_log_lines: u64,
}

impl Metrics {
    pub fn encode(
        &self,
        gauges: Vec<Gauges>,
        backlogs: Vec<Backlog>,
        dropped_log_lines: u64,
    ) -> Result<String, fmt::Error> {
        let (mut registry, mut out) = (Registry::default(), String::new());
        registry.register_collector(Box::new(Scrape {
            calls: self.0.read().clone(),
            gauges,
            backlogs,
            dropped_log_lines,
        }));
        text::encode(&mut out, &registry).map(|()| out)
    }
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        self.encode_calls(&mut out)?;
        self.encode_costs(&mut out)?;
        self.encode_modules(&mut out)?;
        self.encode_backlogs(&mut out)?;
        let dropped = out.encode_descriptor(
            "lf_log_lines_dropped",
            "Log lines lost to a stalled output.",
            None,
            Counter,
        )?;
        ConstCounter::new(self.dropped_log_lines).encode(dropped)
    }
}

impl Scrape {
    fn encode_calls(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let series = self.calls.iter().flat_map(|(module, metrics)| {
            metrics.methods.iter().map(|(method, series)| {
                (("module", module.as_str()), ("method", method.as_str()), series)
            })
        });
        let mut calls =
            out.encode_descriptor("lf_calls", "Calls, by how they ended.", None, Counter)?;
        for (module, method, series) in series.clone() {
            for (outcome, count) in series.counts() {
                ConstCounter::new(count).encode(calls.encode_family(&[
                    module,
                    method,
                    ("outcome", outcome),
                ])?)?;
            }
        }
        let mut latency = out.encode_descriptor(
            "lf_call_duration_seconds",
            "How long callers waited.",
            None,
            Histogram,
        )?;
        for (module, method, series) in series {
            series.latency.encode(latency.encode_family(&[module, method])?)?;
        }
        let mut waits = out.encode_descriptor(
            "lf_limiter_wait_seconds",
            "How long limits held calls.",
            None,
            Histogram,
        )?;
        for (module, metrics) in &self.calls {
            if let Some(histogram) = &metrics.limiter_waits {
                histogram.encode(waits.encode_family(&[("module", module.as_str())])?)?;
            }
        }
        Ok(())
    }

    fn encode_costs(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let mut costs =
            out.encode_descriptor("lf_cost_microdollars", "What calls have cost.", None, Counter)?;
        for (module, metrics) in &self.calls {
            let labels = [("module", module.as_str())];
            ConstCounter::new(metrics.microdollars).encode(costs.encode_family(&labels)?)?;
        }
        Ok(())
    }

    fn encode_backlogs(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let mut gauge = |name, help, count: fn(&Backlog) -> u64| {
            let mut gauge = out.encode_descriptor(name, help, None, Gauge)?;
            self.backlogs.iter().try_for_each(|it| {
                gauge.encode_family(&[("listen", it.listen.as_str())])?.encode_gauge(&count(it))
            })
        };
        gauge("lf_receipts_pending", "Receipts still to be delivered.", |it| it.pending)?;
        gauge("lf_receipts_dead", "Receipts that were given up on.", |it| it.dead)
    }

    fn encode_modules(&self, out: &mut DescriptorEncoder) -> fmt::Result {
        let modules =
            self.gauges.iter().map(|gauges| ([("module", gauges.module.as_str())], gauges));
        let mut ready = out.encode_descriptor(
            "lf_module_ready",
            "1 while the module takes calls.",
            None,
            Gauge,
        )?;
        for (labels, gauges) in modules.clone() {
            ready.encode_family(&labels)?.encode_gauge(&u32::from(gauges.ready))?;
        }
        let mut restarts =
            out.encode_descriptor("lf_module_restarts", "Starts after the first.", None, Counter)?;
        for (labels, gauges) in modules.clone() {
            ConstCounter::new(gauges.restarts).encode(restarts.encode_family(&labels)?)?;
        }
        let mut memory = out.encode_descriptor(
            "lf_module_memory_bytes",
            "Resident memory of its processes.",
            None,
            Gauge,
        )?;
        for (labels, gauges) in modules {
            if let Some(bytes) = gauges.memory {
                memory.encode_family(&labels)?.encode_gauge(&bytes)?;
            }
        }
        Ok(())
    }
}
