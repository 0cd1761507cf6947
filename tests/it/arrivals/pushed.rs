//! Which listens get an arrival, and what its receipt holds.

use serde_json::{Value, json};

use super::{desk, desk_of_two, error_in, identities, push, reply, wake, with};
use crate::harness::postgres::Schema;
use crate::harness::{Project, assert_mentions, assert_omits, eventually, in_parallel, wait_for};
use crate::outbound::peers::{SECRET, Server, failure, ok};
use crate::outbound::{EMIT, claim, emit, listed, reconfigure, settle};
use crate::postgres::pair;

const ALL: &str = "listens: {all: {module: shop, edge: Pushed}}";

#[test]
fn a_receipt_holds_its_arrival_untouched_and_shares_the_inbox_with_events() {
    let app = Server::answering(200);
    let project = desk(json!({})).project(&format!(
        "listens:\n  all: {{module: shop, edge: Pushed}}\n  events: {{module: shop}}\n  \
         posted: {{module: shop, edge: Pushed, fire: {{url: '{}'}}}}",
        app.url
    ));
    let host = project.up();
    let arrival = r#"{"identity":"a","edge":"Pushed","landing":{"recordType":"Reply","fields":{"z":1.10,"a":12345678901234567890123}},"actor":{"identifier":"u","scheme":"id","proven":true},"new":1}"#;

    wake(&host, format!(r#"{{"arrivals":[{arrival}]}}"#)).expect(202);
    emit(&host, [7]);

    assert_mentions(&app.receives(1)[0].body, &[&format!(r#""arrival":{arrival}"#)]);
    let receipts = claim(&host, "all", json!({}));
    assert_eq!((receipts.len(), &receipts[0]["type"]), (1, &json!("Reply")));
    assert_eq!(receipts[0].get("event"), None);
    let shown = project.lf(&format!("events show {}", receipts[0]["id"])).exits(0).stdout;
    assert_mentions(shown, &["12345678901234567890123"]);
    assert_eq!(settle(&host, "all", "ack", &receipts), 1);
    let events = listed(&host, "listen=events");
    assert_eq!((events.len(), events[0].get("arrival")), (1, None));
}

#[test]
fn a_repeat_makes_no_receipt_and_any_difference_does() {
    for retention in ["", "deliveries: {retainDays: 1}"] {
        let project = desk(json!({})).project(&format!("{ALL}\n{retention}"));
        let (host, first) = (project.up(), reply("Pushed", "a"));
        push(&host, &[first.clone(), first.clone()]);

        let host = host.crash(&project);
        push(&host, &[with(first.clone(), "/landing/fields/Body", "edited")]);
        assert_eq!(identities(&host, "all"), ["a"]);

        let changes = ["/version", "/key", "/identity", "/landing/recordType"];
        push(&host, &changes.map(|pointer| with(first.clone(), pointer, "b")));
        assert_eq!(identities(&host, "all"), ["a", "a", "a", "b", "a"]);
    }
}

#[test]
fn an_arrival_counts_again_only_once_its_window_is_over() {
    let declared = (json!({"resendWindowSeconds": 1}), "");
    for (manifest, yaml) in [declared, (json!({}), "resendWindow: {shop: 1s}")] {
        let project = desk(manifest).project(&format!("{ALL}\n{yaml}"));
        let host = project.up();

        let receipts = wait_for("it has counted three times", || {
            push(&host, &[reply("Pushed", "a")]);
            Some(listed(&host, "listen=all")).filter(|receipts| receipts.len() == 3)
        });

        let at = |receipt: &Value| {
            let time: jiff::Timestamp = receipt["receivedAt"].as_str().unwrap().parse().unwrap();
            time.as_millisecond()
        };
        // The host and its store round their clocks apart.
        assert!(receipts.windows(2).all(|two| at(&two[1]) - at(&two[0]) > 950), "{receipts:?}");
    }
}

#[test]
fn one_connections_short_window_does_not_cut_anothers_short() {
    let (_shop, project) = desk_of_two(
        "resendWindow: {ada: 1s}
listens:
  ada: {module: shop, edge: Pushed, using: ada}
  bob: {module: shop, edge: Pushed, using: bob}",
    );
    let host = project.up();
    let send = |using: &str| {
        wake(&host, json!({"arrivals": [reply("Pushed", "a")], "using": using})).expect(202);
    };

    send("bob");
    eventually("two of the short windows are over", || {
        send("ada");
        identities(&host, "ada").len() > 2
    });
    send("bob");

    assert_eq!(identities(&host, "bob"), ["a"]);
}

#[test]
fn a_repeat_does_not_reach_the_listen_that_its_arrival_was_not_for() {
    let project = desk(json!({})).project(ALL);
    let host = project.up();
    let barred = |identity| with(reply("Pushed", identity), "/notFor", "all");

    push(&host, &[barred("a"), barred("b"), reply("Pushed", "b")]);
    push(&host, &[reply("Pushed", "a"), reply("Pushed", "c")]);

    assert_eq!(identities(&host, "all"), ["c"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hosts_that_share_a_store_make_one_receipt() {
    let (schema, shop) = (Schema::new(), desk(json!({})));
    let projects = pair(&schema, &shop, ALL);
    let hosts = projects.each_ref().map(Project::up);
    let arrivals = Vec::from_iter((0..100).map(|n| reply("Pushed", &n.to_string())));

    in_parallel(6, |sender| push(&hosts[sender % 2], &arrivals));

    assert_eq!(identities(&hosts[0], "all").len(), 100);
}

#[test]
fn a_listen_selects_by_edge_scope_type_and_where() {
    let shop = desk(json!({}));
    shop.on("getFieldValue", |params, _| {
        match params["position"]["identity"]["recordId"].as_str() {
            Some("hidden") => ok("true"),
            Some("broken") => failure("the provider is down", true),
            _ => ok("null"),
        }
    });
    let project = shop.project(
        "listens:
  all: {module: shop, edge: Pushed}
  root: {module: shop, edge: Tickets}
  scoped: {module: shop, edge: Pushed, scope: 89}
  typed: {module: shop, edge: Pushed, recordType: Reply}
  public: {module: shop, edge: Pushed, where: {Public: true}}",
    );
    let host = project.up();
    let changed = |identity, pointer, value: Value| with(reply("Pushed", identity), pointer, value);

    push(
        &host,
        &[
            changed("public", "/landing/fields/Public", true.into()),
            changed("private", "/landing/fields/Public", false.into()),
            changed("unread", "/landing/unknown", json!(["Public"])),
            reply("Pushed", "hidden"),
            reply("Pushed", "broken"),
            changed("elsewhere", "/key", "ticket:89".into()),
            changed("note", "/landing/recordType", "Note".into()),
            changed("not-all", "/notFor", "all".into()),
            json!({"edge": "Tickets", "identity": "t", "landing": {"fields": {}}}),
            json!({"edge": "Pushed", "key": "ticket:88", "gone": true}),
            reply("Unheard", "lost"),
        ],
    );

    let common = ["public", "private", "unread", "hidden", "broken", "elsewhere"];
    assert_eq!(identities(&host, "all"), [&common[..], &["note"]].concat());
    assert_eq!(identities(&host, "typed"), [&common[..], &["not-all"]].concat());
    assert_eq!(identities(&host, "root"), ["t"]);
    assert_eq!(identities(&host, "scoped"), ["elsewhere"]);
    assert_eq!(identities(&host, "public"), ["public", "unread", "hidden", "broken"]);
    let marks = listed(&host, "listen=public").into_iter().map(|mut own| own["unknown"].take());
    assert_eq!(json!(Vec::from_iter(marks)), json!([null, ["Public"], null, ["Public"]]));
    host.process.logged(r#"no listen names the edge "Unheard""#);
}

#[test]
fn one_malformed_arrival_refuses_its_batch_by_index_and_edge() {
    let project = desk(json!({})).project(ALL);
    let (host, good) = (project.up(), reply("Pushed", "good"));
    let bad = |pointer, value: Value| with(reply("Pushed", "bad"), pointer, value);
    for (arrival, path) in [
        (bad("/identity", "".into()), "identity"),
        (bad("/landing", Value::Null), "landing"),
        (bad("/landing/fields", json!([])), "landing.fields"),
        (bad("/version", 2.into()), "version"),
        (bad("/occurredAt", "yesterday".into()), "occurredAt"),
        (bad("/actor", json!({"scheme": "id"})), "actor.identifier"),
        (bad("/gone", true.into()), "landing"),
        (json!({"edge": "Pushed", "gone": true}), "key"),
    ] {
        let refusal = wake(&host, json!({"arrivals": [good, arrival]})).expect(400).json();
        assert_eq!(refusal["issues"][0]["path"], format!("arrivals[1].{path}"));
        assert_mentions(&refusal["issues"][0]["message"], &["Pushed"]);
    }
    wake(&host, json!({"arrivals": []})).expect(400);
    wake(&host, json!({"arrivals": vec![&good; 1001]})).expect(400);
    assert!(identities(&host, "all").is_empty());
}

#[test]
fn a_door_refuses_a_member_that_it_would_lose() {
    let project = desk(json!({})).project(ALL);
    let host = project.up();

    let refusal = wake(&host, json!({"keys": ["k"], "departures": [1]})).expect(400).json();
    assert_eq!(refusal["issues"][0]["path"], "departures");
    let body = json!({"events": [{"payload": 1}], "arrivals": [reply("Pushed", "a")]});
    let refusal = host.with_token(Some(SECRET)).request("POST", EMIT, &body.to_string());
    assert_eq!(refusal.expect(400).json()["issues"][0]["path"], "arrivals");
}

#[test]
fn a_pushed_arrival_reaches_only_its_own_connection() {
    let (_shop, project) = desk_of_two(
        "listens:
  ada: {module: shop, edge: Pushed, using: ada}
  bob: {module: shop, edge: Pushed, using: bob}",
    );
    let host = project.up();
    let send = |using: Value, identity| {
        wake(&host, json!({"arrivals": [reply("Pushed", identity)], "using": using}))
    };

    assert_mentions(send(Value::Null, "x").expect(400).json(), &["several connections", "`using`"]);
    assert_mentions(send("cy".into(), "x").expect(400).json(), &["no connection", "cy"]);
    for (using, identity) in [("ada", "same"), ("bob", "same"), ("bob", "bobs")] {
        send(using.into(), identity).expect(202);
    }
    project.lf("credential delete bob").exits(0);
    send(Value::Null, "sole").expect(202);

    assert_eq!(identities(&host, "ada"), ["same", "sole"]);
    assert_eq!(identities(&host, "bob"), ["same", "bobs"]);
}

#[test]
fn an_arrival_that_echoes_a_listens_write_is_not_for_that_listen() {
    let shop = desk(json!({"methods": ["readRecord"]}));
    shop.on("createRecord", |_, _| ok(json!({"adapterType": "shop", "externalId": "mine"})));
    shop.on("resolveEntity", |_, _| ok("[]"));
    shop.on("readRecord", |_, _| ok(json!({"Body": "mine"})));
    let project = shop.project(&format!("core: {{loopGuard: '@lf/echo-guard'}}\n{ALL}"));
    let host = project.up();
    let write = json!({"recordType": "Reply", "fields": {}, "listen": "all"});
    host.request("POST", "/v1/modules/shop/write", &write.to_string()).expect(200);

    let about = json!({"recordType": "Reply", "externalId": "mine"});
    let about = with(reply("Pushed", "about-mine"), "/about", about);
    push(&host, &[reply("Pushed", "mine"), about, reply("Pushed", "theirs")]);
    // A repeat is still no news once the record has changed.
    shop.on("readRecord", |_, _| ok(json!({"Body": "edited"})));
    push(&host, &[reply("Pushed", "mine")]);

    assert_eq!(identities(&host, "all"), ["theirs"]);
}

#[test]
fn the_module_is_not_asked_about_a_listen_that_its_manifest_refuses() {
    let listens = "listens:
  a: {module: shop, edge: Pushed, using: ada}
  b: {module: shop, edge: Pushd}";
    let project = desk(json!({})).project(listens);
    let host = project.up();

    host.process.logged("did you mean `Pushed`");

    assert_mentions(error_in(&host, "listens"), &["remove `using`"]);
    assert_omits(project.lf("logs").exits(0).stdout, &["cannot read the module's catalog"]);
}

#[test]
fn a_listen_that_cannot_work_says_why_and_replaces_no_good_one() {
    let project = desk(json!({})).project("listens: {a: {module: shop, edge: Pushd}}");
    let host = project.up();
    assert_mentions(error_in(&host, "listens"), &["did you mean `Pushed`"]);
    reconfigure(&project, "listens: {a: {module: shop, edge: Listed}}");
    for (keys, advice) in [
        ("edge: Pushd", "did you mean `Pushed`"),
        ("edge: Scoped", "as `scope`"),
        ("edge: Pushed, filter: {a: 1}", "use `where`"),
        ("edge: Tickets, scope: 88", "remove `scope`"),
        ("edge: Hooked, every: 1m", "remove `every`"),
        ("edge: Pushed, recordType: Note", "leads to `Reply`"),
    ] {
        project.write(
            "lf.yaml",
            &format!("listen: 127.0.0.1:0\nlistens: {{a: {{module: shop, {keys}}}}}"),
        );
        assert_mentions(project.lf("reload").exits(1).stderr, &[advice]);
    }
    push(&host, &[reply("Listed", "kept")]);
    assert_eq!(identities(&host, "a"), ["kept"]);
    assert_eq!(host.status()["listens"][0]["error"], Value::Null);

    let misplaced =
        "listens: {a: {module: shop, scope: 1}, b: {module: shop, edge: E, events: [e]}}";
    project.write("lf.yaml", misplaced);
    let problems = project.lf("check").stderr;
    assert_mentions(problems, &["only to a listen with `edge`", "conflicts with `edge`"]);
}
