//! The JSON Schemas of the YAML files, from `schemas/files.yaml`.

use lf_yaml::ENGINE_KEYS;
use serde_json::{Value, json};

const SCHEMAS: &str = include_str!("../../../schemas/files.yaml");
const DIALECT: &str = "http://json-schema.org/draft-07/schema#";

#[derive(Clone, Copy, PartialEq)]
pub enum Description {
    Project,
    Module,
    Secrets,
    Connector,
    Overlay,
}

impl Description {
    pub const FILES: [Self; 5] =
        [Self::Project, Self::Module, Self::Secrets, Self::Connector, Self::Overlay];

    pub fn name(self) -> &'static str {
        match self {
            Self::Project => "lf",
            Self::Module => "lf-external",
            Self::Secrets => "secrets",
            Self::Connector => "connector",
            Self::Overlay => "overlay",
        }
    }

    pub fn json(self) -> anyhow::Result<Value> {
        let mut files: serde_yaml::Value = serde_yaml::from_str(SCHEMAS)?;
        files.apply_merge()?;
        let mut schema = serde_json::to_value(&files[self.name()])?;
        allow_extras(&mut schema);
        if matches!(self, Self::Project | Self::Module) {
            let top_level = ENGINE_KEYS.iter().copied().filter(|key| !key.contains('.'));
            let ignored = format!("^({})$", Vec::from_iter(top_level).join("|"));
            schema["patternProperties"][ignored] =
                json!({ "description": "Listen-Fire's engine's. Ignored." });
            allow_variables(&mut schema);
        }
        schema["$schema"] = DIALECT.into();
        Ok(schema)
    }
}

/// Lets a number, a flag, a word or a patterned text be written with a variable.
fn allow_variables(schema: &mut Value) {
    let Some(parts) = schema.as_object_mut() else { return };
    for (keyword, part) in parts.iter_mut() {
        match (keyword.as_str(), part) {
            ("properties", Value::Object(keys)) => keys.values_mut().for_each(allow_variables),
            ("items" | "additionalProperties", part) => allow_variables(part),
            _ => {}
        }
    }
    let types = parts.get("type").map(Value::to_string).unwrap_or_default();
    let is_typed = ["integer", "number", "boolean"].iter().any(|of| types.contains(of))
        && !["string", "object"].iter().any(|of| types.contains(of));
    if is_typed || parts.contains_key("enum") || parts.contains_key("pattern") {
        let description = parts.remove("description");
        let variable = json!({ "type": "string", "pattern": r"\$[{A-Z]" });
        *schema = json!({ "anyOf": [schema.take(), variable] });
        description.into_iter().for_each(|text| schema["description"] = text);
    }
}

/// Adds what holds for every mapping that `lf` reads: it may have `x-…` and `<<` keys, and an
/// optional key may have no value.
fn allow_extras(schema: &mut Value) {
    match schema {
        Value::Array(parts) => parts.iter_mut().for_each(allow_extras),
        Value::Object(parts) => parts.values_mut().for_each(allow_extras),
        _ => {}
    }
    if schema.get("additionalProperties") != Some(&Value::Bool(false)) {
        return;
    }
    schema["patternProperties"]["^(x-|<<$)"] = json!({});
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (_, property) in
        properties.into_iter().flatten().filter(|(key, _)| !required.contains(&json!(key)))
    {
        for (keyword, nothing) in [("type", json!("null")), ("enum", Value::Null)] {
            match property.get_mut(keyword) {
                Some(Value::Array(choices)) if !choices.contains(&nothing) => choices.push(nothing),
                Some(word @ Value::String(_)) => *word = json!([word, nothing]),
                _ => {}
            }
        }
    }
}
