//! Generates the manual's reference for the protocol from the types' doc comments, and holds it to
//! the real validation. A page is written by hand down to [`MARKER`], and generated from there on.
//!
//! A struct or an enum gives the reference its whole doc comment. A field or a variant gives only
//! its first paragraph, so later paragraphs can speak of Rust.

mod markdown;
mod model;
mod samples;
mod source;

use std::collections::BTreeSet;
use std::fs;

use lf_protocol::{ARRIVAL, Manifest, Request, Shape, signature, signatures};
use serde_json::Value;

use self::markdown::Page;
use self::model::{Method, Protocol, Type};
use self::samples::{Sample, samples};
use crate::{assert_current, raw, repository};

const MARKER: &str =
    "<!-- The rest of this page is generated from the doc comments in protocol/src. -->";

const OVERVIEW: &str = "protocol.md";

/// Each page, with the files whose types it describes.
const PAGES: &[(&str, &[&str])] = &[
    (OVERVIEW, &["envelope.rs", "error.rs", "methods/mod.rs"]),
    (
        "protocol-manifest.md",
        &[
            "manifest/mod.rs",
            "kind.rs",
            "manifest/credentials.rs",
            "manifest/inbound.rs",
            "manifest/timing.rs",
            "manifest/plugins.rs",
        ],
    ),
    ("protocol-schema.md", &["methods/schema.rs"]),
    ("protocol-reads.md", &["methods/reads.rs"]),
    ("protocol-writes.md", &["methods/writes.rs"]),
    ("protocol-events.md", &["methods/events.rs"]),
    ("protocol-arrivals.md", &["methods/arrivals.rs"]),
    ("protocol-functions.md", &["methods/plugins.rs"]),
];

/// Where validation accepts more than the reference allows.
const UNCHECKED: [&str; 4] = [
    // `gone` is looked at only when `key` is missing.
    "AwaitKeys result.gone",
    // Both kinds of poll have one signature.
    "PollEdge params.edge",
    "PollEdge params.scope",
    // Only the landing of an arrival has its `unknown` checked.
    "ResolveAwait result.landings.unknown",
];

fn manual(page: &str) -> String {
    fs::read_to_string(repository("docs").join(page)).unwrap()
}

#[test]
fn the_pages_are_current() {
    let protocol = source::read(PAGES);
    for &(name, _) in PAGES {
        let page = Page { protocol: &protocol, name };
        let mut sections = page.sections();
        if name == OVERVIEW {
            sections.extend(page.overview());
        }
        let old = manual(name);
        let (head, _) = old.split_once(MARKER).unwrap_or_else(|| panic!("{name} lacks {MARKER}"));
        assert_current(
            &format!("docs/{name}"),
            &format!("{head}{MARKER}\n\n{}\n", sections.join("\n\n")),
        );
    }
}

#[test]
fn every_method_is_in_the_reference_or_on_the_slots_page() {
    let (protocol, slots) = (source::read(PAGES), manual("slots.md"));
    for name in signatures().map(|signature| signature.name) {
        let is_generated = protocol.methods.iter().any(|method| method.name == name);
        assert!(is_generated || slots.contains(&format!("`{name}`")), "`{name}` is on no page");
    }
}

/// One side of a method: what the reference says of it, and what the host checks it against.
struct Side {
    name: &'static str,
    samples: Vec<Sample>,
    shape: Shape,
}

fn sides(protocol: &Protocol, method: &Method) -> [Side; 2] {
    let signature = signature(&method.name).unwrap();
    let side = |name, of, shape| Side { name, samples: samples(protocol, of), shape };
    let params = Type::Named(method.params.clone());
    [side("params", &params, signature.params), side("result", &method.result, signature.result)]
}

/// Checks as the host does, which leaves manifests and arrivals to checks of their own.
fn accepts(method: &Method, side: &Side, value: &Value) -> bool {
    if (&*method.name, side.name) == ("manifest", "result") {
        return serde_json::from_str::<Manifest>(&value.to_string()).is_ok();
    }
    let fits = |shape: &Shape, value: &Value| shape.check("", raw(&value.to_string())).is_ok();
    let mut arrivals = value["arrivals"].as_array().into_iter().flatten();
    fits(&side.shape, value) && arrivals.all(|arrival| fits(&ARRIVAL, arrival))
}

#[test]
fn validation_agrees_with_each_keys_name_type_and_need() {
    let protocol = source::read(PAGES);
    let mut unchecked = BTreeSet::new();
    for method in &protocol.methods {
        for side in sides(&protocol, method) {
            for Sample { value, is_valid, path } in &side.samples {
                let place = format!("{} {}{path}", method.params, side.name);
                match (is_valid, accepts(method, &side, value)) {
                    (true, false) => {
                        panic!("{place}: the reference allows {value}, which is refused")
                    }
                    (false, true) => drop(unchecked.insert(place)),
                    _ => {}
                }
            }
        }
    }
    assert_eq!(Vec::from_iter(unchecked), UNCHECKED);
}

/// The path of every key that `shape` names.
fn checked_paths(shape: &Shape, path: &str) -> Vec<String> {
    match *shape {
        Shape::List(inner)
        | Shape::Map(inner)
        | Shape::Nullable(inner)
        | Shape::FlagOr(_, inner)
        | Shape::ListOr(_, inner) => checked_paths(inner, path),
        Shape::KeyOr(_, with, without) => {
            [with, without].map(|inner| checked_paths(inner, path)).concat()
        }
        Shape::Tagged(_, variants) => {
            variants.iter().flat_map(|(_, inner)| checked_paths(inner, path)).collect()
        }
        Shape::Object(keys) => keys
            .iter()
            .flat_map(|key| {
                let path = format!("{path}.{}", key.name);
                let shape = if key.name == "arrivals" { &ARRIVAL } else { &key.shape };
                checked_paths(shape, &path).into_iter().chain([path])
            })
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn every_key_that_validation_knows_is_in_the_reference() {
    let protocol = source::read(PAGES);
    let (mut checked, mut described) = (BTreeSet::new(), BTreeSet::new());
    for method in &protocol.methods {
        for Side { name, samples, shape } in sides(&protocol, method) {
            let root = format!("{} {name}", method.name);
            checked.extend(checked_paths(&shape, &root));
            described.extend(samples.iter().map(|sample| format!("{root}{}", sample.path)));
        }
    }
    let without_a_row = [
        // It shares its result's shape with `poll`.
        "preprocessInbound result.pollAgainAt",
        // The doc comment of `FileRef` gives the brand, which is not a field.
        "resolveFileRef params.ref.__brand",
    ];
    assert_eq!(Vec::from_iter(checked.difference(&described)), without_a_row);
}

fn json_blocks(markdown: &str) -> Vec<Value> {
    let blocks = markdown.split("```json\n").skip(1);
    blocks.map(|block| crate::value(block.split_once("```").unwrap().0)).collect()
}

#[test]
fn the_examples_are_valid() {
    let protocol = source::read(PAGES);
    for method in &protocol.methods {
        let examples = json_blocks(&protocol.definition(&method.params).doc);
        for (side, example) in sides(&protocol, method).iter().zip(examples) {
            assert!(accepts(method, side, &example), "{}: {example}", method.name);
        }
    }
    Manifest::parse(raw(&json_blocks(&manual("protocol-manifest.md"))[0].to_string())).unwrap();
}

#[test]
fn a_request_keeps_every_key_that_the_reference_gives_it() {
    let protocol = source::read(PAGES);
    for sample in samples(&protocol, &Type::Named("Request".into())) {
        let Some(key) = sample.path.split('.').nth(1) else { continue };
        if sample.is_valid && !sample.value[key].is_null() {
            let body = sample.value.to_string();
            let written = Request::parse(body.as_bytes()).unwrap().to_vec();
            assert_eq!(serde_json::from_slice::<Value>(&written).unwrap()[key], sample.value[key]);
        }
    }
}
