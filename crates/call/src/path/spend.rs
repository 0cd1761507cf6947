//! The spend step: refuses a call whose run has reached its cap, and counts what an answer cost.

use std::sync::Arc;

use lf_protocol::methods::{InvokePlugin, Method};
use lf_protocol::{Answer, CallError};
use serde::Deserialize;
use serde_json::Number;
use serde_json::value::RawValue;

use super::call::Call;
use crate::dispatch::Delivery;
use crate::metrics::Metrics;
use crate::runs::{BoundedSpend, Runs};

pub struct SpendStep {
    runs: Arc<Runs>,
    metrics: Arc<Metrics>,
}

impl SpendStep {
    pub fn new(runs: Arc<Runs>, metrics: Arc<Metrics>) -> Self {
        Self { runs, metrics }
    }

    pub async fn check_cap(&self, call: &Call) -> Result<(), CallError> {
        match &call.options.run {
            // Boxed, so that the future of a call without a run stays small.
            Some(run) => Box::pin(self.runs.admit(run)).await,
            None => Ok(()),
        }
    }

    /// Counts what `answer` says was spent, whatever else is wrong with the answer.
    pub async fn charge(
        &self,
        call: &Call,
        method: &str,
        delivery: &Delivery,
        answer: &Answer<'_>,
    ) -> Result<(), CallError> {
        let mask = &delivery.instance().mask;
        let mut spend = BoundedSpend::default();
        if let Some(cost) = answer.cost {
            let added = spend.add_cost(cost, mask);
            added.map_err(|error| delivery.invalid(format_args!("{method}: cost: {error}")))?;
        }
        let report = PluginReport::of(method, answer).unwrap_or_default();
        if let Some(amount) = report.cost_microdollars.filter(|amount| amount.as_f64() > Some(0.0))
        {
            spend.add_amount(&amount, call.module.name());
        }
        if let Some(Ok(warnings)) = report.warnings.map(Vec::<String>::deserialize) {
            warnings.iter().for_each(|warning| spend.add_warning(&mask.text(warning)));
        }
        if spend.is_empty() {
            return Ok(());
        }
        self.metrics.record_cost(call.module.name(), spend.microdollars());
        if let Some(run) = &call.options.run {
            Box::pin(self.runs.add(run, &spend)).await;
        }
        Ok(())
    }
}

/// What a plugin reports inside its result: the cost of its own work, and its warnings.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PluginReport<'a> {
    cost_microdollars: Option<Number>,
    #[serde(borrow)]
    warnings: Option<&'a RawValue>,
}

impl<'a> PluginReport<'a> {
    fn of(method: &str, answer: &Answer<'a>) -> Option<Self> {
        let result = answer.outcome.ok().filter(|_| method == InvokePlugin::NAME)?;
        // Most results have neither, and a search is far cheaper than a parse.
        let reports = ["costMicrodollars", "warnings"].iter().any(|key| result.get().contains(key));
        reports.then(|| Self::deserialize(result))?.ok()
    }
}
