//! Scoped tokens: their life, and each way in which one customer's could reach another's data.

mod calls;
mod events;
mod files;
mod life;
mod routes;

use serde_json::{Value, json};

use crate::connections_using::{ALICE, keyed};
use crate::harness::{Client, Host, Project, Response, assert_omits};

const ALICES: &str = "alices --module shop --using alice";
const EVERYTHING: &str = "all --module '*' --using '*' --listen '*'";

/// The rogue `shop` with the connections `alice` and `bob`, who is the default, and the rogue
/// `plain`, which takes no connection.
fn two_customers() -> Project {
    let bob = "bob: {module: shop, credential: api, key: key-of-bob, default: true}";
    let mut manifest = keyed();
    manifest["methods"] = json!(["echo", "inspect", "readRecord", "resolveFileRef", "poll"]);
    Project::new().declaring("shop", manifest).rogue("plain", &[]).secrets(&[ALICE, bob].concat())
}

/// A client with the token that `lf token create ARGS` prints.
#[track_caller]
fn scoped(project: &Project, host: &Host, args: &str) -> Client {
    host.tcp.with_token(Some(project.lf(&format!("token create {args}")).exits(0).stdout.trim()))
}

fn post(client: &Client, target: &str, body: Value) -> Response {
    client.request("POST", target, &body.to_string())
}

/// Asserts that a request was refused as out of scope and unsent, and that the refusal says `why`.
#[track_caller]
fn refused(response: Response, why: &str) -> Value {
    let refusal = response.expect(403).json();
    assert_eq!(refusal["error"], "insufficient_scope", "{refusal}");
    assert_eq!([&refusal["dispatched"], &refusal["retryable"]], [false, false], "{refusal}");
    assert!(refusal["message"].as_str().unwrap().contains(why), "no {why:?} in {refusal}");
    refusal
}

/// Asserts that no call to a rogue has carried the credential of `bob`.
#[track_caller]
fn assert_bob_is_unused(project: &Project) {
    assert_omits(json!(project.rogues.details("shop", "credential")), &["key-of-bob"]);
}
