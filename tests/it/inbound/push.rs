//! `emit` and `wake`.

use serde_json::{Value, json};

use super::{
    ALL, answers, assert_refused, emit, emit_door, fails, listed, payloads, receipts, shop,
};
use crate::harness::{Door, Project, assert_mentions, eventually, in_parallel};

const TWO: &str = "listens: {one: {module: shop}, two: {module: shop}}";
const TEAM: &str = "6f1b0c52-7d0e-4c56-9a53-0d8f6a3e2b11";

/// Each door, with the key of its list and an item that it takes.
fn doors() -> [(&'static str, &'static str, Value); 2] {
    [("emit", "events", json!({"payload": 1})), ("wake", "keys", json!("thread:1"))]
}

#[test]
fn an_event_makes_one_receipt_for_each_listen_of_its_module() {
    let listens = "listens: {one: {module: shop}, two: {module: shop}, far: {module: other}}";
    let project = shop(json!({}), listens).rogue("other", &[]);
    let host = project.up();
    let event = json!({
        "payload": {"id": "company-3"}, "externalId": "company-3", "tag": "company.created",
        "eventType": "company.created", "changeType": "create", "recordType": "Company",
        "actor": {"id": "ada"}, "occurredAt": "2026-01-02T03:04:05Z", "changedFields": ["Name"],
    });

    let answer = emit_door(&host).post(json!({"events": [event, {"payload": 2}]})).expect(202);

    assert_eq!(answer.json(), json!({"accepted": 4}));
    let (one, two) = (receipts(&host, "one"), receipts(&host, "two"));
    assert_eq!([&one[0]["event"], &two[0]["event"]], [&event, &event]);
    assert_eq!(
        [&one[0]["listen"], &one[0]["module"], &one[0]["state"]],
        ["one", "shop", "pending"]
    );
    assert_ne!(one[0]["id"], two[0]["id"]);
    one[0]["receivedAt"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(payloads(&host, "two"), json!([{"id": "company-3"}, 2]));
    assert_eq!(payloads(&host, "far"), json!([]));
}

#[test]
fn an_emitted_payload_keeps_its_order_and_digits() {
    let project = shop(json!({}), ALL);
    let host = project.up();
    let payload = r#"{"z":9007199254740993,"a":1.0,"m":123456789012345678901234567890}"#;

    emit_door(&host).post(format!(r#"{{"events":[{{"payload":{payload}}}]}}"#)).expect(202);

    assert_mentions(listed(&host, "all").body, &[payload]);
}

#[test]
fn a_body_carries_one_to_a_thousand_items() {
    let project = shop(json!({}), ALL);
    let host = project.up();
    for (door, list, item) in doors() {
        let door = Door::push(&host, "shop", door);
        for count in [0, 1001] {
            let refusal = door.refuses(json!({list: vec![&item; count]}), 400, "bad_request");
            assert_mentions(&refusal["issues"][0]["path"], &[list]);
        }
        for count in [1, 1000] {
            let answer = door.post(json!({list: vec![&item; count]})).expect(202);
            assert_eq!(answer.json(), json!({"accepted": count}));
        }
    }
    assert_eq!(host.status()["listens"][0]["pending"], 1001);
}

#[test]
fn a_body_past_a_megabyte_is_refused_unread() {
    let project = shop(json!({}), ALL);
    let host = project.up();
    for (door, list, item) in doors() {
        let door = Door::push(&host, "shop", door);
        let body = json!({list: [item]}).to_string();
        door.post(" ".repeat(1_000_000 - body.len()) + &body).expect(202);

        let promised = door.client.begin("POST", &door.path, "content-length: 1048577");
        assert_refused(promised.response(), 413, "payload_too_large");
        let chunk = format!("100001\r\n{}\r\n", " ".repeat(0x10_0001));
        let chunked = door.client.begin("POST", &door.path, "transfer-encoding: chunked");
        assert_refused(chunked.write(chunk).response(), 413, "payload_too_large");
    }
}

#[test]
fn one_malformed_item_fails_the_whole_request() {
    let project = shop(json!({}), ALL);
    let host = project.up();
    let (emit, wake) = (emit_door(&host), Door::push(&host, "shop", "wake"));
    let beside = |bad: Value| json!({"events": [{"payload": 1}, bad]});

    for (door, body, path) in [
        (&emit, beside(json!({"tag": "no payload"})), &["events", "1"][..]),
        (&emit, beside(json!({"payload": 1, "eventType": 7})), &["events", "1", "eventType"]),
        (&emit, beside(json!({"payload": 1, "changedFields": "a"})), &["1", "changedFields"]),
        (&emit, beside(json!([1])), &["events", "1"]),
        (&emit, json!({"events": {}}), &["events"]),
        (&emit, json!({"keys": ["a"]}), &[]),
        (&emit, json!([[{"payload": 1}]]), &[]),
        (&wake, json!({"keys": ["a", 7]}), &["keys", "1"]),
        (&wake, json!({}), &[]),
    ] {
        let refusal = door.refuses(&body, 400, "bad_request");
        let issue = &refusal["issues"][0];
        assert!(issue["message"].is_string(), "{body} gave {refusal}");
        assert_mentions(&issue["path"], path);
    }
    for text in ["", r#"{"events":[{"payload":1}"#, &"[".repeat(100_000)] {
        assert!(emit.refuses(text, 400, "bad_request")["issues"][0].is_object());
    }
    assert_eq!(payloads(&host, "all"), json!([]));
}

#[test]
fn a_stranger_gets_401_before_the_body_and_never_404() {
    let project = shop(json!({}), ALL).rogue("other", &[]);
    let host = project.up();
    let own = emit_door(&host).client.token;
    let others = Door::kv(&host, "other").client.token;

    for door in ["emit", "wake"] {
        for (module, token) in [
            ("shop", &None),
            ("shop", &Some("wrong".to_owned())),
            ("shop", &others),
            ("shop", &host.token),
            ("nobody", &own),
            ("nobody", &None),
        ] {
            let path = format!("/api/public/adapter/{module}/{door}");
            let client = host.tcp.with_token(token.as_deref());
            let unsent = client.begin("POST", &path, "content-length: 2000000");
            assert_refused(unsent.response(), 401, "unauthorized");
        }
    }
}

#[test]
fn the_installs_secret_opens_the_doors_for_this_team_alone() {
    let project = Project::new()
        .config(&format!("team: {TEAM}\n{ALL}"))
        .secrets("app: {module: shop, key: open-sesame}")
        .rogue_with("shop", &[], "auth: {kind: shared_secret, field: key, header: x-key}");
    let host = project.up();
    let stranger = host.tcp.with_token(None);

    for (door, list, item) in doors() {
        let body = json!({list: [item]}).to_string();
        let path = format!("/api/public/adapter/shop/{door}");
        let status = |headers: &str| {
            let head = format!("{headers}\r\ncontent-length: {}", body.len());
            stranger.begin("POST", &path, &head).write(&body).response().status
        };
        let for_team = |team| status(&format!("x-key: open-sesame\r\nx-listen-fire-team: {team}"));

        assert_eq!([status("x-key: open-sesame"), for_team(TEAM)], [202, 202]);
        assert_eq!(status("x-key: open-sesam"), 401);
        assert_eq!(["00000000-0000-4000-8000-000000000000", "acme"].map(for_team), [401, 401]);
    }
    assert_eq!(payloads(&host, "all"), json!([1, 1]));
}

#[test]
fn an_idempotency_key_runs_once_even_across_a_crash() {
    let project = shop(json!({}), TWO);
    let host = project.up();
    let keyed = |payload, key| json!({"payload": payload, "idempotencyKey": key});
    let door = emit_door(&host);

    assert_eq!(emit(&door, json!([keyed(1, "a"), keyed(2, "a"), {"payload": 3}])), 4);
    let racers = in_parallel(8, |_| emit(&door, json!([keyed(4, "b")])).as_u64().unwrap());
    assert_eq!(racers.iter().sum::<u64>(), 2);
    let host = host.crash(&project);
    assert_eq!(emit(&emit_door(&host), json!([keyed(5, "a"), {"payload": 3}, keyed(6, "c")])), 4);

    assert_eq!(payloads(&host, "one"), json!([1, 3, 4, 3, 6]));
    assert_eq!(payloads(&host, "two"), payloads(&host, "one"));
}

#[test]
fn an_idempotency_key_belongs_to_its_module_and_may_be_any_text() {
    let listens = "listens: {all: {module: shop}, far: {module: other}}";
    let project = shop(json!({}), listens).rogue("other", &[]);
    let host = project.up();
    let events: Value = (["a".to_owned(), "a\0/b".to_owned(), "é".repeat(5000)].iter())
        .map(|key| json!({"payload": 1, "idempotencyKey": key}))
        .collect();

    for expected in [3, 0] {
        assert_eq!(emit(&emit_door(&host), events.clone()), expected);
        assert_eq!(emit(&Door::push(&host, "other", "emit"), events.clone()), expected);
    }
}

#[test]
fn a_type_comes_from_the_tag_then_the_payload_then_the_manifest() {
    let manifest = json!({"methods": ["inspect", "listEventTypes"], "webhookEventTypeId": "Any"});
    let project = shop(manifest, ALL);
    let types = json!([
        {"tag": "noted", "positionType": "Note", "match": {"path": "of.kind", "equals": "note"}},
        {"tag": "made", "positionType": "Company"},
    ]);
    answers(&project, "listEventTypes", types);
    let host = project.up();
    let note = json!({"of": {"kind": "note"}});

    emit(
        &emit_door(&host),
        json!([{"payload": note, "tag": "made"}, {"payload": note}, {"payload": 1, "tag": "odd"}]),
    );

    let types: Vec<_> =
        receipts(&host, "all").iter().map(|receipt| receipt["type"].clone()).collect();
    assert_eq!(types, ["Company", "Note", "Any"]);
}

#[test]
fn an_event_that_cannot_be_typed_is_kept_without_a_type() {
    let project = shop(json!({"methods": ["inspect", "listEventTypes"]}), ALL);
    fails(&project, "listEventTypes", "not now");
    let host = project.up();
    let events = json!([{"payload": 1, "tag": "made"}]);

    emit(&emit_door(&host), events.clone());
    answers(&project, "listEventTypes", json!([{"tag": "made", "positionType": "Company"}]));
    emit(&emit_door(&host), events);

    let types: Value =
        receipts(&host, "all").iter().map(|receipt| receipt["type"].clone()).collect();
    assert_eq!(types, json!([null, "Company"]));
}

#[test]
fn a_full_store_answers_503_until_there_is_room() {
    let project = shop(json!({}), &format!("deliveries: {{maxWaiting: 3}}\n{ALL}"));
    let host = project.up();
    let door = emit_door(&host);
    let late = json!({"events": [{"payload": 4, "idempotencyKey": "late"}]});

    assert_eq!(emit(&door, json!([{"payload": 1}, {"payload": 2}, {"payload": 3}])), 3);
    door.refuses(&late, 503, "store_full");
    let host = host.crash(&project);
    let door = emit_door(&host);
    door.refuses(&late, 503, "store_full");
    host.request("POST", "/v1/listens/all/discard?state=pending", "").expect(200);

    eventually("there is room", || door.post(&late).status == 202);
    assert_eq!(payloads(&host, "all"), json!([1, 2, 3, 4]));
}

#[test]
fn what_is_emitted_during_a_lone_call_is_kept_for_the_next_host() {
    let project = shop(json!({}), ALL);
    let params = json!({"steps": [r#"emit={"events":[{"payload":"early"}]}"#]});

    project.lf(&format!("call shop echo '{params}'")).exits(0);

    assert_eq!(payloads(&project.up(), "all"), json!(["early"]));
}

#[test]
fn a_module_may_emit_before_it_is_ready_and_while_it_stops() {
    // Only the manifest can tell that this listen may have `using`.
    let manifest =
        r#"manifest={"credentials":[{"name":"api","kind":"static","fields":[{"name":"key"}]}]}"#;
    let emit = |payload| format!("emit={}", json!({"events": [{"payload": payload}]}));
    let project = Project::new()
        .config("listens: {all: {module: shop, using: ada}}")
        .secrets("ada: {module: shop, credential: api, key: adas-key}")
        .rogue("shop", &[manifest, &emit("first"), &format!("on-term={}", emit("last"))]);
    let host = project.up();

    project.lf("stop shop").exits(0);

    assert_eq!(payloads(&host, "all"), json!(["first", "last"]));
}
