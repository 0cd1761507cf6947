//! A module's plugins.

use lf_api::catalog::{Catalog, CatalogPlugin};
use lf_protocol::PluginSpec;
use serde_json::Value;

use super::json_schema;
use super::objects::{Objects, field, sorted};
use crate::model::{Function, Type};

/// A plugin that has a second name in camel case is listed under both.
pub fn declare(catalog: &Catalog, objects: &mut Objects) -> Vec<Function> {
    let mut functions = Vec::<Function>::new();
    for CatalogPlugin { name, camel_name, spec, .. } in sorted(&catalog.plugins, |own| &own.name) {
        let argument = |name: &String| {
            field(name, value_type(spec.arg_types.get(name)), spec.required_args.contains(name))
        };
        let arguments = spec.args.iter().chain(&spec.required_args).chain(spec.arg_types.keys());
        let (config, data) = ([&catalog.module, name, "config"], [&catalog.module, name, "data"]);
        let input = match &spec.input_schema {
            Some(schema) => json_schema::object(schema, &config, objects),
            None => objects.closed(&config, arguments.map(argument).collect()),
        };
        let output = match (&spec.output_schema, value_of(spec)) {
            (Some(schema), _) => json_schema::object(schema, &data, objects),
            (None, Type::Any) => Type::Map(Type::Any.into()),
            (None, of) => objects.closed(&data, vec![field("value", of, false)]),
        };
        functions.extend([name, camel_name].map(|name| Function {
            name: name.clone(),
            doc: spec.description.clone(),
            input: input.clone(),
            needs_input: !spec.required_args.is_empty(),
            output: output.clone(),
        }));
    }
    functions.sort_by(|a, b| a.name.cmp(&b.name));
    functions.dedup_by(|a, b| a.name == b.name);
    functions
}

fn value_of(spec: &PluginSpec) -> Type {
    let output = spec.output.as_ref().filter(|output| output["kind"] == "value");
    value_type(output.and_then(|output| output.get("type")))
}

/// These are the types that the host checks an argument against.
fn value_type(declared: Option<&Value>) -> Type {
    match declared.and_then(Value::as_str) {
        Some("text" | "string" | "date") => Type::Text,
        Some("number") => Type::Number,
        Some("boolean") => Type::Boolean,
        Some("file") => Type::File,
        _ => Type::Any,
    }
}
