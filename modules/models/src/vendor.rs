//! What differs between providers' APIs, and the types that they share.

use lf_kit::protocol::slots::{CallModel, Usage};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) struct Vendor {
    pub name: &'static str,
    pub base_url: &'static str,
    /// Builds the endpoint's path from the base URL's path, which has no final slash.
    pub path: fn(&str) -> String,
    /// The name and value of the header that carries a key.
    pub key_header: fn(&str) -> (&'static str, String),
    pub other_headers: &'static [(&'static str, &'static str)],
    pub request: fn(&Prompt) -> Value,
    pub reply: fn(&[u8]) -> serde_json::Result<Reply>,
}

pub(crate) struct Prompt<'a> {
    pub call: &'a CallModel,
    pub model: &'a str,
    pub system: String,
    pub tool: Option<Tool<'a>>,
}

/// Structured data is requested as a tool's input, which accepts any schema for an object.
pub(crate) struct Tool<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub schema: &'a Value,
    pub is_forced: bool,
}

pub(crate) struct Reply {
    pub text: String,
    /// The input of the first tool call, if that input is JSON.
    pub data: Option<Box<RawValue>>,
    pub ending: StopReason,
    pub usage: Option<Usage>,
}

pub(crate) enum StopReason {
    Complete,
    Truncated,
    Declined,
    Missing,
}
