//! A call's part in its run's spend.

use lf_api::runs::Spend;
use lf_protocol::methods::{InvokePlugin, Method};
use lf_protocol::{Answer, CallError};
use serde::Deserialize;
use serde_json::Number;
use serde_json::value::RawValue;

use super::Call;
use crate::dispatch::Delivery;
use crate::runs::Accumulate;

impl Call {
    /// Refuses the call if its run may spend no more.
    pub(super) async fn check_cap(&self) -> Result<(), CallError> {
        match &self.options.run {
            // Boxed, so that a call without a run does not carry the state of a store's call.
            Some(run) => Box::pin(self.path.runs.admit(run)).await,
            None => Ok(()),
        }
    }

    /// Counts what `answer` says was spent, whatever else is wrong with it.
    pub(super) async fn charge(
        &self,
        method: &str,
        delivery: &Delivery,
        answer: &Answer<'_>,
    ) -> Result<(), CallError> {
        let mut spend = Spend::default();
        if let Some(cost) = answer.cost {
            let read = spend.add_cost(cost, &delivery.instance().mask);
            read.map_err(|error| delivery.invalid(format_args!("{method}: cost: {error}")))?;
        }
        let PluginReport { cost_microdollars, warnings } =
            PluginReport::of(method, answer).unwrap_or_default();
        if let Some(amount) = cost_microdollars.filter(|amount| amount.as_f64() > Some(0.0)) {
            spend.add_amount(&amount, self.module.name());
        }
        for warning in
            warnings.and_then(|it| Vec::<String>::deserialize(it).ok()).unwrap_or_default()
        {
            spend.warn(&delivery.instance().mask.text(&warning));
        }
        if spend.is_empty() {
            return Ok(());
        }
        self.path.metrics.record_cost(self.module.name(), spend.microdollars);
        if let Some(run) = &self.options.run {
            Box::pin(self.path.runs.add(run, &spend)).await;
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
