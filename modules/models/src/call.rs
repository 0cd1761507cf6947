//! The method `models.call`.

use std::env;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use http_body_util::Full;
use lf_http::{Client, ExchangeError, SendError};
use lf_kit::protocol::slots::{CallModel, CostLine, Usage};
use lf_kit::{Ctx, Error, Result};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::prices::Price;
use crate::provider_error;
use crate::settings::Settings;
use crate::vendor::{Prompt, Reply, StopReason, Tool};

const MAX_ANSWER_MIB: usize = 8;
/// A handler outlives its caller, so only this ends a request to a silent server.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);

/// The protocol's `ModelAnswer`, with `data` as the model wrote it.
#[derive(Serialize)]
pub(crate) struct Answer {
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Box<RawValue>>,
    cost: [CostLine; 1],
    usage: Usage,
}

pub(crate) async fn answer(client: Client, ctx: Ctx, call: CallModel) -> Result<Answer> {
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
    let prompt = Prompt { call: &call, model, system: call.system.clone(), tool };
    let Reply { text, data, ending, usage } = ask(&client, &settings, prompt).await?;

    let label = format!("{}/{model}", settings.vendor.name);
    let failed = |problem| Error::failed(format!("{label} {problem}"));
    let Some(usage) = usage.or((price == Price::FREE).then(Usage::default)) else {
        let problem =
            "gave no token counts, so its cost is unknown; have the server report `usage`";
        return Err(failed(problem).retryable(false));
    };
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
    Err(failed(problem).retryable(retryable))
}

async fn ask(client: &Client, settings: &Settings<'_>, mut prompt: Prompt<'_>) -> Result<Reply> {
    let Settings { vendor, key, .. } = *settings;
    let overriding = env::var("MODULE_BASE_URL_OVERRIDE").ok().filter(|url| !url.is_empty());
    let url = settings.endpoint(overriding.as_deref())?;
    let response = loop {
        let mut head = Request::post(&url).header(CONTENT_TYPE, "application/json");
        let others = vendor.other_headers.iter().map(|&(name, value)| (name, value.into()));
        for (name, value) in others.chain(key.map(vendor.key_header)) {
            head = head.header(name, value);
        }
        let body = (vendor.request)(&prompt).to_string();
        let response = send(client, head.body(body.into())?).await?;
        if response.status.is_success() {
            break response;
        }
        let error = provider_error::read(&response, settings);
        // Some models refuse a forced tool, so ask for the tool in the prompt instead. The refused
        // request cost nothing.
        let refuses_force =
            response.status == StatusCode::BAD_REQUEST && error.message.contains("tool_choice");
        let tool = prompt.tool.as_mut().filter(|tool| tool.is_forced && refuses_force);
        let tool = tool.ok_or(error)?;
        tool.is_forced = false;
        prompt.system += &format!("\n\nAnswer by calling the tool `{}` once.", tool.name);
    };
    (vendor.reply)(&response.body).map_err(|why| {
        let why = provider_error::quote(&why.to_string(), key);
        let problem = format!("cannot read the answer as {}'s: {why}", vendor.name);
        let advice = "check the settings `provider` and `base_url`";
        Error::failed(format!("{problem}; {advice}")).retryable(false)
    })
}

/// Follows no redirect and uses no proxy, so the key reaches the configured server and no other.
async fn send(client: &Client, request: Request<Full<Bytes>>) -> Result<lf_http::Reply> {
    let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
    let sending = tokio::time::timeout(REQUEST_TIMEOUT, client.send(request, MAX_ANSWER_MIB << 20));
    let why = match sending.await {
        Ok(Ok(reply)) => return Ok(reply),
        Ok(Err(SendError::Exchange(ExchangeError::TooLarge(_)))) => {
            let problem = format!("the answer from {server} is over {MAX_ANSWER_MIB} MiB");
            return Err(Error::failed(problem).retryable(false));
        }
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it took over {} s", REQUEST_TIMEOUT.as_secs()),
    };
    Err(Error::failed(format!("no answer from {server}: {why}")))
}
