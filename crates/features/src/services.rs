//! What modules ask of the `models`, `ocr` and `browser` slots.
//!
//! Each request takes the call path, so the limits and throttles of the slot's module hold, its
//! calls are counted, and its secrets are masked in errors. Params and results pass as text.

use std::collections::BTreeMap;

use bytes::Bytes;
use lf_call::dispatch::refusal;
use lf_call::path::{Caller, Rejected};
use lf_call::runs::is_free;
use lf_protocol::methods::Method;
use lf_protocol::slots::{CallModel, CostLine, GetModelPrices, Usage};
use lf_protocol::{CallError, Request, code};
use serde::Deserialize;
use serde_json::value::RawValue;

/// Refuses a result that used tokens at no cost, since no cap could count it, unless the model's
/// published price is zero.
pub async fn call_model(slot: &Caller, params: &RawValue) -> Result<Box<RawValue>, CallError> {
    #[derive(Deserialize)]
    struct Bill {
        cost: Option<Vec<CostLine>>,
        usage: Option<Usage>,
    }

    let result = slot.call(CallModel::NAME, params.to_owned()).await?;
    let Bill { cost, usage } =
        Bill::deserialize(&*result).map_err(|error| slot.invalid_result(CallModel::NAME, error))?;
    let cost = cost.unwrap_or_default();
    let tokens = usage.map_or(0, |usage| usage.input_tokens.saturating_add(usage.output_tokens));
    if tokens == 0 || cost.iter().any(|line| line.microdollars.as_f64() > Some(0.0)) {
        return Ok(result);
    }
    let prices = match slot.typed(&GetModelPrices {}).await {
        Err(error) if error.code == code::METHOD_NOT_IMPLEMENTED => BTreeMap::new(),
        list => list?.prices,
    };
    let model =
        lf_base::json::at(params, ["model"]).and_then(|name| String::deserialize(name).ok());
    if is_free(&prices, model.as_deref(), &cost) {
        return Ok(result);
    }
    let problem = format_args!(
        "it used {tokens} tokens at no cost, and publishes no price of zero for the model; \
         give the model a price in that module's settings"
    );
    Err(slot.invalid_result(CallModel::NAME, problem))
}

/// Answers the envelope in `body`. Only the slot's own methods can be reached this way.
pub async fn drive_browser(slot: &Caller, body: Bytes) -> Result<Bytes, Rejected> {
    if !Request::parse(&body)?.method.starts_with("browser.") {
        let message = "LF_BROWSER_URL takes only the `browser.*` methods";
        return Ok(refusal(code::METHOD_NOT_IMPLEMENTED, message).to_answer().into());
    }
    slot.forward(body).await
}
