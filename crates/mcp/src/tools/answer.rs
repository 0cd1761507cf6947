//! Turns a tool's outcome into text that holds no secret and fits an agent's context.

use lf_base::json;
use rmcp::model::JsonObject;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::backend::Backend;
use crate::failure::Result;

/// About 8,000 tokens.
pub const MAX_TEXT: usize = 32 * 1024;

/// It is JSON as text, which keeps every digit of a module's numbers.
pub struct Answer {
    /// The JSON, and a note if that was cut.
    pub texts: Vec<String>,
    pub is_error: bool,
}

pub fn offset(arguments: &JsonObject) -> usize {
    let offset = arguments.get("offset").and_then(Value::as_u64).unwrap_or(0);
    usize::try_from(offset).unwrap_or(usize::MAX)
}

impl Answer {
    /// `offset` is `None` for a tool that cannot be called again for the rest of its answer.
    pub fn new(
        backend: &dyn Backend,
        outcome: Result<Box<RawValue>>,
        offset: Option<usize>,
    ) -> Self {
        let is_error = outcome.is_err();
        let offset = offset.filter(|_| !is_error);
        // Masked before it is cut, since a part of a secret would not be recognised.
        let text = json::compact(&backend.mask(outcome.unwrap_or_else(|why| json::raw(&why))));
        let start = text.floor_char_boundary(offset.unwrap_or(0));
        let end = text.floor_char_boundary(start + MAX_TEXT);
        let advice = match offset {
            Some(_) => format!("For more, call again with `offset` {end}."),
            None if is_error => "The rest is not kept.".into(),
            None => "The call succeeded. The rest is not kept.".into(),
        };
        let length = text.len();
        let note = (end < length).then(|| format!("Cut at byte {end} of {length}. {advice}"));
        Self { texts: [text[start..end].to_owned()].into_iter().chain(note).collect(), is_error }
    }
}
