//! The method `models.call`.

use std::env;

use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use lf_kit::protocol::slots::{CallModel, CostLine, Usage};
use lf_kit::{Ctx, Error, Result};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::client::Client;
use crate::prices::Price;
use crate::provider_error;
use crate::settings::Settings;
use crate::vendor::{Prompt, Reply, StopReason, Tool};

/// The protocol's `ModelAnswer`, with `data` as the model wrote it.
#[derive(Serialize)]
pub(crate) struct Answer {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<RawValue>>,
    cost: [CostLine; 1],
    usage: Usage,
}

pub(crate) async fn answer(client: &Client, ctx: &Ctx, call: &CallModel) -> Result<Answer> {
    let settings = Settings::read(ctx.settings())?;
    let model = call.model.as_deref().or(settings.model).ok_or_else(|| {
        Error::bad_request("model", "missing; name one, or give @lf/models the setting `model`")
    })?;
    let price = settings.price_of(model)?;
    let tool = call.schema.as_ref().map(|schema| Tool {
        name: call.tool_name.as_deref().unwrap_or("answer"),
        description: call.tool_description.as_deref().unwrap_or("Gives the answer."),
        schema,
        is_forced: true,
    });
    let prompt = Prompt { call, model, system: call.system.clone(), tool };
    let Reply { text, data, ending, usage } = ask(client, &settings, prompt).await?;

    let label = format!("{}/{model}", settings.vendor.name);
    let usage = usage.or((price == Price::FREE).then(Usage::default)).ok_or_else(|| {
        let problem =
            "gave no token counts, so its cost is unknown; have the server report `usage`";
        Error::failed(format!("{label} {problem}")).retryable(false)
    })?;
    let microdollars = price.cost(usage.input_tokens, usage.output_tokens);
    let (problem, retryable) = match ending {
        StopReason::Truncated => ("was cut off; raise `maxTokens`, or ask for less", false),
        StopReason::Declined => ("declined to answer", false),
        StopReason::Missing => ("gave no answer", true),
        StopReason::Complete if call.schema.is_some() && data.is_none() => {
            ("gave no data for the schema; check that the model can call tools", true)
        }
        StopReason::Complete => {
            let cost = [CostLine { microdollars: microdollars.into(), label }];
            return Ok(Answer { text, data, cost, usage });
        }
    };
    // An error has no result to carry the cost, so the cost is reported separately.
    ctx.charge(microdollars, &label);
    Err(Error::failed(format!("{label} {problem}")).retryable(retryable))
}

async fn ask(client: &Client, settings: &Settings<'_>, mut prompt: Prompt<'_>) -> Result<Reply> {
    let Settings { vendor, key, .. } = *settings;
    let overriding = env::var("MODULE_BASE_URL_OVERRIDE").ok().filter(|url| !url.is_empty());
    let url = settings.endpoint(overriding.as_deref())?;
    let response = loop {
        let head = Request::post(&url).header(CONTENT_TYPE, "application/json");
        let body = (vendor.request)(&prompt).to_string();
        let response = client.send((vendor.headers)(head, key).body(body.into())?).await?;
        if response.status().is_success() {
            break response;
        }
        let error = provider_error::read(&response, settings);
        // Some models refuse a forced tool, so ask for the tool in the prompt instead. The refused
        // request cost nothing.
        let refuses_force =
            response.status() == StatusCode::BAD_REQUEST && error.message.contains("tool_choice");
        let tool = prompt.tool.as_mut().filter(|tool| tool.is_forced && refuses_force);
        let tool = tool.ok_or(error)?;
        tool.is_forced = false;
        prompt.system += &format!("\n\nAnswer by calling the tool `{}` once.", tool.name);
    };
    (vendor.reply)(response.body()).map_err(|why| {
        let (name, why) = (vendor.name, provider_error::quote(&why.to_string(), key));
        let advice = "check the settings `provider` and `base_url`";
        Error::failed(format!("cannot read the answer as {name}'s: {why}; {advice}"))
            .retryable(false)
    })
}
