//! A catalog, laid out for reading. Every word of a module's passes through [`cell`].

use lf_api::catalog::{
    Catalog, CatalogAction, CatalogField, CatalogPlugin, CatalogTrigger, CatalogType,
};
use lf_protocol::PluginSpec;
use lf_protocol::methods::{Cardinality, Direction, FieldDescriptor, FieldKind, Reference};
use serde_json::Value;

use crate::cli::ui;
use crate::cli::ui::{DIM, GOOD, TYPE, cell};

/// How many of an enum's values are shown. `--json` has them all.
const ENUM_VALUES: usize = 6;

pub fn of(catalog: &Catalog) -> String {
    let title = catalog.display_name.as_deref().map(|it| cell(it) + ", ").unwrap_or_default();
    let head = format!("{GOOD}{}{GOOD:#}  {title}{}", catalog.module, catalog.kind);
    let mut parts = Vec::from_iter(catalog.types.iter().map(|it| record_type(it, &catalog.types)));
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

fn record_type(it: &CatalogType, all: &[CatalogType]) -> String {
    let notes = notes([
        (it.readable, "readable"),
        (it.writable, "writable"),
        (it.deletable, "deletable"),
        (it.fires, "fires"),
    ]);
    let head = format!("{TYPE}{}{TYPE:#}  {notes}", cell(&it.display_name));
    let fields = ui::table(["FIELD", "KIND", "NOTES", "DESCRIPTION"], it.fields.iter().map(field));
    let edges = it.edges.iter().map(|it| edge(it, all));
    let edges = ui::table(["EDGE", "LEADS TO", "NOTES", "DESCRIPTION"], edges);
    let body = [
        it.description.as_deref().map(cell),
        (!it.fields.is_empty()).then_some(fields),
        (!it.edges.is_empty()).then_some(edges),
    ];
    section(head, body)
}

fn field(it: &FieldDescriptor) -> [String; 4] {
    let kind = match (&it.kind, &*it.enum_values) {
        (FieldKind::Enum, values @ [_, ..]) => {
            let shown = Vec::from_iter(values.iter().take(ENUM_VALUES).map(text)).join(" | ");
            format!("enum ({shown}{})", if values.len() > ENUM_VALUES { " | …" } else { "" })
        }
        (kind, _) => ui::word(kind),
    };
    [
        it.display_name.clone(),
        counted(kind, it.cardinality),
        notes([(it.required, "required"), (it.writable, "writable")]),
        it.description.clone().unwrap_or_default(),
    ]
}

fn edge(it: &Reference, types: &[CatalogType]) -> [String; 4] {
    let target = types.iter().find(|target| target.type_id == it.target_type_id);
    let target = target.map_or(&it.target_type_id, |target| &target.display_name);
    [
        it.name.clone(),
        counted(target.clone(), it.cardinality),
        notes([
            (it.direction == Direction::Incoming, "incoming"),
            (!it.readable, "not readable"),
            (it.writable, "writable"),
            (it.awaitable, "awaitable"),
        ]),
        it.description.clone().unwrap_or_default(),
    ]
}

/// As in `fetchUrl(url: text, email?: text) -> text`.
fn plugin(CatalogPlugin { name, camel_name, spec, .. }: &CatalogPlugin) -> String {
    let output = spec.output.as_ref().and_then(|it| it.get("type").or(it.get("kind")));
    let output = output.map(|it| format!(" -> {}", text(it))).unwrap_or_default();
    let signature = cell(&format!("({}){output}", arguments(spec)));
    let notes = notes([(name != camel_name, &*format!("also {name}")), (spec.priced, "priced")]);
    let head = format!("{TYPE}{}{TYPE:#}{signature}  {notes}", cell(camel_name));
    section(head, [spec.description.as_deref().map(cell)])
}

fn arguments(spec: &PluginSpec) -> String {
    let argument = |name: &String| {
        let mark = if spec.required_args.contains(name) { "" } else { "?" };
        let kind = spec.arg_types.get(name).map(|it| format!(": {}", text(it)));
        format!("{name}{mark}{}", kind.unwrap_or_default())
    };
    let unlisted = spec.required_args.iter().filter(|name| !spec.args.contains(name));
    Vec::from_iter(spec.args.iter().chain(unlisted).map(argument)).join(", ")
}

fn action(it: &CatalogAction) -> [String; 5] {
    [
        it.name.clone(),
        ui::word(&it.effects),
        ui::word(&it.idempotency),
        typed(&it.input),
        typed(&it.output),
    ]
}

fn trigger(it: &CatalogTrigger) -> [String; 5] {
    [
        it.name.clone(),
        ui::word(&it.kind),
        typed(&it.input),
        typed(&it.output),
        it.correlate_on.join(", "),
    ]
}

fn typed(fields: &[CatalogField]) -> String {
    let field = |it: &CatalogField| {
        format!("{}{}: {}", it.name, if it.required { "" } else { "?" }, it.r#type)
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

/// The words that hold.
fn notes<const N: usize>(flags: [(bool, &str); N]) -> String {
    let held = flags.into_iter().filter(|(holds, _)| *holds);
    Vec::from_iter(held.map(|(_, word)| cell(word))).join(", ")
}

fn counted(one: String, cardinality: Cardinality) -> String {
    match cardinality {
        Cardinality::One => one,
        Cardinality::Many => format!("list of {one}"),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
