//! Prints a model as Python: subclasses of the clients, with an overload for each name.
//!
//! Only a type checker sees those. At run time each name stands for a class of the client, or `dict`.

use crate::model::{Content, Field, Function, Listen, MARKER, Model, Module, Object, Type};
use crate::text::{literal, one_line, quoted};

/// The subclasses narrow their parents' methods, which a checker would report. Telling mypy to
/// ignore the file also spares it comparing every overload with every other.
const HEAD: &str = r#"# mypy: ignore-errors
# pyright: reportIncompatibleMethodOverride=false, reportIncompatibleVariableOverride=false
# pyright: reportNoOverloadImplementation=false, reportMissingModuleSource=false
# ruff: noqa
# fmt: off

from __future__ import annotations

from typing import TYPE_CHECKING

import lf_client as lf
"#;
const PRELUDE: &str = include_str!("prelude.py.in");
const RUN_TIME: &str = "def typed(client):
    return client

TypedClient = lf.Client
AsyncTypedClient = lf.AsyncClient";

/// What differs between the blocking client and the asynchronous one.
#[derive(Clone, Copy)]
struct Flavour {
    is_async: bool,
    /// Starts the name of each class.
    prefix: &'static str,
    /// Declares a method that waits for the host.
    def: &'static str,
}

const FLAVOURS: [Flavour; 2] = [
    Flavour { is_async: false, prefix: "", def: "def" },
    Flavour { is_async: true, prefix: "Async", def: "async def" },
];

impl Flavour {
    fn ident(self, module: &Module) -> &str {
        if self.is_async { &module.async_ident } else { &module.ident }
    }

    fn records(self, fields: &Type) -> String {
        match self.is_async {
            true => format!("AsyncGenerator[_Found[{}], None]", spell(fields)),
            false => format!("Iterator[_Found[{}]]", spell(fields)),
        }
    }
}

/// A module of types for `lf_client`.
pub fn python(model: &Model) -> String {
    let methods = spell(&model.other_methods);
    let mut parts = vec![format!("{PRELUDE}\n_Method: TypeAlias = {methods}")];
    parts.extend(model.objects.iter().map(object));
    parts.extend(model.listens.iter().map(receipt));
    let mut stand_ins = vec![RUN_TIME.to_owned()];
    for flavour in FLAVOURS {
        for own in &model.modules {
            parts.push(module(own, flavour));
            stand_ins.push(format!("{} = lf.{}Module", flavour.ident(own), flavour.prefix));
        }
        parts.push(client(model, flavour));
    }
    let objects = model.objects.iter().map(|object| &object.ident);
    let dicts = objects.chain(model.listens.iter().map(|listen| &listen.ident));
    stand_ins.extend(dicts.map(|ident| format!("{ident} = dict")));
    let (declared, stand_ins) = (indented(&parts.join("\n\n")), indented(&stand_ins.join("\n")));
    format!("# {MARKER}\n{HEAD}\nif TYPE_CHECKING:\n{declared}\n\nelse:\n{stand_ins}\n")
}

fn client(model: &Model, flavour @ Flavour { prefix, def, .. }: Flavour) -> String {
    let modules = model.modules.iter().map(|module| {
        let (name, ident) = (word(&module.name), flavour.ident(module));
        format!("name: {name}, **options: Unpack[_ModuleOptions]) -> {ident}")
    });
    let actions = model.actions.iter().map(|action| {
        let (head, output) = (arguments(action, "input"), spell(&action.output));
        format!("{head}, **options: Unpack[_ActionOptions]) -> _Success[{output}] | _NoSuccess")
    });
    let listens = model.listens.iter().map(|Listen { name, ident, .. }| {
        format!("name: {}) -> {prefix}TypedListen[{ident}]", word(name))
    });
    let enter = if flavour.is_async { "__aenter__" } else { "__enter__" };
    let methods = [
        format!("{def} {enter}(self) -> Self: ..."),
        method("def", "module", modules),
        method(def, "action", actions),
        method("def", "listen", listens),
    ];
    format!("class {prefix}TypedClient(lf.{prefix}Client):\n{}", indented(&methods.join("\n")))
}

fn module(module: &Module, flavour @ Flavour { prefix, def, .. }: Flavour) -> String {
    let Module { doc, records, edges, plugins, calls, .. } = module;
    let reads = records.iter().map(|record| {
        let (name, whole) = (word(&record.name), spell(&record.whole));
        format!("record_type: {name}, external_id: str) -> {whole} | None")
    });
    let lists = records.iter().filter(|record| record.is_listable).map(|record| {
        let (name, found) = (word(&record.name), flavour.records(&record.data));
        format!("record_type: {name}, **hints: Unpack[WalkHints]) -> {found}")
    });
    let writes = records.iter().filter_map(|record| {
        let (name, (fields, keys)) = (word(&record.name), record.write.as_ref()?);
        let [fields, keys, data] = [fields, keys, &record.data].map(spell);
        Some(format!(
            "record_type: {name}, fields: {fields}, *, match: Sequence[{keys}] | None = ..., \
             **options: Unpack[_WriteOptions]) -> _Written[{data}]"
        ))
    });
    let edges = edges.iter().map(|(name, target)| {
        let (name, found) = (word(name), flavour.records(target));
        format!("position: lf.Position, edge: {name}, **hints: Unpack[WalkHints]) -> {found}")
    });
    let plugins = plugins.iter().map(|plugin| {
        format!("{}) -> _PluginOutput[{}]", arguments(plugin, "config"), spell(&plugin.output))
    });
    // mypy takes quadratic time over a union of dicts, and linear time over overloads.
    let calls = calls.iter().flat_map(|(name, all)| {
        all.iter().map(|of| format!("method: {}, params: {}) -> Any", word(name), spell(of)))
    });
    let other_call =
        "method: _Method, params: Mapping[str, object] | None = ...) -> Any".to_owned();
    let methods = [
        method(def, "read", reads),
        method("def", "list", lists),
        method(def, "write", writes),
        method("def", "related", edges),
        method(def, "plugin", plugins),
        method(def, "call", calls.chain([other_call])),
    ];
    let (comment, ident) = (comment(doc.as_deref()), flavour.ident(module));
    format!("{comment}class {ident}(lf.{prefix}Module):\n{}", indented(&methods.join("\n")))
}

/// Each signature starts after `self`. A method that has none cannot be called.
fn method(def: &str, name: &str, signatures: impl Iterator<Item = String>) -> String {
    let mut all = Vec::from_iter(signatures);
    if all.is_empty() {
        all.push("there_are_none: Never, /, *args: Any, **options: Any) -> Any".into());
    }
    let mark = if all.len() > 1 { "@overload\n" } else { "" };
    Vec::from_iter(all.iter().map(|rest| format!("{mark}{def} {name}(self, {rest}: ...")))
        .join("\n")
}

fn arguments(Function { name, input, needs_input, .. }: &Function, key: &str) -> String {
    let default = if *needs_input { "" } else { " | None = ..." };
    format!("name: {}, {key}: {}{default}", word(name), spell(input))
}

fn receipt(Listen { ident, content, .. }: &Listen) -> String {
    let event =
        |(name, payload): &(Type, Type)| format!("_Event[{}, {}]", spell(name), spell(payload));
    let receipt = match content {
        Content::Events(all) => {
            format!("EventReceipt[{}]", Vec::from_iter(all.iter().map(event)).join(" | "))
        }
        Content::Arrivals(fields) => format!("ArrivalReceipt[{}]", spell(fields)),
        Content::Unknown => "lf.Receipt".into(),
    };
    format!("{ident}: TypeAlias = {receipt}")
}

/// A `TypedDict` cannot admit keys that it does not list, so an open object is a plain `dict`.
fn object(Object { ident, doc, fields, is_open }: &Object) -> String {
    let field = |Field { name, doc, of, is_required }: &Field| {
        // An object may be declared further down.
        let of = if names_an_object(of) { quoted(&spell(of)) } else { spell(of) };
        let of = if *is_required { of } else { format!("NotRequired[{of}]") };
        indented(&format!("{}{}: {of},", comment(doc.as_deref()), quoted(name))) + "\n"
    };
    let (comment, fields) = (comment(doc.as_deref()), String::from_iter(fields.iter().map(field)));
    match is_open {
        true => format!("{comment}{ident}: TypeAlias = dict[str, Any]"),
        false => format!("{comment}{ident} = TypedDict(\"{ident}\", {{\n{fields}}})"),
    }
}

fn names_an_object(of: &Type) -> bool {
    match of {
        Type::List(inner) | Type::Map(inner) => names_an_object(inner),
        Type::Union(members) => members.iter().any(names_an_object),
        other => matches!(other, Type::Object(_)),
    }
}

fn spell(of: &Type) -> String {
    match of {
        Type::Any => "Any".into(),
        Type::Null => "None".into(),
        Type::Text => "str".into(),
        Type::Integer => "int".into(),
        Type::Number => "float".into(),
        Type::Boolean => "bool".into(),
        Type::File => "lf.FileRef".into(),
        Type::OneOf(values) if values.is_empty() => "Never".into(),
        Type::OneOf(values) => {
            let values = values.iter().map(|value| literal(value, ["False", "True"]));
            format!("Literal[{}]", Vec::from_iter(values).join(", "))
        }
        Type::List(item) => format!("list[{}]", spell(item)),
        Type::Map(value) => format!("dict[str, {}]", spell(value)),
        Type::Union(members) => Vec::from_iter(members.iter().map(spell)).join(" | "),
        Type::Object(ident) => ident.clone(),
    }
}

fn word(name: &str) -> String {
    spell(&Type::words([name]))
}

fn indented(text: &str) -> String {
    let indent = |line: &str| if line.is_empty() { String::new() } else { format!("    {line}") };
    Vec::from_iter(text.lines().map(indent)).join("\n")
}

/// With the colon, no description can be a directive such as `# type: ignore`.
fn comment(doc: Option<&str>) -> String {
    one_line(doc).map_or(String::new(), |line| format!("#: {line}\n"))
}
