//! OpenAI's chat completions, which many other servers offer too.

use lf_kit::protocol::slots::Usage;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::vendor::{Prompt, Reply, StopReason, Vendor};

pub(crate) const VENDOR: Vendor = Vendor {
    name: "openai",
    base_url: "https://api.openai.com/v1",
    path: |base| format!("{}/chat/completions", if base.is_empty() { "/v1" } else { base }),
    key_header: |key| ("authorization", format!("Bearer {key}")),
    other_headers: &[],
    request,
    reply,
};

fn request(Prompt { call, model, system, tool }: &Prompt) -> Value {
    let system = (!system.is_empty()).then(|| json!({"role": "system", "content": system}));
    let user = json!({"role": "user", "content": call.user_message});
    let mut body =
        json!({"model": model, "messages": Vec::from_iter(system.into_iter().chain([user]))});
    if let Some(max_tokens) = call.max_tokens {
        body["max_completion_tokens"] = json!(max_tokens);
    }
    if let Some(effort) = &call.effort {
        body["reasoning_effort"] = json!(effort);
    }
    if let Some(tool) = tool {
        let function =
            json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
        body["tools"] = json!([{"type": "function", "function": function}]);
        if tool.is_forced {
            body["tool_choice"] = json!({"type": "function", "function": {"name": tool.name}});
        }
    }
    body
}

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    usage: Option<Tokens>,
}

#[derive(Default, Deserialize)]
struct Choice {
    message: Message,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Message {
    content: Option<String>,
    refusal: Option<String>,
    tool_calls: Option<Vec<ToolCall>>,
}

#[derive(Deserialize)]
struct ToolCall {
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    /// JSON as the model wrote it, which may be broken.
    arguments: String,
}

/// `completion_tokens` includes reasoning, and `prompt_tokens` includes cached input.
#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: u64,
    completion_tokens: u64,
}

fn reply(body: &[u8]) -> serde_json::Result<Reply> {
    let Completion { choices, usage } = serde_json::from_slice(body)?;
    let is_missing = choices.is_empty();
    let Choice { message, finish_reason } = choices.into_iter().next().unwrap_or_default();
    let ending = match finish_reason.as_deref() {
        _ if is_missing => StopReason::Missing,
        _ if message.refusal.is_some_and(|words| !words.is_empty()) => StopReason::Declined,
        Some("content_filter") => StopReason::Declined,
        Some("length") => StopReason::Truncated,
        _ => StopReason::Complete,
    };
    let call = message.tool_calls.into_iter().flatten().next();
    Ok(Reply {
        text: message.content.unwrap_or_default(),
        data: call.and_then(|call| serde_json::from_str(&call.function.arguments).ok()),
        ending,
        usage: usage.map(|tokens| Usage {
            input_tokens: tokens.prompt_tokens,
            output_tokens: tokens.completion_tokens,
        }),
    })
}
