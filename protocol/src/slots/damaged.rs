//! How the bundled stores read a column that is damaged, so that it fails no page and no export.

use serde_json::value::{RawValue, to_raw_value};

use crate::{CallError, code};

/// A column as text. If it is not UTF-8, the text starts with U+FFFD, so that it is no JSON.
pub fn stored_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|invalid| {
        format!("\u{fffd}{}", String::from_utf8_lossy(invalid.as_bytes()))
    })
}

/// A kv value as it is listed: `{"@lf/damaged": true}` if its text is not JSON.
pub fn listed_value(text: String) -> Box<RawValue> {
    let marker = |_| to_raw_value(&serde_json::json!({ "@lf/damaged": true })).unwrap_or_default();
    RawValue::from_string(text).unwrap_or_else(marker)
}

/// A kv value as it is read alone. The host knows its own damaged records by their shape. A module
/// could take the marker for its value, so it gets an error.
pub fn stored_value(install: &str, key: &str, text: String) -> Result<Box<RawValue>, CallError> {
    if install.starts_with("@lf/") {
        return Ok(listed_value(text));
    }
    RawValue::from_string(text).map_err(|_| {
        let message = format!("the value of {key:?} is damaged; set it again, or delete it");
        CallError::new(code::MODULE_ERROR, message)
    })
}
