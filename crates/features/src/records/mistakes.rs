//! What is certainly wrong with a write, by its module's own description. Free of I/O.
//!
//! Whatever a module may well accept is left to the module: a field named by its id, a value for a
//! field that is not writable, a number written as text.

use lf_base::json::{self, Object};
use lf_base::suggest::{hint, nearest};
use lf_protocol::methods::{Cardinality, FieldDescriptor, FieldKind, TypeDescriptor};
use serde::Deserialize;
use serde_json::value::RawValue;

/// How many mistakes one refusal names.
pub const MAX_MISTAKES: usize = 5;

/// Whether a record may have fields beyond those that are described. The protocol says so of a type
/// with a field of an unknown kind, and a type that describes no field rules none out.
pub fn has_open_fields(described: &TypeDescriptor) -> bool {
    let is_unknown = |field: &FieldDescriptor| matches!(field.kind, FieldKind::Other(_));
    described.fields.is_empty() || described.fields.iter().any(is_unknown)
}

/// A name from a request, fit for a message.
pub fn shown(name: &str) -> String {
    name[..name.floor_char_boundary(100)].escape_debug().to_string()
}

/// The fields that the type does not have, and the values that their fields cannot hold.
pub fn in_fields(described: &TypeDescriptor, fields: &Object) -> Vec<String> {
    let problem = |name: &str, value: &RawValue| {
        if let Some(field) = described.fields.iter().find(|field| field.display_name == name) {
            return in_value(field, value);
        }
        (!has_open_fields(described) && !has_member(described, name)).then(|| {
            let names = Vec::from_iter(described.fields.iter().map(|field| &*field.display_name));
            format!("`{}` has no such field; {}", described.display_name, hint(name, &names))
        })
    };
    let located =
        |(name, value)| Some(format!("fields.{}: {}", shown(name), problem(name, value)?));
    fields.iter().filter_map(located).take(MAX_MISTAKES).collect()
}

/// The fields that a new record must have, and that `fields` lacks. A required field that is not
/// writable is the module's to fill, and a reference may come in `parentLinks`.
pub fn missing_fields(described: &TypeDescriptor, fields: &Object) -> Vec<String> {
    let is_given = |name: &String| fields.get(name).is_some_and(|value| value.get() != "null");
    let is_missing = |field: &&FieldDescriptor| {
        field.required
            && field.writable
            && !matches!(field.kind, FieldKind::Reference | FieldKind::Other(_))
            && !is_given(&field.display_name)
            && !is_given(&field.field_id)
    };
    let located = |field: &FieldDescriptor| {
        let (name, record_type) = (&field.display_name, &described.display_name);
        format!("fields.{name}: missing; a new `{record_type}` requires it")
    };
    described.fields.iter().filter(is_missing).map(located).take(MAX_MISTAKES).collect()
}

/// Whether `name` is the name or the id of a field or an edge.
pub fn has_member(described: &TypeDescriptor, name: &str) -> bool {
    described.fields.iter().any(|field| field.display_name == name || field.field_id == name)
        || described.references.iter().any(|edge| edge.name == name || edge.field_id == name)
}

/// The edge from `parent` to `child` that `name` is a misspelling of. A parent may belong to another
/// module, so a name that is merely unknown proves nothing.
pub fn meant_edge<'a>(
    parent: &'a TypeDescriptor,
    child: &TypeDescriptor,
    name: &str,
) -> Option<&'a str> {
    let edges = parent.references.iter().filter(|edge| edge.target_type_id == child.type_id);
    nearest(name, edges.map(|edge| if edge.name.is_empty() { &*edge.field_id } else { &edge.name }))
}

fn in_value(field: &FieldDescriptor, value: &RawValue) -> Option<String> {
    let is_list = field.cardinality == Cardinality::Many && value.get().starts_with('[');
    let items = if is_list { Vec::deserialize(value).ok()? } else { vec![value] };
    items.into_iter().find_map(|item| in_item(field, item))
}

fn in_item(field: &FieldDescriptor, item: &RawValue) -> Option<String> {
    let text = String::deserialize(item).unwrap_or_else(|_| item.get().into());
    // Both are ways to clear a field.
    if item.get() == "null" || text.is_empty() {
        return None;
    }
    let is_scalar = !item.get().starts_with(['{', '[']);
    let is_flag = ["true", "false", "1", "0"].iter().any(|flag| text.eq_ignore_ascii_case(flag));
    let expected = match field.kind {
        FieldKind::String if !is_scalar => "a string",
        FieldKind::Date if !is_scalar => "a date",
        FieldKind::Number if text.parse::<f64>().is_err() => "a number",
        FieldKind::Boolean if !is_flag => "true or false",
        FieldKind::Enum => return in_enum(field, item, &text),
        _ => return None,
    };
    Some(format!("expected {expected}, got {}", json::excerpt(item)))
}

/// Only a list of strings is known to hold the values themselves, and not descriptions of them.
fn in_enum(field: &FieldDescriptor, item: &RawValue, text: &str) -> Option<String> {
    let values: Vec<_> =
        field.enum_values.iter().map(|value| value.as_str()).collect::<Option<_>>()?;
    (!values.is_empty() && !values.contains(&text)).then(|| {
        format!("{} is not one of its values; {}", json::excerpt(item), hint(text, &values))
    })
}
