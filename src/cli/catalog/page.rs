//! A catalog, laid out for reading. All text from a module passes through [`cell`].

use lf_api::catalog::{
    Catalog, CatalogAction, CatalogField, CatalogPlugin, CatalogTrigger, CatalogType,
};
use lf_protocol::PluginSpec;
use lf_protocol::methods::{Cardinality, Direction, FieldDescriptor, FieldKind, Reference};
use serde_json::Value;

use crate::cli::ui;
use crate::cli::ui::{DIM, GOOD, TYPE, cell};

/// How many of an enum's values are shown. `--json` has them all.
const MAX_ENUM_VALUES: usize = 6;

pub fn render(catalog: &Catalog) -> String {
    let title = catalog.display_name.as_deref().map(|name| cell(name) + ", ").unwrap_or_default();
    let head = format!("{GOOD}{}{GOOD:#}  {title}{}", catalog.module, catalog.kind);
    let mut parts =
        Vec::from_iter(catalog.types.iter().map(|record| record_type(record, &catalog.types)));
    parts.extend(catalog.plugins.iter().map(plugin));
    if !catalog.actions.is_empty() {
        let header = ["ACTION", "EFFECTS", "IDEMPOTENCY", "INPUT", "OUTPUT"];
        parts.push(ui::table(header, catalog.actions.iter().map(action)));
    }
    if !catalog.triggers.is_empty() {
        let header = ["TRIGGER", "KIND", "CONFIG", "PAYLOAD", "CORRELATES ON"];
        parts.push(ui::table(header, catalog.triggers.iter().map(trigger)));
    }
    if !catalog.events.is_empty() {
        parts.push(format!("{DIM}EVENTS{DIM:#}  {}", cell(&catalog.events.join(", "))));
    }
    if parts.is_empty() {
        parts.push("It publishes no types, plugins or events.".into());
    }
    let head = section(head, [catalog.description.as_deref().map(cell)]);
    parts.iter().fold(head, |page, part| page + "\n\n" + &indented(part))
}

fn record_type(record: &CatalogType, all: &[CatalogType]) -> String {
    let notes = notes([
        (record.readable, "readable"),
        (record.writable, "writable"),
        (record.deletable, "deletable"),
        (record.fires, "fires"),
    ]);
    let head = format!("{TYPE}{}{TYPE:#}  {notes}", cell(&record.display_name));
    let fields =
        ui::table(["FIELD", "KIND", "NOTES", "DESCRIPTION"], record.fields.iter().map(field));
    let edges = record.edges.iter().map(|reference| edge(reference, all));
    let edges = ui::table(["EDGE", "LEADS TO", "NOTES", "DESCRIPTION"], edges);
    let body = [
        record.description.as_deref().map(cell),
        (!record.fields.is_empty()).then_some(fields),
        (!record.edges.is_empty()).then_some(edges),
    ];
    section(head, body)
}

fn field(field: &FieldDescriptor) -> [String; 4] {
    let kind = match (&field.kind, &*field.enum_values) {
        (FieldKind::Enum, values @ [_, ..]) => {
            let shown = Vec::from_iter(values.iter().take(MAX_ENUM_VALUES).map(text)).join(" | ");
            format!("enum ({shown}{})", if values.len() > MAX_ENUM_VALUES { " | …" } else { "" })
        }
        (kind, _) => ui::word(kind),
    };
    [
        field.display_name.clone(),
        with_cardinality(kind, field.cardinality),
        notes([(field.required, "required"), (field.writable, "writable")]),
        field.description.clone().unwrap_or_default(),
    ]
}

fn edge(edge: &Reference, types: &[CatalogType]) -> [String; 4] {
    let target = types.iter().find(|target| target.type_id == edge.target_type_id);
    let target = target.map_or(&edge.target_type_id, |target| &target.display_name);
    [
        edge.name.clone(),
        with_cardinality(target.clone(), edge.cardinality),
        notes([
            (edge.direction == Direction::Incoming, "incoming"),
            (!edge.readable, "not readable"),
            (edge.writable, "writable"),
            (edge.awaitable, "awaitable"),
        ]),
        edge.description.clone().unwrap_or_default(),
    ]
}

/// As in `fetchUrl(url: text, email?: text) -> text`.
fn plugin(CatalogPlugin { name, camel_name, spec, .. }: &CatalogPlugin) -> String {
    let output = spec.output.as_ref().and_then(|output| output.get("type").or(output.get("kind")));
    let output = output.map(|output| format!(" -> {}", text(output))).unwrap_or_default();
    let signature = cell(&format!("({}){output}", arguments(spec)));
    let notes = notes([(name != camel_name, &*format!("also {name}")), (spec.priced, "priced")]);
    let head = format!("{TYPE}{}{TYPE:#}{signature}  {notes}", cell(camel_name));
    section(head, [spec.description.as_deref().map(cell)])
}

fn arguments(spec: &PluginSpec) -> String {
    let argument = |name: &String| {
        let mark = if spec.required_args.contains(name) { "" } else { "?" };
        let kind = spec.arg_types.get(name).map(|kind| format!(": {}", text(kind)));
        format!("{name}{mark}{}", kind.unwrap_or_default())
    };
    let unlisted = spec.required_args.iter().filter(|name| !spec.args.contains(name));
    Vec::from_iter(spec.args.iter().chain(unlisted).map(argument)).join(", ")
}

fn action(action: &CatalogAction) -> [String; 5] {
    [
        action.name.clone(),
        ui::word(&action.effects),
        ui::word(&action.idempotency),
        typed_fields(&action.input),
        typed_fields(&action.output),
    ]
}

fn trigger(trigger: &CatalogTrigger) -> [String; 5] {
    [
        trigger.name.clone(),
        ui::word(&trigger.kind),
        typed_fields(&trigger.input),
        typed_fields(&trigger.output),
        trigger.correlate_on.join(", "),
    ]
}

fn typed_fields(fields: &[CatalogField]) -> String {
    let field = |field: &CatalogField| {
        format!("{}{}: {}", field.name, if field.required { "" } else { "?" }, field.r#type)
    };
    Vec::from_iter(fields.iter().map(field)).join(", ")
}

fn section<const N: usize>(head: String, body: [Option<String>; N]) -> String {
    let head = head.trim_end().to_owned();
    body.iter().flatten().fold(head, |section, part| section + "\n" + &indented(part))
}

fn indented(text: &str) -> String {
    format!("  {}", text.replace('\n', "\n  "))
}

/// Lists the words whose flag is set.
fn notes<const N: usize>(flags: [(bool, &str); N]) -> String {
    let set = flags.into_iter().filter(|(is_set, _)| *is_set);
    Vec::from_iter(set.map(|(_, word)| cell(word))).join(", ")
}

fn with_cardinality(one: String, cardinality: Cardinality) -> String {
    match cardinality {
        Cardinality::One => one,
        Cardinality::Many => format!("list of {one}"),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
