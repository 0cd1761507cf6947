//! JSON that an ordinary reader would fail on never reaches an answer that holds other values. The
//! harness reads every answer with serde_json, which is such a reader.

use serde_json::{Value, json};

use super::awaits::{awaitable, landed, terms};
use super::peers::{SECRET, Shop, ok};
use super::{
    EMIT, claim, claim_next, emit, listed, numbers, post, post_to_door, wait_for_receipts,
};
use crate::harness::{Door, Host, Project, assert_mentions};

const ALL: &str = "listens: {all: {module: shop}}";

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// Payloads that an ordinary reader refuses, each with a word of its refusal.
fn unreadable() -> [(String, &'static str); 5] {
    [
        (nested(10_000), "100 levels"),
        (r#""\ud83d""#.into(), "surrogate"),
        (r#"{"\udc00":1}"#.into(), "surrogate"),
        ("[-1E+999]".into(), "number"),
        ("9".repeat(400), "number"),
    ]
}

/// Changes the store of a host that is not running, to hold what an earlier version accepted.
fn rewrite_store(project: &Project, sql: &str, text: &str) {
    let store = rusqlite::Connection::open(project.path(".lf/state.db")).unwrap();
    assert_eq!(store.execute(sql, [text]).unwrap(), 1);
}

#[test]
fn the_emit_door_refuses_what_would_spoil_a_claim() {
    let shop = Shop::plain();
    let project = shop.project(ALL);
    let host = project.up();
    let door = Door { client: host.with_token(Some(SECRET)), path: EMIT.into() };
    let batch =
        |payload: &str| format!(r#"{{"events":[{{"payload":1}},{{"payload":{payload}}}]}}"#);

    for (payload, word) in unreadable().into_iter().chain([(nested(101), "100 levels")]) {
        let refusal = door.refuses(batch(&payload), 400, "bad_request");
        assert_mentions(&refusal["issues"][0], &["events[1]", word]);
    }
    door.post(batch(&nested(100))).expect(202);
    door.post(batch(r#"["\ud83d\ude00", "\\ud83d", "1e999", 1e308, 1e-999]"#)).expect(202);

    assert_eq!(claim(&host, "all", json!({})).len(), 4);
}

#[test]
fn a_bad_polled_event_is_kept_as_dead_and_the_rest_go_on() {
    let shop = Shop::new(json!({"methods": ["poll"], "poll": {"intervalSeconds": 0.02}}));
    let mut bad = Vec::from(unreadable().map(|(payload, _)| format!(r#"{{"payload":{payload}}}"#)));
    bad.extend(
        ["null", r#"{"payload":1,"tag":"\ud83d"}"#, r#"{"payload":1,"tag":7}"#].map(Into::into),
    );
    let events = format!(r#"[{},{{"payload":{{"n":1}}}}]"#, bad.join(","));
    shop.on("poll", move |params, _| match params["checkpoint"].is_null() {
        true => ok(format!(r#"{{"events":{events},"checkpoint":1}}"#)),
        false => ok(r#"{"events":[]}"#),
    });
    let project = shop.project(ALL);
    let host = project.up();

    assert_eq!(shop.is_asked("poll", 2)[1]["checkpoint"], 1);

    assert_eq!(numbers(&claim_next(&host, "all")), [1]);
    let dead = wait_for_receipts(&host, bad.len(), "dead", "all");
    assert_mentions(&dead[0]["error"], &["100 levels"]);
    assert_eq!(Vec::from_iter(dead.iter().map(|dead| dead["event"]["unreadable"].clone())), bad);
}

#[test]
fn a_checkpoint_that_is_too_deep_fails_its_poll() {
    let shop = Shop::new(json!({"methods": ["poll"], "poll": {"intervalSeconds": 3600}}));
    shop.on("poll", |_, _| ok(format!(r#"{{"events":[],"checkpoint":{}}}"#, nested(101))));
    let project = shop.project(ALL);

    project.up().process.logged("a checkpoint is nested over 100 levels");
}

#[test]
fn a_stored_receipt_that_is_too_deep_is_set_aside_and_can_still_be_read() {
    let shop = Shop::plain();
    let project = shop.project(ALL);
    let host = project.up();
    post_to_door(&host, EMIT, json!({"events": [{"payload": "deepest"}, {"payload": "deep"}]}));
    emit(&host, [1]);
    project.lf("down").exits(0);
    host.process.wait();
    for (marker, depth) in [("deepest", 10_000), ("deep", 123)] {
        let sql = format!(
            r#"UPDATE bodies SET body = replace(body, '"{marker}"', ?1) WHERE body LIKE '%"{marker}"%'"#
        );
        rewrite_store(&project, &sql, &nested(depth));
    }
    let host = project.up();

    assert_eq!(listed(&host, "").len(), 3);
    assert_eq!(claim(&host, "all", json!({})).len(), 2);

    let dead = &listed(&host, "state=dead")[0];
    let whole = host.request("GET", &format!("/v1/events/{}", dead["id"].as_str().unwrap()), "");
    assert!(whole.expect(200).body.contains(&nested(10_000)));
}

#[test]
fn state_has_the_same_depth_and_a_deeper_stored_value_can_be_read_and_replaced() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let set = |depth| format!(r#"{{"op":"set","key":"k","value":{}}}"#, nested(depth));
    let door = Door::kv(&host, "shop");

    assert_mentions(&door.refuses(set(101), 400, "bad_request")["message"], &["100 levels"]);
    door.ask(set(100));
    door.ask(json!({"op": "list"}));

    project.lf("down").exits(0);
    host.process.wait();
    rewrite_store(&project, "UPDATE kv SET value = ?1 WHERE install = 'shop'", &nested(128));
    let host = project.up();
    let door = Door::kv(&host, "shop");
    assert!(door.post(json!({"op": "get", "key": "k"})).expect(200).body.contains(&nested(128)));
    let swap =
        format!(r#"{{"op":"compareAndSet","key":"k","expected":{},"value":1}}"#, nested(128));
    assert_eq!(door.ask(swap)["wrote"], true);
}

#[test]
fn an_await_takes_no_terms_and_no_landing_past_the_depth() {
    let shop = awaitable();
    let project = shop.project("");
    let host = project.up();
    let door = Door { client: (*host).clone(), path: "/v1/awaits".into() };

    for key in ["where", "headData"] {
        let mut terms = terms("order-1", "Notes");
        terms[key] = json!({"a": serde_json::from_str::<Value>(&nested(100)).unwrap()});
        assert_mentions(&door.refuses(terms, 400, "bad_request")["message"], &[key, "100 levels"]);
    }
    shop.on("resolveAwait", |params, _| landed(params, &[&format!(r#"{{"a":{}}}"#, nested(200))]));
    let wait = door.ask(terms("order-1", "Notes"));

    assert_eq!(wait["status"], "failed");
    assert_mentions(&wait["error"], &["100 levels"]);
}

#[test]
fn a_recording_stays_readable_whatever_its_calls_hold() {
    let project = Project::new().rogue("shop", &[]);
    let host = Host::adopt(&project, project.spawn("up --record runs.jsonl")).started();
    let deep = format!(r#"{{"a":{}}}"#, nested(200));

    let call = format!(r#"{{"method":"echo","params":{deep}}}"#);
    assert!(host.request("POST", "/v1/modules/shop?run=r", &call).expect(200).body.contains(&deep));
    host.request("POST", "/v1/runs/r/end", &format!(r#"{{"result":{deep}}}"#)).expect(400);
    post(&host, "/v1/runs/r/end", json!({"result": 1}));

    let line: Value = serde_json::from_str(&project.read("runs.jsonl")).unwrap();
    assert_mentions(line, &["100 levels"]);
}
