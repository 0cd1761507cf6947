//! The models slot. Three short calls reach its default model, and are paid for.

use lf_call::runs::is_free;
use lf_protocol::code::BAD_REQUEST;
use lf_protocol::slots::{ModelAnswer, ModelPrices};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Case;
use super::probe::{Probe, ensure, ensure_cost};
use crate::report::{Checked, Miss};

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

fn read<T: DeserializeOwned>(answer: &Value) -> Checked<T> {
    T::deserialize(answer).map_err(|why| Miss::fail("a result of the contract's shape", why))
}

async fn text(p: &Probe<'_>) -> Checked<()> {
    let answer = p.ask("models.call", question()).await?;
    let has_text = answer["text"].as_str().is_some_and(|text| !text.trim().is_empty());
    ensure(has_text, "some text in answer to a question", &answer)
}

async fn data(p: &Probe<'_>) -> Checked<()> {
    let mut question = question();
    question["toolName"] = json!("answer");
    question["schema"] = json!({
        "type": "object", "properties": {"sum": {"type": "number"}},
        "required": ["sum"], "additionalProperties": false,
    });
    let answer = p.ask("models.call", question).await?;
    ensure(answer["data"]["sum"].is_number(), "`data` with the schema's number `sum`", &answer)
}

async fn cost(p: &Probe<'_>) -> Checked<()> {
    let answer = p.ask("models.call", question()).await?;
    ensure_cost(&answer)?;
    let ModelAnswer { cost, usage, .. } = read(&answer)?;
    if cost.iter().any(|line| line.microdollars.as_f64() > Some(0.0)) {
        return Ok(());
    }
    if usage.is_none_or(|usage| usage.input_tokens == 0 && usage.output_tokens == 0) {
        return Err(Miss::skip("the answer reports neither tokens nor a cost"));
    }
    let mut published = ModelPrices::default();
    if p.lists("models.prices") {
        published = read(&p.ask("models.prices", json!({})).await?)?;
    }
    let expected = "a cost for the tokens used, or a price of zero in models.prices";
    ensure(is_free(&published.prices, None, &cost), expected, &answer)
}

async fn prices(p: &Probe<'_>) -> Checked<()> {
    p.needs("models.prices")?;
    let answer = p.ask("models.prices", json!({})).await?;
    let ModelPrices { prices } = read(&answer)?;
    let is_sound = prices.values().all(|price| price.input >= 0.0 && price.output >= 0.0);
    ensure(is_sound, "prices of 0 or more", &answer)
}

async fn bad_request(p: &Probe<'_>) -> Checked<()> {
    let params = json!({"label": "lf.conformance", "system": "Be brief."});
    p.refuses("models.call", params, Some(BAD_REQUEST)).await
}
