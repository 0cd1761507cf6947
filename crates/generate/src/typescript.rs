//! Prints a model as TypeScript: tables of types, which the prelude's generic methods look into.

use crate::model::{Content, Field, Function, Listen, MARKER, Model, Module, Object, Type};
use crate::text::{literal, one_line, quoted};

const HEAD: &str = r#"/* eslint-disable */
// biome-ignore-all format: generated
// biome-ignore-all lint: generated

import type * as lf from "@lf/client";
"#;
const PRELUDE: &str = include_str!("prelude.ts.in");

/// Every object has these, so an optional field with such a name must also admit the inherited one.
const INHERITED: &str =
    "constructor hasOwnProperty isPrototypeOf propertyIsEnumerable toLocaleString toString valueOf";

/// A module of types for `@lf/client`.
pub fn typescript(model: &Model) -> String {
    let modules = model.modules.iter().map(|own| member(&own.name, own.doc.as_deref(), &own.ident));
    let listens = model.listens.iter().map(|listen| member(&listen.name, None, &listen.ident));
    let mut parts = vec![
        format!("// {MARKER}\n{HEAD}\n{PRELUDE}type Method = {};", spell(&model.other_methods)),
        format!("export interface Modules {}", block(modules)),
        format!("export interface Actions {}", block(model.actions.iter().map(function))),
        format!("export interface Listens {}", block(listens)),
    ];
    parts.extend(model.modules.iter().map(module));
    parts.extend(model.listens.iter().map(receipt));
    parts.extend(model.objects.iter().map(object));
    parts.join("\n\n") + "\n"
}

fn module(Module { ident, records, edges, plugins, calls, .. }: &Module) -> String {
    let typed = |name: &str, of: &Type| member(name, None, &spell(of));
    let listed = records.iter().filter(|record| record.is_listable);
    let writes = records.iter().filter_map(|record| {
        let (fields, keys) = record.write.as_ref()?;
        let [fields, keys, data] = [fields, keys, &record.data].map(spell);
        Some(member(
            &record.name,
            None,
            &format!("{{ fields: {fields}; match: {keys}; data: {data} }}"),
        ))
    });
    let tables = [
        ("reads", block(records.iter().map(|record| typed(&record.name, &record.whole)))),
        ("lists", block(listed.map(|record| typed(&record.name, &record.data)))),
        ("writes", block(writes)),
        ("edges", block(edges.iter().map(|(name, target)| typed(name, target)))),
        ("plugins", block(plugins.iter().map(function))),
        ("calls", block(calls.iter().map(|(name, all)| typed(name, &Type::union(all.clone()))))),
    ];
    let tables = block(tables.iter().map(|(name, table)| format!("{name}: {table};")));
    format!("export interface {ident} extends TypedModule<{tables}> {{}}")
}

fn function(Function { name, doc, input, needs_input, output }: &Function) -> String {
    let (mark, input, output) = (if *needs_input { "" } else { "?" }, spell(input), spell(output));
    member(name, doc.as_deref(), &format!("{{ input{mark}: {input}; output: {output} }}"))
}

fn receipt(Listen { ident, content, .. }: &Listen) -> String {
    let event = |(name, payload): &(Type, Type)| {
        format!("\n  | {{ eventType?: {}; payload: {} }}", spell(name), spell(payload))
    };
    let receipt = match content {
        Content::Events(all) => {
            format!("EventReceipt<{}\n>", String::from_iter(all.iter().map(event)))
        }
        Content::Arrivals(fields) => format!("ArrivalReceipt<{}>", spell(fields)),
        Content::Unknown => "lf.Receipt".into(),
    };
    format!("export type {ident} = {receipt};")
}

fn object(Object { ident, doc, fields, is_open }: &Object) -> String {
    let field = |Field { name, doc, of, is_required }: &Field| {
        let (comment, key, of) = (comment(doc.as_deref()), quoted(name), spell(of));
        match is_required {
            true => format!("{comment}{key}: {of};"),
            false if INHERITED.split(' ').any(|inherited| inherited == name) => {
                format!("{comment}{key}?: {of} | Object[{key}];")
            }
            false => format!("{comment}{key}?: {of};"),
        }
    };
    // TypeScript lets any object pass for an empty interface.
    let others = match (is_open, fields.is_empty()) {
        (true, _) => Some("[name: string]: lf.Json;".into()),
        (false, is_empty) => is_empty.then(|| "[name: string]: never;".into()),
    };
    let members = block(fields.iter().map(field).chain(others));
    format!("{}export interface {ident} {members}", comment(doc.as_deref()))
}

fn spell(of: &Type) -> String {
    match of {
        Type::Any => "lf.Json".into(),
        Type::Null => "null".into(),
        Type::Text => "string".into(),
        Type::Integer | Type::Number => "number".into(),
        Type::Boolean => "boolean".into(),
        Type::File => "lf.FileRef".into(),
        Type::OneOf(values) if values.is_empty() => "never".into(),
        Type::OneOf(values) => {
            Vec::from_iter(values.iter().map(|value| literal(value, ["false", "true"]))).join(" | ")
        }
        Type::List(item) => format!("Array<{}>", spell(item)),
        Type::Map(value) => format!("Record<string, {}>", spell(value)),
        Type::Union(members) => Vec::from_iter(members.iter().map(spell)).join(" | "),
        Type::Object(ident) => ident.clone(),
    }
}

fn member(name: &str, doc: Option<&str>, of: &str) -> String {
    format!("{}{}: {of};", comment(doc), quoted(name))
}

fn block(members: impl Iterator<Item = String>) -> String {
    match String::from_iter(members.map(|member| format!("\n{member}").replace('\n', "\n  "))) {
        members if members.is_empty() => "{}".into(),
        members => format!("{{{members}\n}}"),
    }
}

/// An `@` could start a tag or a directive, such as `@ts-ignore`.
fn comment(doc: Option<&str>) -> String {
    let escape = |line: String| line.replace("*/", "*\\/").replace('@', "\\@");
    one_line(doc).map_or(String::new(), |line| format!("/** {} */\n", escape(line)))
}
