//! A listen is not fired by the echo of its own write.

use serde_json::{Value, json};

use super::{order, with_core, write};
use crate::harness::{Client, Project, assert_mentions};
use crate::outbound::peers::{Gate, Server, Shop, failure, ok};
use crate::outbound::{EMIT, claim, claim_next, listed, numbers, post_to_door, wait_for_receipts};

const GUARD: &str = "core: {loopGuard: '@lf/echo-guard'}";
pub const LISTENS: &str = "listens: {mine: {module: shop}, other: {module: shop}}";

pub fn shop() -> Shop {
    let shop = Shop::new(json!({"methods": ["readRecord"]}));
    shop.on("describe", |_, _| ok("null"));
    shop.on("createRecord", |_, _| ok(order("a")));
    holds(&shop, "Tea");
    shop
}

/// Sets what reading any record gives.
pub fn holds(shop: &Shop, name: &'static str) {
    shop.on("readRecord", move |_, _| ok(json!({"Name": name, "Stock": 3})));
}

pub fn as_mine() -> Value {
    json!({"recordType": "Order", "fields": {"Name": "Tea"}, "listen": "mine"})
}

/// Emits event number `n`, which happened to the record `id`.
#[track_caller]
pub fn changed(host: &Client, id: &str, n: u64) {
    let event = json!({"payload": {"n": n}, "externalId": id, "recordType": "Order"});
    post_to_door(host, EMIT, json!({"events": [event]}));
}

/// Writes as `mine`, with event 0 emitted for the record before the module has answered.
fn write_with_an_early_echo(shop: &Shop, host: &Client, meanwhile: impl FnOnce()) {
    write_with_an_echo_at(shop, host, host, meanwhile);
}

/// The same, with the event emitted at the host `other`.
pub fn write_with_an_echo_at(shop: &Shop, host: &Client, other: &Client, meanwhile: impl FnOnce()) {
    let gate = Gate::default();
    let held = gate.clone();
    let earlier = shop.calls("createRecord").len();
    shop.on("createRecord", move |_, _| {
        held.wait();
        ok(order("a"))
    });
    let writing = host.send("POST", "/v1/modules/shop/write", &as_mine().to_string());
    shop.is_asked("createRecord", earlier + 1);
    changed(other, "a", 0);
    meanwhile();
    gate.open();
    writing.response().expect(200);
}

#[test]
fn an_echo_silences_only_the_listen_that_wrote_and_only_until_a_real_change() {
    let shop = shop();
    let project = shop.project(&format!("{GUARD}\n{LISTENS}"));
    let host = project.up();
    assert_eq!(write(&host, "", as_mine()).expect(200).json()["warnings"], Value::Null);

    changed(&host, "a", 0);
    changed(&host, "b", 1);
    holds(&shop, "Coffee");
    changed(&host, "a", 2);

    assert_eq!(listed(&host, "listen=mine").len(), 2);
    assert_eq!(numbers(&claim(&host, "mine", json!({"max": 9}))), [1, 2]);
    assert_eq!(numbers(&claim(&host, "other", json!({"max": 9}))), [0, 1, 2]);
}

#[test]
fn a_write_that_names_no_listen_silences_none() {
    let shop = shop();
    let project = shop.project(&format!("{GUARD}\n{LISTENS}"));
    let host = project.up();

    write(&host, "", json!({"recordType": "Order", "fields": {"Name": "Tea"}})).expect(200);
    changed(&host, "a", 0);

    assert_eq!(numbers(&claim_next(&host, "mine")), [0]);
    assert!(shop.calls("readRecord").is_empty());
}

#[test]
fn an_echo_during_the_write_is_never_claimed() {
    let shop = shop();
    let project = shop.project(&format!("{GUARD}\n{LISTENS}"));
    let host = project.up();

    let mut waiting = None;
    write_with_an_early_echo(&shop, &host, || {
        waiting = Some(host.send("POST", "/v1/listens/mine/claim", r#"{"waitMs": 40000}"#));
        assert_eq!(numbers(&claim_next(&host, "other")), [0]);
    });
    assert_eq!(numbers(&wait_for_receipts(&host, 1, "done", "mine")), [0]);
    changed(&host, "b", 1);

    let claimed = waiting.unwrap().response().expect(200).json();
    assert_eq!(numbers(claimed["receipts"].as_array().unwrap()), [1]);
}

#[test]
fn an_echo_during_the_write_is_never_posted() {
    let (shop, mine, other) = (shop(), Server::answering(200), Server::answering(200));
    let listen = |app: &Server| format!("{{module: shop, fire: {{url: '{}'}}}}", app.url);
    let listens = format!("listens: {{mine: {}, other: {}}}", listen(&mine), listen(&other));
    let project = shop.project(&format!("{GUARD}\n{listens}"));
    let host = project.up();

    write_with_an_early_echo(&shop, &host, || drop(other.receives(1)));
    wait_for_receipts(&host, 1, "done", "mine");
    holds(&shop, "Coffee");
    changed(&host, "a", 1);

    wait_for_receipts(&host, 2, "done", "mine");
    assert_eq!(numbers(&Vec::from_iter(mine.seen().iter().map(|request| request.json()))), [1]);
}

#[test]
fn another_record_that_changes_during_the_write_still_fires() {
    let shop = shop();
    let project = shop.project(&format!("{GUARD}\n{LISTENS}"));
    let host = project.up();

    write_with_an_early_echo(&shop, &host, || changed(&host, "b", 1));

    assert_eq!(numbers(&claim(&host, "mine", json!({"max": 9, "waitMs": 40_000}))), [1]);
}

#[test]
fn a_module_that_is_busy_with_the_write_is_not_asked_for_the_record() {
    let shop = shop();
    let project = shop.project(&format!("{GUARD}\n{LISTENS}"));
    let host = project.up();
    write(&host, "", as_mine()).expect(200);

    write_with_an_early_echo(&shop, &host, || assert_eq!(shop.calls("readRecord").len(), 1));

    wait_for_receipts(&host, 1, "done", "mine");
}

#[test]
fn a_real_change_does_not_become_an_echo_when_the_listen_answers_it_with_a_write() {
    let shop = shop();
    let project = shop.project(&format!("{GUARD}\n{LISTENS}"));
    let host = project.up();
    write_with_an_early_echo(&shop, &host, || changed(&host, "b", 1));
    let unacknowledged = claim(&host, "mine", json!({"leaseMs": 1, "waitMs": 40_000}));
    assert_eq!(numbers(&unacknowledged), [1]);

    shop.on("createRecord", |_, _| ok(order("b")));
    write(&host, "", as_mine()).expect(200);

    assert_eq!(numbers(&claim(&host, "mine", json!({"waitMs": 5000}))), [1]);
}

#[test]
fn the_bundled_crm_announces_a_company_as_it_makes_it() {
    let listens = LISTENS.replace("shop", "acme_crm");
    let project = Project::new().bundled().config(&format!("{GUARD}\n{listens}"));
    let host = project.up();
    let company = json!({"recordType": "Company", "fields": {"Name": "Vireo"}, "listen": "mine"});

    host.request("POST", "/v1/modules/acme_crm/write", &company.to_string()).expect(200);

    assert_mentions(&claim_next(&host, "other")[0], &["Vireo"]);
    assert!(claim(&host, "mine", json!({})).is_empty());
}

#[test]
fn a_guard_without_is_echo_is_told_of_writes_and_asked_nothing() {
    let shop = shop();
    let project = shop.project(&format!("core: {{loopGuard: sentry}}\n{LISTENS}"));
    let project = with_core(project, "sentry", "loopGuard", &["guard.open", "guard.recordWrite"]);
    project.rogues.script("sentry", "guard.recordWrite", ok("null"));
    let host = project.up();

    write(&host, "", as_mine()).expect(200);
    let event = json!({"events": [{"payload": {}, "externalId": "a"}]});
    crate::outbound::post_to_door(&host, crate::outbound::EMIT, event);

    assert_eq!(claim_next(&host, "mine").len(), 1);
    assert_eq!(project.rogues.asked("sentry", "guard.recordWrite").len(), 1);
    assert!(!host.process.stderr().contains("isEcho"));
}

#[test]
fn a_guard_receives_the_record_as_it_was_read_back_and_any_failure_lets_events_through() {
    let shop = shop();
    let project = shop.project(&format!("core: {{loopGuard: sentry}}\n{LISTENS}"));
    let methods = ["guard.open", "guard.recordWrite", "guard.isEcho"];
    let project = with_core(project, "sentry", "loopGuard", &methods);
    project.rogues.script("sentry", "guard.recordWrite", ok("null"));
    let host = project.up();

    write(&host, "", as_mine()).expect(200);
    let told = &project.rogues.asked("sentry", "guard.recordWrite")[0];
    let told: Value = serde_json::from_str(told).unwrap();
    assert_eq!(
        [&told["adapter"], &told["recordType"], &told["externalId"]],
        ["shop", "Order", "a"]
    );
    assert_eq!(told["record"], json!({"Name": "Tea", "Stock": 3}));

    let read = ok(json!({"read": {"recordType": "Order"}}));
    for (n, answer) in (0..).zip([failure("asleep", true), ok("7"), read]) {
        project.rogues.script("sentry", "guard.isEcho", answer);
        changed(&host, "a", n);
        assert_eq!(numbers(&claim_next(&host, "mine")), [n]);
    }
    project.lf("stop sentry").exits(0);
    assert_mentions(&write(&host, "", as_mine()).expect(200).json()["warnings"], &["sentry"]);
    changed(&host, "a", 3);
    assert_eq!(numbers(&claim_next(&host, "mine")), [3]);
}

#[test]
fn a_record_that_cannot_be_read_lets_its_event_through() {
    let shop = shop();
    let project = shop.project(&format!("{GUARD}\n{LISTENS}"));
    let host = project.up();
    write(&host, "", as_mine()).expect(200);

    for (n, answer) in (0..).zip([failure("closed today", true), ok("null")]) {
        shop.on("readRecord", move |_, _| answer.clone());
        changed(&host, "a", n);
        assert_eq!(numbers(&claim_next(&host, "mine")), [n]);
    }
}

#[test]
fn a_project_that_names_no_guard_drops_echoes() {
    let shop = shop();
    let project = shop.project(LISTENS);
    let host = project.up();

    assert_eq!(write(&host, "", as_mine()).expect(200).json()["warnings"], Value::Null);
    changed(&host, "a", 0);
    changed(&host, "b", 1);

    assert_eq!(numbers(&claim(&host, "mine", json!({"max": 9}))), [1]);
}
