//! Outbound events, which are pulled, posted or handed to a plugin; and polls, schedules and
//! awaits.

pub mod awaits;
pub mod crash;
mod full;
mod overlaps;
mod pauses;
pub mod peers;
mod pulling;
mod pushing;
pub mod schedules;
mod signing;
mod unreadable;
mod waking;

use serde_json::{Value, json};

use self::peers::SECRET;
use crate::harness::{Client, Host, Project, wait_for};

pub const EMIT: &str = "/api/public/adapter/shop/emit";
pub const WAKE: &str = "/api/public/adapter/shop/wake";

/// Rewrites `lf.yaml`, and reloads the running host.
#[track_caller]
pub fn reconfigure(project: &Project, yaml: &str) {
    project.write("lf.yaml", &format!("listen: 127.0.0.1:0\n{yaml}\n"));
    project.lf("reload").exits(0);
}

#[track_caller]
pub fn post(host: &Client, path: &str, body: Value) -> Value {
    host.request("POST", path, &body.to_string()).expect(200).json()
}

#[track_caller]
pub fn get(host: &Client, path: &str) -> Value {
    host.request("GET", path, "").expect(200).json()
}

/// Posts to one of `shop`'s doors, as `shop`.
#[track_caller]
pub fn post_to_door(host: &Client, door: &str, body: impl ToString) {
    host.with_token(Some(SECRET)).request("POST", door, &body.to_string()).expect(202);
}

pub fn event(number: u64) -> Value {
    json!({"payload": {"n": number}})
}

/// Emits an event for each number, in one request.
#[track_caller]
pub fn emit(host: &Client, numbers: impl IntoIterator<Item = u64>) {
    post_to_door(host, EMIT, json!({"events": Vec::from_iter(numbers.into_iter().map(event))}));
}

fn number(receipt: &Value) -> u64 {
    receipt["event"]["payload"]["n"].as_u64().unwrap_or_else(|| panic!("no number in {receipt}"))
}

pub fn numbers(receipts: &[Value]) -> Vec<u64> {
    receipts.iter().map(number).collect()
}

fn receipts_in(mut answer: Value) -> Vec<Value> {
    serde_json::from_value(answer["receipts"].take()).unwrap()
}

#[track_caller]
pub fn claim(host: &Client, listen: &str, terms: Value) -> Vec<Value> {
    receipts_in(post(host, &format!("/v1/listens/{listen}/claim"), terms))
}

/// Claims receipts, waiting until there are some.
#[track_caller]
pub fn claim_next(host: &Client, listen: &str) -> Vec<Value> {
    claim(host, listen, json!({"waitMs": 40_000}))
}

fn claims_of(receipts: &[Value]) -> Value {
    json!({"claims": Vec::from_iter(receipts.iter().map(|receipt| &receipt["claim"]))})
}

/// Sends `ack` or `nack`, and returns how many of the claims were still valid.
#[track_caller]
pub fn settle(host: &Client, listen: &str, verb: &str, receipts: &[Value]) -> Value {
    post(host, &format!("/v1/listens/{listen}/{verb}"), claims_of(receipts))["settled"].take()
}

#[track_caller]
pub fn listed(host: &Client, query: &str) -> Vec<Value> {
    receipts_in(get(host, &format!("/v1/events?{query}")))
}

/// Waits until `count` receipts of `listen` are in `state`, and gives them.
#[track_caller]
pub fn wait_for_receipts(host: &Client, count: usize, state: &str, listen: &str) -> Vec<Value> {
    wait_for(&format!("`{listen}` has {count} {state}"), || {
        let receipts = listed(host, &format!("listen={listen}&state={state}&limit=1000"));
        (receipts.len() == count).then_some(receipts)
    })
}

/// The row called `name` in the status's `listens` or `schedules`, or `null`.
fn status_of(host: &Host, list: &str, name: &str) -> Value {
    let status = host.status();
    let row = status[list].as_array().into_iter().flatten().find(|row| row["name"] == name);
    row.cloned().unwrap_or_default()
}
