//! `lf generate`, and the programs that are written on what it generates.

mod checked;
mod command;
mod examples;
mod tutorial;

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::harness::{Project, repository};
use crate::outbound::peers::{Shop, ok};

/// The module `shop`, with the types and the plugins of `shop.json`.
fn shop() -> Shop {
    let all: Value = serde_json::from_str(include_str!("generate/shop.json")).unwrap();
    let shop = Shop::new(all["manifest"].clone());
    publish(&shop, all["types"].clone());
    shop
}

/// Each of `types` serves as an entry point and as its description.
fn publish(shop: &Shop, types: Value) {
    let listed = types.clone();
    shop.on("listEntryPoints", move |_, _| ok(&listed));
    shop.on("describe", move |params, _| {
        let mut all = types.as_array().unwrap().iter();
        ok(json!(all.find(|own| own["typeId"] == params["typeId"] && own["fields"].is_array())))
    });
}

/// Stands in for `npm install` and `pip install`, with both clients and the tools of `.ci/run`.
fn install_tools(project: Project) -> Project {
    project.copy(&repository("clients/node"), "node_modules/@lf/client");
    let tools = repository("target/ci-tools");
    for (from, to) in [
        ("node_modules/@types", "node_modules/@types"),
        ("node_modules/.bin", "node_modules/.bin"),
        ("python", ".venv"),
    ] {
        symlink(tools.join(from), project.path(to)).unwrap();
    }
    let client = repository("clients/python").display().to_string();
    project.env("MYPYPATH", &client).env("PYTHONPATH", &client).env("npm_config_offline", "true")
}
