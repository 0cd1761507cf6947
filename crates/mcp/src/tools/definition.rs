//! A tool as an agent sees it. A fixed tool is a struct of arguments, whose comments describe it.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::failure::{Failure, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Read,
    Write,
    IdempotentWrite,
}

/// No manifest says that a write only adds, so every write counts as destructive.
pub fn tool(name: String, description: String, schema: JsonObject, effect: Effect) -> Tool {
    let mut tool = Tool::new(name, description, schema);
    let hints = ToolAnnotations::new()
        .read_only(effect == Effect::Read)
        .destructive(effect != Effect::Read)
        .idempotent(effect != Effect::Write)
        .open_world(true);
    tool.annotations = Some(hints);
    tool
}

pub fn define<Arguments: JsonSchema>(name: &str, effect: Effect) -> Tool {
    let mut settings = SchemaSettings::draft2020_12();
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    from_schema(name, settings.into_generator().into_root_schema_for::<Arguments>(), effect)
}

fn from_schema(name: &str, mut schema: Schema, effect: Effect) -> Tool {
    let mut schema = std::mem::take(schema.ensure_object());
    schema.shift_remove("title");
    let description = schema.shift_remove("description").unwrap_or_default();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    // Some model APIs refuse a list of types, and formats such as `uint`.
    for property in properties.into_iter().flat_map(JsonObject::values_mut) {
        let Some(property) = property.as_object_mut() else { continue };
        property.retain(|key, _| key != "format" && key != "default");
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".into(), first);
        }
    }
    let description = description.as_str().unwrap_or_default().replace('\n', " ");
    tool(name.into(), description, schema, effect)
}

pub fn parse<Arguments: DeserializeOwned>(arguments: JsonObject) -> Result<Arguments> {
    serde_path_to_error::deserialize(Value::Object(arguments))
        .map_err(|error| Failure::bad_request(error.to_string()))
}
