//! Arrivals on listenable edges: pushed, polled and subscribed to, for listens and for awaits.

mod awaits;
mod created;
mod listed_awaits;
mod polls;
mod pushed;
mod renewals;
mod restarts;
mod shared_listens;
mod subscribed;

use serde_json::{Value, json};

use crate::harness::{Client, Host, Project, Response, wait_for};
use crate::inbound::{Hook, hex_hmac};
use crate::outbound::peers::{SECRET, Shop, ok};
use crate::outbound::{WAKE, listed};

const ENSURE: &str = "ensureEventSubscription";
const REFRESH: &str = "refreshEventSubscription";
const REMOVE: &str = "removeEventSubscription";
pub const ISSUED: &str = "issued-by-the-provider";

/// A module whose tickets have an edge for each way of delivery. `more` are keys of its manifest.
pub fn desk(more: Value) -> Shop {
    let methods = ["readRecord", "poll", "awaitKeys", "preprocessInbound", ENSURE, REFRESH, REMOVE];
    let mut manifest = json!({"methods": methods});
    manifest.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let shop = Shop::new(manifest);
    let edge = |name: &str, mut edge: Value| {
        (edge["fieldId"], edge["name"]) = (name.to_lowercase().into(), name.into());
        (edge["targetTypeId"], edge["listenable"]) = ("Reply".into(), true.into());
        edge
    };
    let edges = [
        edge("Pushed", json!({"readable": false})),
        edge("Listed", json!({})),
        edge("Polled", json!({"readable": false, "delivery": "polled", "pollEverySeconds": 3600})),
        edge("Hooked", json!({"readable": false, "delivery": "connection"})),
        edge("Scoped", json!({"readable": false, "delivery": "scope", "scopedBy": "Tickets"})),
    ];
    shop.on("listEntryPoints", |_, _| {
        ok(json!([{
            "typeId": "Ticket", "displayName": "Ticket", "collectionName": "Tickets",
            "listenable": true,
        }]))
    });
    shop.on("describe", move |params, _| {
        let name = &params["typeId"];
        let references = if name == "Ticket" { &edges[..] } else { &[] };
        ok(json!({"typeId": name, "displayName": name, "fields": [], "references": references}))
    });
    shop.on("awaitKeys", |params, _| match params["heads"][0]["recordId"].as_str().unwrap() {
        "deleted" => ok(json!([{"gone": true}])),
        id => ok(json!([{"key": format!("ticket:{id}")}])),
    });
    shop.on("getFieldValue", |_, _| ok("null"));
    shop.on("poll", |_, _| ok(json!({"arrivals": [], "cursor": 0})));
    shop.on("preprocessInbound", |params, _| ok(json!({"arrivals": params["raw"]})));
    shop.on(ENSURE, |_, _| ok(json!({"externalId": "sub", "secret": ISSUED})));
    shop.on(REMOVE, |_, _| ok("null"));
    shop
}

/// As [`desk`], with the connections `ada` and `bob`.
pub fn desk_of_two(listens: &str) -> (Shop, Project) {
    let credentials = json!([{"name": "api", "kind": "static", "fields": [{"name": "key"}]}]);
    let shop = desk(json!({"credentials": credentials}));
    let project = shop.project(listens);
    for name in ["ada", "bob"] {
        project.lf(&format!("credential add shop --name {name} --set key={name}s-key")).exits(0);
    }
    (shop, project)
}

/// The reply `identity` on ticket 88.
pub fn reply(edge: &str, identity: &str) -> Value {
    let landing =
        json!({"recordId": identity, "recordType": "Reply", "fields": {"Body": identity}});
    json!({"edge": edge, "key": "ticket:88", "identity": identity, "landing": landing})
}

pub fn with(mut value: Value, pointer: &str, new: impl Into<Value>) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    value.pointer_mut(parent).unwrap()[key] = new.into();
    value
}

pub fn wake(host: &Client, body: impl ToString) -> Response {
    host.with_token(Some(SECRET)).request("POST", WAKE, &body.to_string())
}

#[track_caller]
fn push(host: &Client, arrivals: &[Value]) {
    let answer = wake(host, json!({"arrivals": arrivals})).expect(202).json();
    assert_eq!(answer, json!({"accepted": arrivals.len()}));
}

/// Posts arrivals to the URL that `ensureEventSubscription` was given.
pub fn deliver(host: &Host, ensured: &Value, arrivals: &[Value]) -> Response {
    let (_, place) = ensured["callbackUrl"].as_str().unwrap().split_once("webhook-sync/").unwrap();
    let body = json!(arrivals).to_string();
    let signature = hex_hmac(ISSUED, &body);
    Hook::at(&host.tcp, place).post(&[("x-listen-fire-signature", &signature)], &body)
}

/// The identity of each of a listen's receipts, oldest first.
fn identities(host: &Client, listen: &str) -> Vec<String> {
    let receipts = listed(host, &format!("listen={listen}&limit=1000"));
    receipts.iter().map(|receipt| receipt["arrival"]["identity"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn wait_for_identity(host: &Client, listen: &str, identity: &str) -> Vec<String> {
    wait_for(&format!("`{listen}` gets {identity}"), || {
        Some(identities(host, listen)).filter(|all| all.iter().any(|own| own == identity))
    })
}

/// Waits until the first row of the status's `list` has an error.
#[track_caller]
fn error_in(host: &Host, list: &str) -> String {
    wait_for("the status has an error", || host.status()[list][0]["error"].as_str().map(Into::into))
}
