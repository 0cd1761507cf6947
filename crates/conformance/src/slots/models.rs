//! The models slot. Three short calls reach its default model, and are paid for.

use lf_call::runs::is_free;
use lf_protocol::code::BAD_REQUEST;
use lf_protocol::slots::{ModelAnswer, ModelPrices};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::probe::{Case, Probe, cases, ensure, ensure_cost};
use crate::report::{CheckError, CheckResult, skip_if};

pub const CASES: &[Case] = cases! {
    "models-text": text, "a question is answered in text";
    "models-schema": data, "a schema is answered with data that fits it";
    "models-cost": cost, "tokens have a cost, or a published price of zero";
    "models-prices": prices, "no price is below zero";
    "models-bad-request": bad_request, "a call without a message is refused";
};

fn question() -> Value {
    json!({"label": "lf.conformance", "system": "Be brief.", "userMessage": "What is 2 + 2?"})
}

fn read<T: DeserializeOwned>(answer: &Value) -> CheckResult<T> {
    T::deserialize(answer).map_err(CheckError::misshapen)
}

async fn text(probe: &Probe<'_>) -> CheckResult<()> {
    let answer = probe.call("models.call", question()).await?;
    let has_text = answer["text"].as_str().is_some_and(|text| !text.trim().is_empty());
    ensure(has_text, "some text in answer to a question", &answer)
}

async fn data(probe: &Probe<'_>) -> CheckResult<()> {
    let mut question = question();
    question["toolName"] = json!("answer");
    question["schema"] = json!({
        "type": "object", "properties": {"sum": {"type": "number"}},
        "required": ["sum"], "additionalProperties": false,
    });
    let answer = probe.call("models.call", question).await?;
    ensure(answer["data"]["sum"].is_number(), "`data` with the schema's number `sum`", &answer)
}

async fn cost(probe: &Probe<'_>) -> CheckResult<()> {
    let answer = probe.call("models.call", question()).await?;
    ensure_cost(&answer)?;
    let ModelAnswer { cost, usage, .. } = read(&answer)?;
    if cost.iter().any(|line| line.microdollars.as_f64() > Some(0.0)) {
        return Ok(());
    }
    let has_tokens = usage.is_some_and(|usage| usage.input_tokens != 0 || usage.output_tokens != 0);
    skip_if(!has_tokens, "the answer reports neither tokens nor a cost")?;
    let mut published = ModelPrices::default();
    if probe.lists("models.prices") {
        published = read(&probe.call("models.prices", json!({})).await?)?;
    }
    let expected = "a cost for the tokens used, or a price of zero in models.prices";
    ensure(is_free(&published.prices, None, &cost), expected, &answer)
}

async fn prices(probe: &Probe<'_>) -> CheckResult<()> {
    probe.needs("models.prices")?;
    let answer = probe.call("models.prices", json!({})).await?;
    let ModelPrices { prices } = read(&answer)?;
    let is_sound = prices.values().all(|price| price.input >= 0.0 && price.output >= 0.0);
    ensure(is_sound, "prices of 0 or more", &answer)
}

async fn bad_request(probe: &Probe<'_>) -> CheckResult<()> {
    let params = json!({"label": "lf.conformance", "system": "Be brief."});
    probe.fails("models.call", params, Some(BAD_REQUEST)).await
}
