//! The counts of one module's calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lf_protocol::code;
use prometheus_client::metrics::histogram::Histogram;

/// The label of any method or outcome that has no label of its own.
pub const OTHER: &str = "other";
const OUTCOMES: [&str; 18] = [
    "ok",
    "module_error",
    "abandoned",
    code::BAD_REQUEST,
    code::COST_CAP_EXCEEDED,
    code::CREDENTIAL_MISSING,
    code::CREDENTIAL_REFUSED,
    code::DELETE_NOT_DECLARED,
    lf_api::tokens::INSUFFICIENT_SCOPE,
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
/// In seconds. Each bound is at most twice the one before, up to two minutes, which limits the error
/// of a percentile. Users' queries name bounds, so none may be removed.
pub const BUCKETS: [f64; 32] = [
    0.0005, 0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.035, 0.05, 0.075, 0.1, 0.15,
    0.25, 0.35, 0.5, 0.75, 1.0, 1.5, 2.5, 3.5, 5.0, 7.5, 10.0, 15.0, 20.0, 30.0, 45.0, 60.0, 120.0,
    300.0,
];

/// How a call ended, as an index into [`OUTCOMES`].
#[derive(Clone, Copy, PartialEq)]
pub struct Outcome(usize);

impl Outcome {
    pub const OK: Self = Self(0);
    /// The module's own error, whatever its code.
    pub const MODULE_ERROR: Self = Self(1);
    /// The caller hung up.
    pub const ABANDONED: Self = Self(2);

    pub fn named(name: &str) -> Self {
        Self(OUTCOMES.iter().position(|&outcome| outcome == name).unwrap_or(OUTCOMES.len() - 1))
    }

    pub fn name(self) -> &'static str {
        OUTCOMES[self.0]
    }
}

#[derive(Clone, Debug, Default)]
pub struct ModuleMetrics {
    pub methods: BTreeMap<String, Arc<Series>>,
    pub limiter_waits: Option<Histogram>,
    pub microdollars: u64,
    pub credential_refusals: u64,
}

/// What was called. The calls of a series share one, so that the history copies no text for them.
#[derive(Debug)]
pub struct CallName {
    pub module: String,
    pub method: String,
}

/// The calls of one method of one module.
#[derive(Debug)]
pub struct Series {
    pub name: Arc<CallName>,
    outcomes: [AtomicU64; OUTCOMES.len()],
    pub latency: Histogram,
}

impl Series {
    pub fn new(module: &str, method: &str) -> Self {
        let name = Arc::new(CallName { module: module.into(), method: method.into() });
        Self { name, outcomes: Default::default(), latency: Histogram::new(BUCKETS) }
    }

    pub fn record(&self, outcome: Outcome, took: Duration) {
        self.outcomes[outcome.0].fetch_add(1, Relaxed);
        self.latency.observe(took.as_secs_f64());
    }

    /// The outcomes that have occurred, and how often.
    pub fn counts(&self) -> impl Iterator<Item = (Outcome, u64)> {
        let counts = self.outcomes.iter().map(|count| count.load(Relaxed));
        (0..).map(Outcome).zip(counts).filter(|&(_, count)| count > 0)
    }
}
