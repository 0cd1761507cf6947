//! Turns a tool's result into a plugin's.

use lf_kit::Error;
use lf_kit::methods::{Fields, InlineFile, PluginOutput};
use rmcp::model::CallToolResult;
use serde_json::Value;

pub(crate) fn convert(result: CallToolResult) -> lf_kit::Result<PluginOutput> {
    let data = match result.structured_content {
        Some(Value::Object(fields)) => fields,
        value => Fields::from_iter(value.map(|value| ("value".into(), value))),
    };
    let (mut output, mut texts) = (PluginOutput { data, ..PluginOutput::default() }, Vec::new());
    let mut file_count = 0;
    for block in result.content {
        let mut block = serde_json::to_value(block)?;
        if let Some(text) = take_text(&mut block, "text") {
            texts.push(text);
        } else if let Some(file) = take_file(&mut block) {
            // The host puts the file's ref in `data`, under this key.
            let key = loop {
                file_count += 1;
                let key = format!("file{file_count}");
                if !output.data.contains_key(&key) {
                    break key;
                }
            };
            output.files.insert(key, file);
        } else {
            output.records.get_or_insert_default().push(block);
        }
    }
    output.text = (!texts.is_empty()).then(|| texts.join("\n"));
    if result.is_error != Some(true) {
        return Ok(output);
    }
    let error = Error::new("tool_error", output.text.as_deref().unwrap_or("the tool failed"));
    Err(if output.data.is_empty() { error } else { error.data(output.data) })
}

/// The bytes of an image, of audio, or of an embedded resource that is not text.
fn take_file(block: &mut Value) -> Option<InlineFile> {
    let (holder, key) = match block.get("resource") {
        Some(_) => (block.get_mut("resource")?, "blob"),
        None => (block, "data"),
    };
    let base64 = take_text(holder, key)?;
    let name = holder["uri"].as_str().and_then(|uri| uri.rsplit('/').next());
    let name = name.filter(|name| !name.is_empty()).map(str::to_owned);
    Some(InlineFile { base64, name, content_type: take_text(holder, "mimeType") })
}

fn take_text(object: &mut Value, key: &str) -> Option<String> {
    match object.get_mut(key)? {
        Value::String(text) => Some(std::mem::take(text)),
        _ => None,
    }
}
