//! Counts of calls. A call touches only atomics and one histogram, and the labels are bounded
//! whatever callers and modules send.

mod exposition;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use exposition::{Backlog, CONTENT_TYPE, Gauges};
use lf_protocol::code;
use parking_lot::RwLock;
use prometheus_client::metrics::histogram::Histogram;

const OK: &str = "ok";
/// The module's own error, whatever its code.
pub const MODULE_ERROR: &str = "module_error";
/// The caller hung up.
pub const ABANDONED: &str = "abandoned";
const OUTCOMES: [&str; 16] = [
    OK,
    MODULE_ERROR,
    ABANDONED,
    code::BAD_REQUEST,
    code::COST_CAP_EXCEEDED,
    code::CREDENTIAL_MISSING,
    code::CREDENTIAL_REFUSED,
    code::INVALID_RESULT,
    code::METHOD_NOT_IMPLEMENTED,
    code::MODULE_UNAVAILABLE,
    code::OVERLOADED,
    code::PROTOCOL_VERSION,
    code::RATE_LIMITED,
    code::TIMEOUT,
    code::TRANSPORT,
    OTHER,
];
const OTHER: &str = "other";
const MAX_METHODS: usize = 64;
const LONGEST_METHOD: usize = 64;
const BUCKETS: [f64; 12] =
    [0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 300.0];

#[derive(Default)]
pub struct Metrics(RwLock<BTreeMap<String, ModuleMetrics>>);

#[derive(Clone, Debug, Default)]
struct ModuleMetrics {
    methods: BTreeMap<String, Arc<Series>>,
    limiter_waits: Option<Histogram>,
    microdollars: u64,
}

/// The calls of one method of one module.
#[derive(Debug)]
pub struct Series {
    outcomes: [AtomicU64; OUTCOMES.len()],
    latency: Histogram,
}

/// How a call ended, as a label.
#[derive(Clone, Copy)]
pub struct Outcome(usize);

/// All of a module's calls since the host started.
#[derive(Default)]
pub struct Totals {
    pub calls: u64,
    pub errors: u64,
    pub microdollars: u64,
}

impl Outcome {
    pub const OK: Self = Self(0);

    pub fn named(name: &str) -> Self {
        Self(OUTCOMES.iter().position(|&outcome| outcome == name).unwrap_or(OUTCOMES.len() - 1))
    }
}

impl Metrics {
    /// A method gets a series of its own only if `is_real`, which is asked until it has one.
    pub fn series(
        &self,
        module: &str,
        method: &str,
        is_real: impl FnOnce() -> bool,
    ) -> Arc<Series> {
        if let Some(series) = self.0.read().get(module).and_then(|it| it.methods.get(method)) {
            return Arc::clone(series);
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let fits = method.len() <= LONGEST_METHOD && method.bytes().all(is_plain) && is_real();
        let mut modules = self.0.write();
        let methods = &mut modules.entry(module.to_owned()).or_default().methods;
        let label = if fits && methods.len() < MAX_METHODS { method } else { OTHER };
        let new =
            || Arc::new(Series { outcomes: Default::default(), latency: Histogram::new(BUCKETS) });
        Arc::clone(methods.entry(label.to_owned()).or_insert_with(new))
    }

    pub fn record_limiter_wait(&self, module: &str, wait: Duration) {
        let mut modules = self.0.write();
        let waits = &mut modules.entry(module.to_owned()).or_default().limiter_waits;
        waits.get_or_insert_with(|| Histogram::new(BUCKETS)).observe(wait.as_secs_f64());
    }

    pub fn record_cost(&self, module: &str, microdollars: u64) {
        let mut modules = self.0.write();
        let total = &mut modules.entry(module.to_owned()).or_default().microdollars;
        *total = total.saturating_add(microdollars);
    }

    pub fn totals(&self, module: &str) -> Totals {
        let modules = self.0.read();
        let Some(metrics) = modules.get(module) else { return Totals::default() };
        let mut totals = Totals { microdollars: metrics.microdollars, ..Totals::default() };
        for series in metrics.methods.values() {
            for (outcome, count) in series.counts() {
                totals.calls += count;
                totals.errors += if matches!(outcome, OK | ABANDONED) { 0 } else { count };
            }
        }
        totals
    }

    pub fn forget(&self, module: &str) {
        self.0.write().remove(module);
    }
}

impl Series {
    pub fn record(&self, outcome: Outcome, took: Duration) {
        self.outcomes[outcome.0].fetch_add(1, Relaxed);
        self.latency.observe(took.as_secs_f64());
    }

    /// The outcomes that have occurred.
    fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let counts = self.outcomes.iter().map(|count| count.load(Relaxed));
        OUTCOMES.into_iter().zip(counts).filter(|&(_, count)| count > 0)
    }
}
