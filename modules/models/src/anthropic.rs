//! Anthropic's Messages API.

use lf_kit::protocol::slots::Usage;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::vendor::{Prompt, Reply, StopReason, Vendor};

/// The API requires `max_tokens`, and has no default for it.
const DEFAULT_MAX_TOKENS: u16 = 4096;

pub(crate) const VENDOR: Vendor = Vendor {
    name: "anthropic",
    base_url: "https://api.anthropic.com",
    path: |base| format!("{}/v1/messages", base.strip_suffix("/v1").unwrap_or(base)),
    key_header: |key| ("x-api-key", key.into()),
    other_headers: &[("anthropic-version", "2023-06-01")],
    request,
    reply,
};

fn request(Prompt { call, model, system, tool }: &Prompt) -> Value {
    let mut body = json!({
        "model": model,
        "max_tokens": call.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS.into()),
        "messages": [{"role": "user", "content": call.user_message}],
    });
    if !system.is_empty() {
        body["system"] = json!(system);
    }
    if let Some(effort) = &call.effort {
        body["output_config"] = json!({"effort": effort});
    }
    if let Some(tool) = tool {
        body["tools"] = json!([
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
        ]);
        if tool.is_forced {
            body["tool_choice"] = json!({"type": "tool", "name": tool.name});
        }
    }
    body
}

#[derive(Deserialize)]
struct Message {
    content: Vec<Block>,
    stop_reason: Option<String>,
    usage: Option<Tokens>,
}

/// A content block of any type. A thinking block has neither field.
#[derive(Deserialize)]
struct Block {
    text: Option<String>,
    input: Option<Box<RawValue>>,
}

/// `input_tokens` does not include cached input.
#[derive(Deserialize)]
struct Tokens {
    input_tokens: u64,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: u64,
}

fn reply(body: &[u8]) -> serde_json::Result<Reply> {
    let Message { content, stop_reason, usage } = serde_json::from_slice(body)?;
    Ok(Reply {
        text: content.iter().filter_map(|block| block.text.as_deref()).collect(),
        data: content.into_iter().find_map(|block| block.input),
        ending: match stop_reason.as_deref() {
            Some("max_tokens" | "model_context_window_exceeded") => StopReason::Truncated,
            Some("refusal") => StopReason::Declined,
            _ => StopReason::Complete,
        },
        usage: usage.map(|tokens| {
            let cached = [tokens.cache_creation_input_tokens, tokens.cache_read_input_tokens];
            let input = cached.into_iter().flatten().fold(tokens.input_tokens, u64::saturating_add);
            Usage { input_tokens: input, output_tokens: tokens.output_tokens }
        }),
    })
}
