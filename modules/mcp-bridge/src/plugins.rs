//! Declares a plugin for each tool.

use std::collections::BTreeSet;

use lf_kit::Spec;
use lf_kit::protocol::Plugin;
use rmcp::model::Tool;
use serde_json::{Value, json};

use crate::log;

/// A plugin has its tool's name, unless that has odd characters or is taken. The names do not depend
/// on the order of the tools.
pub(crate) fn declare(tools: &[Tool]) -> Vec<(Spec, &Tool)> {
    let mut tools = Vec::from_iter(tools);
    // A call may use the camel case, so `getUser` must lead to the tool of that name if there is one.
    tools.sort_by_cached_key(|tool| (camel(&tool.name) != tool.name, tool.name.clone()));
    tools.dedup_by_key(|tool| tool.name.clone());
    let mut taken = BTreeSet::new();
    let (kept, renamed): (Vec<&Tool>, Vec<&Tool>) = (tools.into_iter())
        .partition(|tool| plain(&tool.name) == tool.name && taken.insert(camel(&tool.name)));
    let mut plugins = Vec::from_iter(kept.into_iter().map(|tool| (tool.name.to_string(), tool)));
    for tool in renamed {
        let (mut name, mut count) = (plain(&tool.name), 1);
        while !taken.insert(camel(&name)) {
            count += 1;
            name = format!("{}_{count}", plain(&tool.name));
        }
        log::line(format_args!("the tool {:?} is the plugin `{name}`", tool.name));
        plugins.push((name, tool));
    }
    plugins.sort_by(|(a, _), (b, _)| a.cmp(b));
    plugins.into_iter().map(|(name, tool)| (spec(&name, tool), tool)).collect()
}

fn camel(name: &str) -> String {
    Plugin { name: name.into(), ..Plugin::default() }.camel_name()
}

fn plain(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_alphanumeric() && !"_-.".contains(c), "_");
    if camel(&name).is_empty() { "tool".into() } else { name }
}

fn spec(name: &str, tool: &Tool) -> Spec {
    let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or_default();
    let input = Value::Object((*tool.input_schema).clone());
    let output = tool.output_schema.as_deref().cloned().map(Value::Object);
    let is_read_only =
        tool.annotations.as_ref().and_then(|hints| hints.read_only_hint) == Some(true);
    Spec::new(name, description).declare(|spec| {
        let required = input["required"].as_array().map(Vec::as_slice).unwrap_or_default();
        for (argument, schema) in input["properties"].as_object().into_iter().flatten() {
            spec.args.push(argument.clone());
            let mut types = json_types(schema);
            // The host takes `null` for a missing argument.
            let may_be_null = types.remove("null") || types.contains("any");
            if !may_be_null && required.iter().any(|listed| listed == argument) {
                spec.required_args.push(argument.clone());
            }
            let word = match Vec::from_iter(types)[..] {
                ["string"] => "text",
                ["integer" | "number"] | ["integer", "number"] => "number",
                ["boolean"] => "boolean",
                _ => "json",
            };
            spec.arg_types.insert(argument.clone(), word.into());
        }
        // A tool that does not say otherwise may change things.
        let effect = if is_read_only { "reads" } else { "writes" };
        spec.effects = Some(json!({ effect: ["the MCP server"] }));
        spec.input_schema = Some(input);
        spec.output_schema = output.filter(|schema| schema["type"] == "object");
    })
}

/// The words for the types that a schema allows, with `any` where it does not say and `ref` where it
/// refers to another.
fn json_types(schema: &Value) -> BTreeSet<&str> {
    match (&schema["type"], schema["anyOf"].as_array().or(schema["oneOf"].as_array())) {
        (Value::String(word), _) => [word.as_str()].into(),
        (Value::Array(words), _) => words.iter().filter_map(Value::as_str).collect(),
        (_, Some(members)) => members.iter().flat_map(json_types).collect(),
        (_, None) if schema.get("$ref").is_some() => ["ref"].into(),
        (_, None) => ["any"].into(),
    }
}
