//! Counts of calls. A call touches only atomics and one histogram, and the labels are bounded
//! whatever callers and modules send.

mod exposition;
mod series;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use exposition::Scrape;
pub use exposition::{Family, Format};
use parking_lot::RwLock;
use prometheus_client::metrics::histogram::Histogram;
use series::{BUCKETS, ModuleMetrics, OTHER};
pub(crate) use series::{CallName, Outcome, Series};

const MAX_METHODS: usize = 64;
const MAX_METHOD_LEN: usize = 64;

#[derive(Default)]
pub struct Metrics(RwLock<BTreeMap<String, ModuleMetrics>>);

/// All of a module's calls since the host started.
#[derive(Default)]
pub struct Totals {
    pub calls: u64,
    pub errors: u64,
    pub microdollars: u64,
    /// Refusals of a credential that no refresh can replace, such as an API key.
    pub credential_refusals: u64,
}

impl Metrics {
    /// A method gets a series of its own only if it `exists`. The rest share the series `other`.
    pub(crate) fn series(
        &self,
        module: &str,
        method: &str,
        exists: impl FnOnce() -> bool,
    ) -> Arc<Series> {
        if let Some(series) = self.0.read().get(module).and_then(|all| all.methods.get(method)) {
            return Arc::clone(series);
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let fits = method.len() <= MAX_METHOD_LEN && method.bytes().all(is_plain) && exists();
        let mut modules = self.0.write();
        let methods = &mut modules.entry(module.to_owned()).or_default().methods;
        let label = if fits && methods.len() < MAX_METHODS { method } else { OTHER };
        Arc::clone(
            methods.entry(label.to_owned()).or_insert_with(|| Series::new(module, label).into()),
        )
    }

    pub(crate) fn record_limiter_wait(&self, module: &str, wait: Duration) {
        if let Some(waits) = self.0.read().get(module).and_then(|all| all.limiter_waits.as_ref()) {
            return waits.observe(wait.as_secs_f64());
        }
        let mut modules = self.0.write();
        let waits = &mut modules.entry(module.to_owned()).or_default().limiter_waits;
        waits.get_or_insert_with(|| Histogram::new(BUCKETS)).observe(wait.as_secs_f64());
    }

    pub(crate) fn record_cost(&self, module: &str, microdollars: u64) {
        let mut modules = self.0.write();
        let total = &mut modules.entry(module.to_owned()).or_default().microdollars;
        *total = total.saturating_add(microdollars);
    }

    pub(crate) fn record_credential_refusal(&self, module: &str) {
        self.0.write().entry(module.to_owned()).or_default().credential_refusals += 1;
    }

    pub fn totals(&self, module: &str) -> Totals {
        let modules = self.0.read();
        let Some(metrics) = modules.get(module) else { return Totals::default() };
        let ModuleMetrics { microdollars, credential_refusals, .. } = *metrics;
        let mut totals = Totals { microdollars, credential_refusals, ..Totals::default() };
        for (outcome, count) in metrics.methods.values().flat_map(|series| series.counts()) {
            totals.calls += count;
            if !matches!(outcome, Outcome::OK | Outcome::ABANDONED) {
                totals.errors += count;
            }
        }
        totals
    }

    pub fn forget(&self, module: &str) {
        self.0.write().remove(module);
    }

    /// The body of a scrape: the calls' metrics, and then `families`.
    pub fn encode(&self, families: Vec<Family>, format: Format) -> Result<String, std::fmt::Error> {
        let calls = self.0.read().clone();
        Scrape { calls, families }.into_text(format)
    }
}
