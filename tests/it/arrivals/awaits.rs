//! Awaits on listenable edges.

use serde_json::{Value, json};

use super::{ENSURE, REMOVE, deliver, desk, desk_of_two, push, reply, wake, with};
use crate::harness::{Client, assert_mentions, eventually};
use crate::outbound::awaits::{outcome, path_of, terms};
use crate::outbound::peers::{Gate, ok};
use crate::outbound::{get, post};

#[track_caller]
fn begin(host: &Client, terms: Value) -> Value {
    post(host, "/v1/awaits", terms)
}

#[track_caller]
fn landed(host: &Client, wait: &Value) -> Value {
    let mut ended = outcome(host, wait);
    assert_eq!(ended["status"], "landed", "{ended}");
    ended["landing"]["recordId"].take()
}

#[test]
fn the_first_arrival_that_fits_lands_even_after_a_crash() {
    let shop = desk(json!({}));
    let project = shop.project("");
    let host = project.up();
    let wanted = with(terms("88", "Pushed"), "/where", json!({"Body": "yes"}));
    let wait = begin(&host, with(wanted, "/headData", json!({"n": 1})));
    let head = json!({"recordId": "88", "headData": {"n": 1}, "recordType": "Ticket"});
    assert_eq!(shop.calls("awaitKeys"), [json!({"edge": "Pushed", "heads": [head]})]);
    let yes = |edge, identity| with(reply(edge, identity), "/landing/fields/Body", "yes");

    push(&host, &[reply("Pushed", "no"), yes("Listed", "edge")]);
    push(&host, &[with(yes("Pushed", "key"), "/key", "ticket:89")]);
    push(&host, &[with(yes("Pushed", "unread"), "/landing/unknown", json!(["Body"]))]);
    let host = host.crash(&project);
    push(&host, &[yes("Pushed", "first"), yes("Pushed", "second")]);

    assert_eq!(landed(&host, &wait), "first");
    assert!(shop.calls("resolveAwait").is_empty() && shop.calls("getRelated").is_empty());
}

#[test]
fn an_arrival_is_kept_for_its_window_and_no_longer() {
    let shop = desk(json!({}));
    let project = shop.project("deliveries: {maxWaiting: 2}");
    let host = project.up();
    for identity in ["early", "b", "c", "d"] {
        push(&host, &[reply("Pushed", identity)]);
    }
    assert_eq!(begin(&host, terms("88", "Pushed"))["landing"]["recordId"], "early");

    let project = shop.project("resendWindow: {shop: 1s}");
    let host = project.up();
    push(&host, &[reply("Pushed", "early")]);
    eventually("it has expired", || begin(&host, terms("88", "Pushed"))["status"] == "pending");
}

#[test]
fn an_arrival_outlasts_its_window_until_its_await_has_looked_at_it() {
    let (shop, gate) = (desk(json!({"resendWindowSeconds": 1})), Gate::default());
    let held = gate.clone();
    shop.on("getRelated", move |_, earlier| {
        (earlier == 1).then(|| held.wait());
        ok("[]")
    });
    let project = shop.project("");
    let host = project.up();
    let wait = begin(&host, terms("88", "Listed"));
    shop.is_asked("getRelated", 2);

    push(&host, &[reply("Listed", "late")]);
    push(&host, &[reply("Pushed", "clock")]);
    eventually("it has expired", || begin(&host, terms("88", "Pushed"))["status"] == "pending");
    gate.open();

    assert_eq!(landed(&host, &wait), "late");
}

#[test]
fn a_record_that_is_on_the_edge_already_lands() {
    let shop = desk(json!({"methods": ["awaitKeys", "iterateRelatedPage"]}));
    shop.on("iterateRelatedPage", |params, _| {
        let (id, next) = if params["cursor"] == 1 { ("b", None) } else { ("a", Some(1)) };
        let identity = json!({"kind": "stable", "recordId": id, "data": {"Body": id}});
        let position = json!({"adapterType": "shop", "recordType": "Reply", "identity": identity});
        ok(json!({"items": [{"position": position}], "nextCursor": next}))
    });
    let project = shop.project("");
    let host = project.up();

    let wait = begin(&host, with(terms("88", "Listed"), "/where", json!({"Body": "b"})));

    let landing = json!({"recordId": "b", "recordType": "Reply", "fields": {"Body": "b"}});
    assert_eq!(wait["landing"], landing);
    assert_eq!(shop.calls("iterateRelatedPage")[0]["position"]["identity"]["recordId"], "88");
}

#[test]
fn a_record_that_is_gone_ends_its_awaits_as_empty() {
    let project = desk(json!({})).project("");
    let host = project.up();
    assert_eq!(begin(&host, terms("deleted", "Pushed"))["status"], "empty");
    let wait = begin(&host, terms("88", "Pushed"));

    push(&host, &[json!({"edge": "Pushed", "key": "ticket:88", "gone": true})]);

    assert_eq!(outcome(&host, &wait)["status"], "empty");
    eventually("a record of that id can be awaited again", || {
        begin(&host, terms("88", "Pushed"))["status"] == "pending"
    });
}

#[test]
fn an_await_holds_a_poll_while_it_waits() {
    let shop = desk(json!({}));
    let project = shop.project("pollEvery: {shop: 1s}");
    let host = project.up();

    let wait = begin(&host, terms("88", "Polled"));
    assert_eq!(shop.is_asked("poll", 1)[0], json!({"edge": "Polled", "scope": "88"}));
    project.lf("reload").exits(0);
    shop.on("poll", |_, _| ok(json!({"arrivals": [reply("Polled", "a")]})));

    assert_eq!(landed(&host, &wait), "a");
    project.lf("reload").exits(0);
    assert_eq!(host.status()["schedules"][0], Value::Null);
}

#[test]
fn an_await_holds_a_subscription_whose_scope_is_the_default_key() {
    let shop = desk(json!({}));
    shop.on("awaitKeys", |params, _| ok(json!([{"key": params["heads"][0]["recordId"]}])));
    let project = shop.project("");
    let host = project.up();

    let wait = begin(&host, terms("88", "Scoped"));
    let ensured = shop.is_asked(ENSURE, 1).remove(0);
    assert_eq!([&ensured["edge"], &ensured["scope"]], ["Scoped", "88"]);
    eventually("it is subscribed", || host.status()["webhooks"][0]["state"] == "subscribed");
    let host = host.crash(&project);
    deliver(&host, &ensured, &[with(reply("Scoped", "a"), "/key", Value::Null)]).expect(200);

    assert_eq!(landed(&host, &wait), "a");
    project.lf("reload").exits(0);
    assert_eq!(shop.is_asked(REMOVE, 1)[0]["scope"], "88");
}

#[test]
fn one_customers_arrival_lands_no_other_customers_await() {
    let (_shop, project) = desk_of_two("");
    let host = project.up();
    let [ada, bob] =
        ["ada", "bob"].map(|who| begin(&host, with(terms("88", "Pushed"), "/using", who)));
    let send = |using, identity| {
        wake(&host, json!({"arrivals": [reply("Pushed", identity)], "using": using})).expect(202);
    };

    send("bob", "bobs");
    assert_eq!(landed(&host, &bob), "bobs");
    assert_eq!(get(&host, &path_of(&ada))["status"], "pending");
    send("ada", "adas");

    assert_eq!(landed(&host, &ada), "adas");
}

#[test]
fn edges_of_one_name_are_told_apart_by_type() {
    let shop = desk(json!({}));
    let entry = |name| json!({"typeId": name, "displayName": name});
    shop.on("listEntryPoints", move |_, _| ok(json!(["Issue", "Pull"].map(entry))));
    shop.on("describe", |params, _| {
        let name = params["typeId"].as_str().unwrap();
        let target = format!("{name}Note");
        let edge = json!({"fieldId": "Notes", "targetTypeId": target, "listenable": true});
        ok(json!({"typeId": name, "displayName": name, "fields": [], "references": [edge]}))
    });
    let project = shop.project("");
    let host = project.up();
    let refusal = host.request("POST", "/v1/awaits", &terms("88", "Notes").to_string());
    assert_mentions(refusal.expect(400).json(), &["`Issue`, `Pull`", "`recordType`"]);

    let wait = begin(&host, with(terms("88", "Notes"), "/recordType", "Pull"));
    let note = |kind| with(reply("Notes", kind), "/landing/recordType", kind);
    push(&host, &["IssueNote", "PullNote"].map(note));

    assert_eq!(landed(&host, &wait), "PullNote");
}

#[test]
fn a_module_without_await_keys_cannot_be_awaited() {
    let project = desk(json!({"methods": []})).project("");

    let refusal = project.up().request("POST", "/v1/awaits", &terms("88", "Pushed").to_string());

    assert_mentions(refusal.expect(400).json(), &["not_awaitable", "`awaitKeys`"]);
}
