//! Connectors: their manifests, actions, connections and triggers.

mod actions;
mod connections;
mod cron;
mod diff;
mod rules;
mod triggers;

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Client, Project, repository};
use crate::outbound::peers::{SECRET, Shop};

/// The manifest that has one of everything, with `edits` made.
///
/// An edit is `path = YAML`, or `path =` to remove a key. Edits are separated by `;`, and the keys
/// of a path by `/`.
pub fn desk(edits: &str) -> Value {
    let text = fs::read_to_string(repository("tests/fixtures/desk/connector.yaml")).unwrap();
    edited(serde_yaml::from_str(&text).unwrap(), edits)
}

fn edited(mut document: Value, edits: &str) -> Value {
    for edit in edits.split(';').filter(|edit| !edit.trim().is_empty()) {
        let (path, value) = edit.split_once('=').unwrap();
        let mut keys: Vec<_> = path.trim().split('/').collect();
        let last = keys.pop().unwrap();
        let parent = keys.iter().fold(&mut document, |at, key| &mut at[key]);
        match value.trim() {
            "" => drop(parent.as_object_mut().unwrap().remove(last).expect(edit)),
            yaml => parent[last] = serde_yaml::from_str(yaml).expect(edit),
        }
    }
    document
}

/// A module that can be the connector `desk`.
pub fn shop() -> Shop {
    let credential =
        json!({"name": "key", "kind": "static", "fields": [{"name": "api_key", "secret": true}]});
    Shop::new(json!({
        "credentials": [credential],
        "methods": ["invokeAction", "poll"],
        "poll": {"intervalSeconds": 3600},
    }))
}

/// A project in which `shop` publishes `manifest`, with the connection `alice`.
pub fn publishing(shop: &Shop, manifest: &Value, yaml: &str) -> Project {
    let (project, file) = (shop.project(yaml), "externals/shop/lf-external.yaml");
    project.write("externals/shop/connector.json", &manifest.to_string());
    project.write(file, &(project.read(file) + "connector: connector.json\n"));
    connect(&project, "site: acme.desk.example");
    project
}

/// Gives `alice` these fields beside her credential.
fn connect(project: &Project, fields: &str) {
    project.rewrite_secrets(&format!(
        "shop: {{module: shop, token: {SECRET}}}\n\
         alice: {{module: shop, credential: key, api_key: key-of-alice, {fields}}}"
    ));
}

#[track_caller]
pub fn act(host: &Client, action: &str, request: Value) -> Value {
    let path = format!("/v1/actions/desk.{action}");
    host.request("POST", &path, &request.to_string()).expect(200).json()
}

/// An outcome's status, code, class and attempts, on one line.
fn summary(outcome: &Value) -> String {
    let parts = ["status", "code", "class", "attempts"].iter().filter_map(|key| outcome.get(key));
    Vec::from_iter(parts.map(|part| part.to_string().replace('"', ""))).join(" ")
}
