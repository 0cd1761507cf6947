//! The host delivers receipts itself: to a URL, or to a plugin.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::peers::{Gate, Server, Shop, failure, ok, response};
use super::{
    EMIT, emit, event, number, numbers, post, post_to_door, reconfigure, status_of,
    wait_for_receipts,
};
use crate::harness::{Process, assert_mentions, assert_omits, repository};

const KEY: &str = "whsec_dGhpcnR5LXR3byBieXRlcyBvZiBzaWduaW5nIGtleSE=";

/// The listen `hook`, which posts to `url`, and tries three times.
fn hook(url: &str, more: &str) -> String {
    format!(
        "deliveries: {{retryAfter: [10ms, 300ms]}}\n\
         listens: {{hook: {{module: shop, fire: {{url: '{url}', {more}}}}}}}"
    )
}

fn with_plugin(name: &str) -> Value {
    let plugins = json!({"package": "@test/shop", "plugins": [{"name": name}]});
    json!({"kind": "adapter", "methods": ["invokePlugin"], "plugins": plugins})
}

/// An application that answers nothing until `gate` opens.
fn slow(gate: &Gate) -> Server {
    let gate = gate.clone();
    Server::new(move |_| {
        gate.wait();
        response(200, "", "")
    })
}

#[test]
fn a_receipt_is_posted_once() {
    let app = Server::answering(204);
    let project = Shop::plain().project(&hook(&format!("{}/in?via=lf", app.url), ""));
    let host = project.up();
    let event = r#"{"payload":{"z":123456789012345678901234567890,"a":1.10}}"#;
    post_to_door(&host, EMIT, format!(r#"{{"events":[{event}]}}"#));

    let done = wait_for_receipts(&host, 1, "done", "hook");
    let [request] = &app.seen()[..] else { panic!("{:?}", app.seen()) };
    assert_eq!(request.target, "/in?via=lf");
    assert_eq!(request.headers["content-type"], "application/json");
    assert_omits(json!(request.headers), &["authorization"]);
    assert_mentions(&request.body, &[event]);
    for key in ["id", "listen", "module", "receivedAt", "attempts"] {
        assert_eq!(request.json()[key], done[0][key], "{key}");
    }

    let refusal = host.request("POST", "/v1/listens/hook/claim", "{}").expect(409);
    assert_eq!(refusal.json()["error"], "listen_fires");
}

#[test]
fn a_failing_post_backs_off_and_dies_and_can_be_replayed() {
    let mended = Gate::default();
    let state = mended.clone();
    let app = Server::new(move |_| response(if state.is_open() { 200 } else { 500 }, "", ""));
    let project = Shop::plain().project(&hook(&app.url, "secretEnv: KEY")).env("KEY", KEY);
    let host = project.up();
    emit(&host, [0]);

    let dead = wait_for_receipts(&host, 1, "dead", "hook");
    assert_mentions(&dead[0]["error"], &["500"]);
    let tries = app.seen();
    assert_eq!(
        Vec::from_iter(tries.iter().map(|request| request.json()["attempts"].take())),
        [1, 2, 3]
    );
    assert!(tries[2].arrived - tries[1].arrived >= Duration::from_millis(200));

    mended.open();
    post(&host, "/v1/listens/hook/replay", json!({}));
    wait_for_receipts(&host, 1, "done", "hook");
    // A receiver recognises a repeat by this header.
    assert!(app.seen().iter().all(|request| dead[0]["id"] == request.headers["webhook-id"]));
    assert_omits(format!("{} {}", host.status(), host.process.stderr()), &[&KEY[6..]]);
}

#[test]
fn a_redirect_is_a_failure_and_is_not_followed() {
    let elsewhere = Server::answering(200);
    let location = format!("location: {}/\r\n", elsewhere.url);
    let app = Server::new(move |_| response(307, &location, ""));
    let project = Shop::plain().project(&hook(&app.url, ""));
    let host = project.up();
    emit(&host, [0]);

    assert_mentions(&wait_for_receipts(&host, 1, "dead", "hook")[0]["error"], &["307"]);
    assert!(elsewhere.seen().is_empty());
}

#[test]
fn an_unreachable_url_loses_nothing_and_a_reload_can_correct_it() {
    let project = Shop::plain().project("");
    let nowhere = format!("unix:{}", project.runtime_folder().join("nobody").display());
    let project = project.config(&hook(&nowhere, ""));
    let host = project.up();
    emit(&host, 0..2);
    wait_for_receipts(&host, 2, "dead", "hook");

    let app = Server::answering(200);
    reconfigure(&project, &hook(&app.url, ""));
    assert_eq!(post(&host, "/v1/listens/hook/replay", json!({}))["moved"], 2);
    wait_for_receipts(&host, 2, "done", "hook");
    assert_eq!(app.seen().len(), 2);
}

#[test]
fn a_slow_or_unclaimed_listen_delays_no_other() {
    let gate = Gate::default();
    let (stuck, quick) = (slow(&gate), Server::answering(200));
    let project = Shop::plain().project(&format!(
        "listens:\n  idle: {{module: shop}}\n  \
         stuck: {{module: shop, concurrency: 3, fire: {{url: '{}'}}}}\n  \
         quick: {{module: shop, concurrency: 1, fire: {{url: '{}'}}}}",
        stuck.url, quick.url
    ));
    let host = project.up();
    emit(&host, 0..40);

    wait_for_receipts(&host, 40, "done", "quick");
    assert!(quick.seen().iter().map(|request| number(&request.json())).eq(0..40));
    assert_eq!(stuck.receives(3).len(), 3);
    assert_eq!(status_of(&host, "listens", "idle")["pending"], 40);

    gate.open();
    wait_for_receipts(&host, 40, "done", "stuck");
    assert_eq!(stuck.seen().len(), 40);
}

#[test]
fn one_slow_post_delays_no_other_of_its_listen() {
    let app = Server::new(|request| {
        if number(&request.json()) == 0 {
            Gate::default().wait();
        }
        response(200, "", "")
    });
    let project = Shop::plain().project(&hook(&app.url, ""));
    let host = project.up();
    emit(&host, 0..40);

    assert_eq!(numbers(&wait_for_receipts(&host, 39, "done", "hook")), Vec::from_iter(1..40));
    assert_eq!(app.seen().len(), 40);
}

#[test]
fn a_post_in_flight_is_not_repeated_by_a_reload_or_a_clean_stop() {
    let gate = Gate::default();
    let app = slow(&gate);
    let project = Shop::plain().project(&hook(&app.url, ""));
    let host = project.up();
    emit(&host, [0]);
    app.receives(1);

    reconfigure(&project, &hook(&format!("{}/new", app.url), ""));
    emit(&host, [1]);
    assert_eq!(app.receives(2)[1].target, "/new");
    host.process.signal(Signal::SIGTERM);
    host.process.logged("shutting down");
    gate.open();
    host.process.wait().exits(0);

    wait_for_receipts(&project.up(), 2, "done", "hook");
    assert_eq!(app.seen().len(), 2);
}

#[test]
fn a_listen_that_gains_a_url_posts_what_was_waiting() {
    let project = Shop::plain().project("listens: {hook: {module: shop}}");
    let host = project.up();
    emit(&host, 0..3);

    let app = Server::answering(200);
    reconfigure(&project, &hook(&app.url, ""));
    wait_for_receipts(&host, 3, "done", "hook");
    assert_eq!(app.seen().len(), 3);
}

#[test]
fn a_plugin_gets_the_event_as_its_config_and_is_tried_again() {
    let shop = Shop::new(with_plugin("pack"));
    shop.on("invokePlugin", |params, earlier| match params["config"]["payload"]["n"].as_u64() {
        Some(0) if earlier > 0 => ok("{}"),
        _ => failure("out of boxes", true),
    });
    let project = shop.project(
        "deliveries: {retryAfter: [10ms]}\n\
         listens: {hook: {module: shop, fire: {module: shop, plugin: pack}}}",
    );
    let host = project.up();

    emit(&host, [0]);
    assert_eq!(wait_for_receipts(&host, 1, "done", "hook")[0]["attempts"], 2);
    let call = &shop.calls("invokePlugin")[1];
    assert_eq!((&call["name"], &call["config"]), (&json!("pack"), &event(0)));

    emit(&host, [1]);
    assert_mentions(&wait_for_receipts(&host, 1, "dead", "hook")[0]["error"], &["out of boxes"]);
    assert_eq!(status_of(&host, "listens", "hook")["delivery"], "plugin");
}

#[test]
fn receipts_wait_for_a_missing_plugin_and_go_out_when_its_module_restarts_with_it() {
    let shop = Shop::new(with_plugin("other"));
    shop.on("invokePlugin", |_, _| ok("{}"));
    let project =
        shop.project("listens: {hook: {module: shop, fire: {module: shop, plugin: pack}}}");
    let host = project.up();
    emit(&host, [0]);
    assert_mentions(&status_of(&host, "listens", "hook")["error"], &["no plugin `pack`"]);

    shop.declare(with_plugin("pack"));
    project.lf("restart shop").exits(0);
    assert_eq!(wait_for_receipts(&host, 1, "done", "hook")[0]["attempts"], 1);
}

const VERIFY: &str = "
import json, sys
from standardwebhooks import Webhook, WebhookVerificationError
for key, headers, body in json.load(sys.stdin):
    try:
        print(Webhook(key).verify(body, headers)['event']['payload']['n'])
    except WebhookVerificationError:
        print('refused')
";

#[test]
#[ignore = "needs the `standardwebhooks` package, which .ci/run installs"]
fn posts_verify_with_the_standard_webhooks_package() {
    let app = Server::answering(200);
    let project = Shop::plain().project(&hook(&app.url, "secretEnv: KEY")).env("KEY", KEY);
    let host = project.up();
    post_to_door(&host, EMIT, r#"{"events": [ {"payload": {"n": 7, "text": "caf\u00e9 ☕"}} ]}"#);
    let request = app.receives(1).remove(0);

    let cases = json!([
        [KEY, request.headers, request.body],
        [KEY, request.headers, request.body.replace('☕', "tea")],
        ["whsec_YW5vdGhlciBrZXkgb2YgdGhpcnR5LXR3byBieXRlcyE=", request.headers, request.body],
    ]);
    let mut python = project.program(repository("target/ci-tools/python/bin/python"));
    let python = Process::spawn(python.args(["-X", "utf8", "-c", VERIFY]));
    assert_eq!(python.feed(&cases.to_string()).wait().exits(0).stdout, "7\nrefused\nrefused\n");
}
