//! `lf catalog`. All text from a module passes through [`cell`].

use futures_util::future::join_all;
use lf_api::catalog::{
    Catalog, CatalogAction, CatalogField, CatalogPlugin, CatalogTrigger, CatalogType,
};
use lf_client::Client;
use lf_protocol::methods::{
    Cardinality, Direction, EdgeDelivery, FieldDescriptor, FieldKind, Reference,
};
use lf_protocol::{Kind, PluginSpec};
use serde_json::{Number, Value};

use super::exit::{Explained, FAILED};
use super::project::{Need, ProjectArg};
use super::ui::{self, DIM, GOOD, TYPE, cell, word};

/// How many of an enum's values are shown. `--json` has them all.
const MAX_ENUM_VALUES: usize = 6;

/// Show a module's types, fields, edges, plugins, actions, triggers and events
///
/// Works with no host running. Without MODULE, a module that fails is reported, the others are
/// still shown, and the status is 1.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lf catalog
  lf catalog acme_crm --json | jq '.types[].displayName'")]
pub struct Args {
    /// The module's name [default: every adapter and plugin module]
    module: Option<String>,
    /// Ask as this connection [default: the only one, else the one marked default]
    #[arg(long, value_name = "ENTRY", requires = "module")]
    using: Option<String>,
    /// Print JSON: the module's catalog, or without MODULE a list of them
    #[arg(long)]
    json: bool,
}

pub async fn run(project: &ProjectArg, args: &Args) -> anyhow::Result<()> {
    let Some(name) = &args.module else {
        let work = async |client: &Client| print_all(client, args.json).await;
        return project.with_host(Need::Callable, work).await;
    };
    let catalog = project.with_host(Need::Module(name), async |client| {
        let module = client.module(name);
        args.using.iter().fold(module, |module, entry| module.using(entry)).catalog().await
    });
    let catalog = catalog.await?;
    if args.json { ui::print_json(&catalog) } else { ui::print(render(&catalog)) }
}

/// The names of the adapter and plugin modules.
pub async fn callable_modules(client: &Client) -> anyhow::Result<Vec<String>> {
    let modules = client.status().await?.modules.into_iter();
    Ok(modules.filter(|module| module.kind != Kind::Core).map(|module| module.name).collect())
}

async fn print_all(client: &Client, as_json: bool) -> anyhow::Result<()> {
    let modules = callable_modules(client).await?;
    let requests = modules.iter().map(async |module| client.module(module).catalog().await);
    let (mut catalogs, mut failures) = (Vec::new(), Vec::new());
    for (module, answer) in modules.iter().zip(join_all(requests).await) {
        match answer {
            Ok(catalog) => catalogs.push(catalog),
            Err(error) => failures.push(format!("no catalog of `{module}`: {error}")),
        }
    }
    if as_json {
        ui::print_json(&catalogs)?;
    } else if modules.is_empty() {
        ui::note("the project has no adapter or plugin module");
    } else if !catalogs.is_empty() {
        ui::print(catalogs.iter().map(render).collect::<Vec<_>>().join("\n\n"))?;
    }
    // Failures are printed last, so that they do not scroll away.
    failures.iter().for_each(ui::error);
    if failures.is_empty() { Ok(()) } else { Err(Explained(FAILED).into()) }
}

fn render(catalog: &Catalog) -> String {
    let title = catalog.display_name.as_deref().map(|name| cell(name) + ", ").unwrap_or_default();
    let head = format!("{GOOD}{}{GOOD:#}  {title}{}", catalog.module, catalog.kind);
    let types = catalog.types.iter().map(|record| record_type(record, &catalog.types));
    let mut parts: Vec<_> = types.chain(catalog.plugins.iter().map(plugin)).collect();
    let header = ["ACTION", "EFFECTS", "IDEMPOTENCY", "INPUT", "OUTPUT"];
    parts.extend(ui::table_if_any(header, catalog.actions.iter().map(action)));
    let header = ["TRIGGER", "KIND", "CONFIG", "PAYLOAD", "CORRELATES ON"];
    parts.extend(ui::table_if_any(header, catalog.triggers.iter().map(trigger)));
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
    let readable = match &record.collection_name {
        Some(name) if *name != record.display_name => format!("readable as {}", cell(name)),
        _ => "readable".into(),
    };
    let root_edge = record.collection_name.as_ref().unwrap_or(&record.display_name);
    let delivery = delivery(record.delivery.as_ref(), record.poll_every_seconds.as_ref(), None);
    let notes = notes([
        (record.readable, readable.as_str()),
        (record.writable, "writable"),
        (record.deletable, "deletable"),
        (record.fires, "fires"),
        (record.listenable, &format!("listenable as {root_edge} ({delivery})")),
    ]);
    let head = format!("{TYPE}{}{TYPE:#}  {notes}", cell(&record.display_name));
    let header = ["FIELD", "KIND", "NOTES", "DESCRIPTION"];
    let fields =
        ui::table_if_any(header, record.fields.iter().map(|described| field(described, all)));
    let header = ["EDGE", "LEADS TO", "NOTES", "DESCRIPTION"];
    let edges = ui::table_if_any(header, record.edges.iter().map(|reference| edge(reference, all)));
    section(head, [record.description.as_deref().map(cell), fields, edges])
}

fn field(field: &FieldDescriptor, types: &[CatalogType]) -> [String; 4] {
    let detail = |kind: &str, key: &str| field.extra.get(kind)?.get(key)?.as_str();
    let kind = match (&field.kind, &*field.enum_values) {
        (FieldKind::Enum, values @ [_, ..]) => {
            let shown = Vec::from_iter(values.iter().take(MAX_ENUM_VALUES).map(text)).join(" | ");
            format!("enum ({shown}{})", if values.len() > MAX_ENUM_VALUES { " | …" } else { "" })
        }
        (FieldKind::Owned, _) => {
            detail("owned", "name").map_or("owned".into(), |name| format!("owned ({name})"))
        }
        (FieldKind::Record, _) => detail("record", "typeId")
            .map_or("record".into(), |id| format!("record ({})", type_name(id, types))),
        (kind, _) => word(kind),
    };
    let kind = with_cardinality(&kind, field.cardinality);
    let notes = notes([
        (field.required, "required"),
        (field.writable, "writable"),
        (field.may_be_absent, "may be absent"),
    ]);
    [field.display_name.clone(), kind, notes, field.description.clone().unwrap_or_default()]
}

fn edge(edge: &Reference, types: &[CatalogType]) -> [String; 4] {
    let target = with_cardinality(type_name(&edge.target_type_id, types), edge.cardinality);
    let delivery = delivery(
        edge.delivery.as_ref(),
        edge.poll_every_seconds.as_ref(),
        edge.scoped_by.as_deref(),
    );
    let notes = notes([
        (edge.direction == Direction::Incoming, "incoming"),
        (!edge.readable, "not readable"),
        (edge.writable, "writable"),
        (edge.awaitable, "awaitable"),
        (edge.listenable, &format!("listenable ({delivery})")),
        (edge.bounded == Some(false), "endless"),
    ]);
    [edge.name.clone(), target, notes, edge.description.clone().unwrap_or_default()]
}

fn type_name<'a>(id: &'a str, types: &'a [CatalogType]) -> &'a str {
    types.iter().find(|known| known.type_id == id).map_or(id, |known| &known.display_name)
}

/// How the arrivals on a listenable edge reach the host.
fn delivery(way: Option<&EdgeDelivery>, seconds: Option<&Number>, scope: Option<&str>) -> String {
    match (way, seconds) {
        (None, _) => "pushed".into(),
        (Some(EdgeDelivery::Connection), _) => "webhook".into(),
        (Some(EdgeDelivery::Scope), _) => format!("webhook per {}", scope.unwrap_or("scope")),
        (Some(EdgeDelivery::Polled), Some(seconds)) => format!("polled every {seconds}s"),
        (Some(way), _) => word(way),
    }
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
    let CatalogAction { name, effects, idempotency, input, output, .. } = action;
    [name.clone(), word(effects), word(idempotency), typed_fields(input), typed_fields(output)]
}

fn trigger(trigger: &CatalogTrigger) -> [String; 5] {
    let CatalogTrigger { name, kind, input, output, correlate_on, .. } = trigger;
    [name.clone(), word(kind), typed_fields(input), typed_fields(output), correlate_on.join(", ")]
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

fn with_cardinality(one: &str, cardinality: Cardinality) -> String {
    if cardinality == Cardinality::Many { format!("list of {one}") } else { one.into() }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
