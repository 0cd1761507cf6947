//! A call's part in its run's spend.

use lf_protocol::methods::{InvokePlugin, Method};
use lf_protocol::{Answer, CallError};
use serde::Deserialize;
use serde_json::Number;

use super::Call;
use crate::dispatch::Delivery;
use crate::runs::Spend;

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
        if let Some(amount) = plugin_cost(method, answer) {
            spend.add_amount(&amount, self.module.name());
        }
        if spend.lines.is_empty() {
            return Ok(());
        }
        self.path.metrics.record_cost(self.module.name(), spend.microdollars);
        if let Some(run) = &self.options.run {
            Box::pin(self.path.runs.add(run, &spend)).await;
        }
        Ok(())
    }
}

/// What a plugin's own work cost, which it reports inside its result.
fn plugin_cost(method: &str, answer: &Answer<'_>) -> Option<Number> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Priced {
        cost_microdollars: Number,
    }

    let result = answer.outcome.ok().filter(|_| method == InvokePlugin::NAME)?;
    // Most results have none, and a search is far cheaper than a parse.
    let priced = result.get().contains("costMicrodollars").then(|| Priced::deserialize(result))?;
    Some(priced.ok()?.cost_microdollars).filter(|amount| amount.as_f64() > Some(0.0))
}
