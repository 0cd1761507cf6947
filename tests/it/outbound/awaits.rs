//! Waiting for something to arrive along an edge of a record.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::peers::{Gate, Shop, failure, ok};
use super::{WAKE, get, post, post_to_door};
use crate::harness::{Client, Host, Project, assert_mentions, eventually, in_parallel};

const RESOLVE: &str = "resolveAwait";

/// A module whose orders have an edge of each kind, with nothing along any edge yet.
pub fn awaitable() -> Shop {
    let shop = Shop::new(json!({"methods": [RESOLVE]}));
    let edge = |name: &str, awaitable: bool, watchable: bool, resolves_empty: bool| {
        json!({
            "fieldId": name.to_lowercase(), "name": name, "targetTypeId": "order",
            "awaitable": awaitable, "watchable": watchable, "resolvesEmpty": resolves_empty,
        })
    };
    let edges = [
        edge("Notes", true, true, false),
        edge("Refunds", true, true, true),
        edge("Unwatched", true, false, false),
        edge("Plain", false, true, false),
    ];
    let order =
        json!({"typeId": "order", "displayName": "Order", "fields": [], "references": edges});
    shop.on("listEntryPoints", |_, _| ok(r#"[{"typeId":"order","displayName":"Order"}]"#));
    shop.on("describe", move |_, _| ok(&order));
    shop.on(RESOLVE, |params, _| pending(params));
    shop
}

/// The record's id is the key.
pub fn pending(params: &Value) -> String {
    ok(json!({"status": "pending", "correlationKey": params["recordId"]}))
}

/// A landing for each of `fields`, named `note-0` and so on.
pub fn landed(params: &Value, fields: &[&str]) -> String {
    let landing = |(index, fields)| format!(r#"{{"recordId":"note-{index}","fields":{fields}}}"#);
    let landings = Vec::from_iter(fields.iter().enumerate().map(landing)).join(",");
    let key = &params["recordId"];
    ok(format!(r#"{{"status":"landed","correlationKey":{key},"landings":[{landings}]}}"#))
}

pub fn terms(record: &str, edge: &str) -> Value {
    json!({"module": "shop", "recordId": record, "edge": edge})
}

pub fn path_of(wait: &Value) -> String {
    format!("/v1/awaits/{}", wait["id"].as_str().unwrap())
}

/// Waits until the await has ended.
#[track_caller]
pub fn outcome(host: &Client, wait: &Value) -> Value {
    get(host, &format!("{}?wait=40s", path_of(wait)))
}

fn up() -> (Shop, Host, Project) {
    let shop = awaitable();
    let project = shop.project("");
    (shop, project.up(), project)
}

fn wake(host: &Client, key: &str) {
    post_to_door(host, WAKE, json!({"keys": [key]}));
}

/// Starts an await, and returns once it is parked and the module has been asked again.
#[track_caller]
fn park(shop: &Shop, host: &Client, terms: Value) -> Value {
    let earlier = shop.calls(RESOLVE).len();
    let wait = post(host, "/v1/awaits", terms);
    assert_eq!(wait["status"], "pending");
    shop.is_asked(RESOLVE, earlier + 2);
    wait
}

/// Asserts that the await stays pending for a moment.
#[track_caller]
fn assert_waits(host: &Client, wait: &Value) {
    assert_eq!(get(host, &format!("{}?wait=200ms", path_of(wait)))["status"], "pending");
}

#[test]
fn only_an_edge_that_is_awaitable_and_watchable_can_be_awaited() {
    let (shop, host, _project) = up();
    let ask = |terms: Value| host.request("POST", "/v1/awaits", &terms.to_string());

    for edge in ["Unwatched", "Plain", "Missing"] {
        let refusal = ask(terms("o1", edge)).expect(400).json();
        assert_eq!(refusal["error"], "not_awaitable");
        assert_mentions(&refusal["message"], &[edge]);
    }
    ask(json!({"module": "shop", "edge": "Notes"})).expect(400);
    ask(json!({"module": "nobody", "recordId": "o1", "edge": "Notes"})).expect(404);
    host.request("GET", "/v1/awaits/nothing", "").expect(404);
    host.request("DELETE", "/v1/awaits/nothing", "").expect(404);
    assert!(shop.calls(RESOLVE).is_empty());
}

#[test]
fn a_description_is_kept_until_the_module_restarts_but_a_failure_to_get_one_is_not() {
    let (shop, host, project) = up();
    for record in ["o1", "o2", "o3"] {
        post(&host, "/v1/awaits", terms(record, "Notes"));
    }
    assert_eq!(shop.calls("describe").len(), 1);

    shop.on("describe", |_, earlier| match earlier {
        1 => failure("the schema is being moved", true),
        _ => ok(r#"{"typeId":"order","displayName":"Order","fields":[],"references":[]}"#),
    });
    project.lf("restart shop").exits(0);
    let ask = || host.request("POST", "/v1/awaits", &terms("o4", "Notes").to_string());
    let refusal = ask();
    assert!(matches!(refusal.status, 502 | 503), "{refusal:?}");
    assert_mentions(refusal.body, &["the schema is being moved"]);
    assert_eq!(ask().expect(400).json()["error"], "not_awaitable");
}

#[test]
fn what_has_arrived_already_lands_at_once() {
    let (shop, host, _project) = up();
    shop.on(RESOLVE, |params, _| landed(params, &[r#"{"Text":"first"}"#, "{}"]));
    let mut terms = terms("o1", "Notes");
    terms["headData"] = json!({"Total": 4});

    let wait = post(&host, "/v1/awaits", terms);
    assert_eq!(wait["status"], "landed");
    assert_eq!(wait["landing"], json!({"recordId": "note-0", "fields": {"Text": "first"}}));
    assert_eq!(get(&host, &path_of(&wait)), wait);
    let asked = json!({"recordId": "o1", "edge": "Notes", "headData": {"Total": 4}});
    assert_eq!(shop.calls(RESOLVE), [asked]);
}

#[test]
fn the_module_is_asked_at_once_and_after_the_parking_and_on_each_wake() {
    let (shop, host, _project) = up();
    let wait = park(&shop, &host, terms("o1", "Notes"));
    wake(&host, "another");
    assert_waits(&host, &wait);
    assert_eq!(shop.calls(RESOLVE).len(), 2);

    wake(&host, "o1");
    shop.is_asked(RESOLVE, 3);
    assert_waits(&host, &wait);
    shop.on(RESOLVE, |params, _| landed(params, &["{}"]));
    wake(&host, "o1");
    assert_eq!(outcome(&host, &wait)["status"], "landed");
    assert_eq!(shop.calls(RESOLVE).len(), 4);
}

#[test]
fn one_wake_lands_every_wait_on_its_key() {
    let (shop, host, _project) = up();
    let waits = in_parallel(40, |_| post(&host, "/v1/awaits", terms("o1", "Notes")));
    shop.is_asked(RESOLVE, 80);

    shop.on(RESOLVE, |params, _| landed(params, &["{}"]));
    wake(&host, "o1");
    assert!(waits.iter().all(|wait| outcome(&host, wait)["status"] == "landed"));
}

/// The only wake comes while the module's answer of `pending` is on its way.
#[test]
fn a_wake_that_races_the_parking_is_not_lost() {
    for overtaken in 0..2 {
        let (shop, host, _project) = up();
        let client = Client::clone(&host);
        shop.on(RESOLVE, move |params, earlier| {
            if earlier == overtaken {
                wake(&client, "o1");
            }
            if earlier > overtaken { landed(params, &["{}"]) } else { pending(params) }
        });

        let wait = post(&host, "/v1/awaits", terms("o1", "Notes"));
        assert_eq!(outcome(&host, &wait)["status"], "landed", "during call {overtaken}");
    }
}

#[test]
fn a_wake_that_races_a_change_of_key_is_not_lost() {
    let (shop, host, _project) = up();
    let client = Client::clone(&host);
    shop.on(RESOLVE, move |params, earlier| match earlier {
        0 => pending(params),
        1 => {
            wake(&client, "moved");
            pending(&json!({"recordId": "moved"}))
        }
        _ => landed(params, &["{}"]),
    });

    let wait = post(&host, "/v1/awaits", terms("o1", "Notes"));
    assert_eq!(outcome(&host, &wait)["status"], "landed");
}

#[test]
fn the_first_landing_that_equals_where_in_every_digit_wins() {
    let (shop, host, _project) = up();
    let misses = [
        r#"{"Id":123456789012345678901234567891,"Size":2}"#,
        r#"{"Id":"123456789012345678901234567890","Size":2}"#,
        r#"{"Id":123456789012345678901234567890}"#,
    ];
    let hit = r#"{"Size":2.0,"Id":123456789012345678901234567890,"Price":1.10}"#;
    shop.on(RESOLVE, move |params, _| landed(params, &misses));
    let terms = r#"{"module":"shop","recordId":"o1","edge":"Notes",
        "headData":{"z":1.10,"a":98765432109876543210},
        "where":{"Id":123456789012345678901234567890,"Size":2}}"#;
    let wait = host.request("POST", "/v1/awaits", terms).expect(200).json();
    shop.is_asked(RESOLVE, 2);
    assert_waits(&host, &wait);

    shop.on(RESOLVE, move |params, _| landed(params, &[misses[0], hit, hit]));
    wake(&host, "o1");
    assert_eq!(outcome(&host, &wait)["landing"]["recordId"], "note-1");
    assert_mentions(host.request("GET", &path_of(&wait), "").body, &[hit]);
    for call in shop.requests().iter().filter(|request| request.json()["method"] == RESOLVE) {
        assert_mentions(&call.body, &[r#"{"z":1.10,"a":98765432109876543210}"#]);
    }
}

#[test]
fn empty_ends_a_wait_only_on_an_edge_that_resolves_empty() {
    let (shop, host, _project) = up();
    let parked = ["Refunds", "Notes"].map(|edge| park(&shop, &host, terms("o1", edge)));
    shop.on(RESOLVE, |_, _| ok(r#"{"status":"empty"}"#));
    wake(&host, "o1");
    let fresh = ["Refunds", "Notes"].map(|edge| post(&host, "/v1/awaits", terms("o2", edge)));

    for [declared, undeclared] in [parked, fresh] {
        assert_eq!(outcome(&host, &declared)["status"], "empty");
        let failed = outcome(&host, &undeclared);
        assert_eq!(failed["status"], "failed");
        assert_mentions(&failed["error"], &["resolvesEmpty"]);
    }
}

#[test]
fn a_retryable_failure_is_retried_and_any_other_ends_the_wait() {
    let (shop, host, _project) = up();
    shop.on(RESOLVE, |params, earlier| match earlier {
        0 | 2 => failure("busy", true),
        1 => pending(params),
        3 => landed(params, &["{}"]),
        _ => failure("no such order", false),
    });

    let wait = post(&host, "/v1/awaits", terms("o1", "Notes"));
    assert_eq!(wait["status"], "pending");
    assert_eq!(outcome(&host, &wait)["status"], "landed");

    let failed = post(&host, "/v1/awaits", terms("o2", "Notes"));
    assert_eq!(failed["status"], "failed");
    assert_mentions(&failed["error"], &["no such order"]);
}

#[test]
fn a_wait_times_out_and_a_later_wake_finds_nothing() {
    let (shop, host, _project) = up();
    let mut terms = terms("o1", "Notes");
    terms["timeout"] = "300ms".into();
    let wait = post(&host, "/v1/awaits", terms);
    assert_eq!(outcome(&host, &wait)["status"], "timed_out");

    let asked = shop.calls(RESOLVE).len();
    wake(&host, "o1");
    assert_waits(&host, &park(&shop, &host, self::terms("o2", "Notes")));
    assert_eq!(shop.calls(RESOLVE).len(), asked + 2);
    assert_eq!(get(&host, &path_of(&wait))["status"], "timed_out");
}

#[test]
fn a_cancelled_wait_stays_cancelled_though_a_landing_was_on_its_way() {
    let (shop, host, _project) = up();
    let wait = park(&shop, &host, terms("o1", "Notes"));
    let gate = Gate::default();
    let held = gate.clone();
    shop.on(RESOLVE, move |params, _| {
        held.wait();
        landed(params, &["{}"])
    });
    wake(&host, "o1");
    shop.is_asked(RESOLVE, 3);
    let watcher = host.send("GET", &format!("{}?wait=60s", path_of(&wait)), "");
    let cancel = |wait| host.request("DELETE", &path_of(wait), "").expect(200).json();

    assert_eq!(cancel(&wait)["status"], "cancelled");
    assert_eq!(watcher.response().json()["status"], "cancelled");
    gate.open();
    let over = post(&host, "/v1/awaits", terms("o2", "Notes"));
    assert_eq!(cancel(&over)["status"], "landed");
    assert_eq!(cancel(&wait)["status"], "cancelled");
}

#[test]
fn waits_and_their_deadlines_and_outcomes_survive_the_host() {
    let (shop, host, project) = up();
    let mut brief = terms("o2", "Notes");
    brief["timeout"] = 1.into();
    let lasting = park(&shop, &host, terms("o1", "Notes"));
    assert_waits(&host, &lasting);
    let brief = post(&host, "/v1/awaits", brief);

    let host = host.crash(&project);
    assert_eq!(outcome(&host, &brief)["status"], "timed_out");
    shop.on(RESOLVE, |params, _| landed(params, &[r#"{"Text":"approved"}"#]));
    wake(&host, "o1");
    let over = outcome(&host, &lasting);
    assert_eq!(over["landing"]["fields"]["Text"], "approved");

    assert_eq!(get(&host.crash(&project), &path_of(&lasting)), over);
}

#[test]
fn a_wake_for_a_stopped_module_is_followed_up_once_it_is_back() {
    let (shop, host, project) = up();
    let wait = park(&shop, &host, terms("o1", "Notes"));
    assert_waits(&host, &wait);
    project.lf("stop shop").exits(0);
    shop.on(RESOLVE, |params, _| landed(params, &["{}"]));
    wake(&host, "o1");
    assert_waits(&host, &wait);

    project.lf("start shop").exits(0);
    assert_eq!(outcome(&host, &wait)["status"], "landed");
}

#[test]
fn a_wake_in_time_lands_though_the_host_is_down_at_the_deadline() {
    let (shop, host, project) = up();
    let mut terms = terms("o1", "Notes");
    terms["timeout"] = 2.into();
    let wait = post(&host, "/v1/awaits", terms);
    let begun = Instant::now();
    shop.on(RESOLVE, |_, _| failure("busy", true));
    wake(&host, "o1");
    drop(host);

    shop.on(RESOLVE, |params, _| landed(params, &["{}"]));
    eventually("the deadline has passed", || begun.elapsed() > Duration::from_secs(2));
    assert_eq!(outcome(&project.up(), &wait)["status"], "landed");
}

#[test]
fn a_wait_times_out_though_its_module_hangs() {
    let (shop, host, _project) = up();
    let gate = Gate::default();
    let held = gate.clone();
    shop.on(RESOLVE, move |params, earlier| {
        if earlier > 0 {
            held.wait();
        }
        pending(params)
    });
    let mut terms = terms("o1", "Notes");
    terms["timeout"] = "200ms".into();

    assert_eq!(outcome(&host, &post(&host, "/v1/awaits", terms))["status"], "timed_out");
    gate.open();
}

#[test]
fn an_edge_that_two_types_have_may_end_empty_if_the_records_type_might_say_so() {
    let shop = awaitable();
    let types = ["order", "quote"].map(|name| json!({"typeId": name, "displayName": name}));
    shop.on("listEntryPoints", move |_, _| ok(json!(types)));
    shop.on("describe", |params, _| {
        let name = &params["typeId"];
        let edge = json!({
            "fieldId": "Notes", "targetTypeId": "order",
            "awaitable": true, "watchable": true, "resolvesEmpty": name == "quote",
        });
        ok(json!({"typeId": name, "displayName": name, "fields": [], "references": [edge]}))
    });
    shop.on(RESOLVE, |_, _| ok(r#"{"status":"empty"}"#));
    let project = shop.project("");
    let host = project.up();

    for (head, status) in [(None, "empty"), (Some("quote"), "empty"), (Some("order"), "failed")] {
        let mut terms = terms("q1", "Notes");
        terms["recordType"] = head.into();
        assert_eq!(post(&host, "/v1/awaits", terms)["status"], status, "{head:?}");
    }
}

#[test]
fn a_field_that_a_landing_keys_otherwise_is_read_through_its_module() {
    let (shop, host, _project) = up();
    shop.on(RESOLVE, |params, _| landed(params, &[r#"{"t":"no"}"#, r#"{"t":"yes"}"#]));
    shop.on("getFieldValue", |params, _| ok(&params["position"]["identity"]["data"]["t"]));
    let mut terms = terms("o1", "Notes");
    terms["where"] = json!({"Text": "yes"});

    assert_eq!(post(&host, "/v1/awaits", terms)["landing"]["recordId"], "note-1");
    let read = &shop.calls("getFieldValue")[0];
    assert_eq!([&read["fieldId"], &read["position"]["recordType"]], ["Text", "Order"]);
}
