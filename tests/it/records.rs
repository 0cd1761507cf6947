//! Records as an application uses them: paging, the catalog, writes, their echoes, and plugins.

mod accounts;
mod catalog;
mod checked;
mod duplicates;
mod echoes;
mod paging;
mod plugins;
mod shared_echoes;
mod writes;

use serde_json::{Value, json};

use crate::harness::{Client, Project, Response};
use crate::outbound::peers::Shop;

/// An `Order` of `shop`, as a write or a match returns it.
pub fn order(id: &str) -> Value {
    json!({"adapterType": "shop", "externalId": id, "recordType": "Order", "data": {"Name": id}})
}

/// Posts to `shop`'s write route. `query` is empty or starts with `?`.
fn write(host: &Client, query: &str, body: impl ToString) -> Response {
    host.request("POST", &format!("/v1/modules/shop/write{query}"), &body.to_string())
}

/// The latest request of `method` that has reached `shop`, byte for byte.
#[track_caller]
fn sent(shop: &Shop, method: &str) -> String {
    let name = format!(r#""method":"{method}""#);
    let mut bodies = shop.requests().into_iter().map(|request| request.body);
    bodies.rfind(|body| body.contains(&name)).unwrap_or_else(|| panic!("no `{method}` was sent"))
}

/// Adds a rogue that can fill `slot`, and is named `name`.
pub fn with_core(project: Project, name: &str, slot: &str, methods: &[&str]) -> Project {
    let manifest = json!({"kind": "core", "slot": slot, "methods": methods});
    let keys = format!("kind: core\nslot: {slot}");
    project.rogue_with(name, &[&format!("manifest={manifest}")], &keys)
}
