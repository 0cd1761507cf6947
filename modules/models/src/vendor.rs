//! What differs between providers' APIs, and the terms that they have in common.

use http::request::Builder;
use lf_kit::protocol::slots::{CallModel, Usage};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) struct Vendor {
    pub name: &'static str,
    pub base_url: &'static str,
    /// The endpoint's path, from the base URL's, which has no final slash.
    pub path: fn(&str) -> String,
    /// Adds the key, and any other header that the API asks for.
    pub headers: fn(Builder, Option<&str>) -> Builder,
    pub request: fn(&Question) -> Value,
    pub reply: fn(&[u8]) -> serde_json::Result<Reply>,
}

pub(crate) struct Question<'a> {
    pub call: &'a CallModel,
    pub model: &'a str,
    pub system: String,
    pub tool: Option<Tool<'a>>,
}

/// Data is asked for as the input of a tool, which takes any schema that describes an object.
pub(crate) struct Tool<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub schema: &'a Value,
    pub is_forced: bool,
}

pub(crate) struct Reply {
    pub text: String,
    /// The input of its first tool call, if that is JSON.
    pub data: Option<Box<RawValue>>,
    pub ending: Ending,
    pub usage: Option<Usage>,
}

pub(crate) enum Ending {
    Whole,
    Truncated,
    Declined,
    Missing,
}
