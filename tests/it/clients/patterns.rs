//! The `{{names}}` in a step, and the patterns that its answer must match.

use serde_json::Value;

/// A string that is only a name becomes that value. In a longer string, the value must be text.
pub fn filled(template: &Value, names: &Value) -> Value {
    match template {
        Value::Array(items) => items.iter().map(|item| filled(item, names)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, item)| (key.clone(), filled(item, names))).collect()
        }
        Value::String(text) => {
            let Some((before, rest)) = text.split_once("{{") else { return template.clone() };
            let (path, after) = rest.split_once("}}").unwrap();
            let value = names.pointer(&format!("/{}", path.replace('.', "/")));
            if before.is_empty() && after.is_empty() {
                return value.cloned().unwrap_or_default();
            }
            let text = value.and_then(Value::as_str).expect(path);
            filled(&format!("{before}{text}{after}").into(), names)
        }
        _ => template.clone(),
    }
}

pub fn matches(value: &Value, pattern: &Value) -> bool {
    match (value, pattern) {
        (Value::Object(_), Value::Object(members)) => {
            members.iter().all(|(key, pattern)| matches(&value[key], pattern))
        }
        (Value::Array(items), Value::Array(patterns)) => {
            items.len() == patterns.len() && items.iter().zip(patterns).all(|(a, b)| matches(a, b))
        }
        (Value::String(text), Value::String(pattern)) if pattern.starts_with('~') => {
            text.contains(&pattern[1..])
        }
        _ => value == pattern,
    }
}
