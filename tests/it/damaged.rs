//! A stored record that is damaged, or of a newer format, harms only itself.

use serde_json::{Value, json};

use crate::connections_using::{keyed, shop};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Host, Project, assert_mentions, eventually, wait_for};
use crate::outbound::awaits::{awaitable, outcome, path_of, terms};
use crate::outbound::peers::{Server, Shop, ok};
use crate::outbound::{
    WAKE, claim, emit, get, listed, numbers, post, post_to_door, wait_for_receipts,
};

/// What a record may turn into, as SQL, and what `lf` then says of it.
pub const DAMAGE: [(&str, &str); 4] = [
    (r#"'{"version":1,"sealed":"AAAA","is":7}'"#, "damaged"),
    ("'not json'", "damaged"),
    ("CAST(x'22ff22' AS TEXT)", "damaged"),
    (r#"'{"version":99}'"#, "version 99"),
];

#[track_caller]
fn sql(project: &Project, statement: &str) {
    let database = rusqlite::Connection::open(project.path(".lf/state.db")).unwrap();
    assert_eq!(database.execute(statement, []).unwrap(), 1, "{statement}");
}

#[track_caller]
pub fn damage_key(project: &Project, key: &str, value: &str) {
    sql(project, &format!("UPDATE kv SET value = {value} WHERE CAST(key AS TEXT) = '{key}'"));
}

#[track_caller]
fn damage_item(project: &Project, id: &Value, body: &str) {
    let seq = format!("(SELECT seq FROM items WHERE id = '{}')", id.as_str().unwrap());
    sql(project, &format!("UPDATE bodies SET body = {body} WHERE seq = {seq}"));
}

fn add(project: &Project, name: &str, more: &str) {
    let args = format!("--name {name} --credential api --set key=key-of-{name} {more}");
    project.lf(&format!("credential add shop {args}")).exits(0);
}

fn health(host: &Host) -> Value {
    let all = get(host, "/v1/credentials")["connections"].take();
    all.as_array().unwrap().iter().map(|connection| connection["health"].clone()).collect()
}

/// `damage` is given the key of the connection `alice`.
fn assert_a_connection_harms_only_itself(project: &Project, flaw: &str, damage: impl Fn(&str)) {
    let host = project.up();
    add(project, "alice", "--default");
    add(project, "bob", "");
    damage("connection/shop/alice");

    assert_eq!(health(&host), json!(["damaged", "ok"]));
    assert_mentions(project.lf("credential list").exits(0).stderr, &[flaw]);
    assert_eq!(host.credential_of("shop?using=bob")["key"], "key-of-bob");
    // Alice was the default, so a call must not fall to Bob.
    for module in ["shop", "shop?using=alice"] {
        let error = host.perform(module, &[]).response().error("module_unavailable");
        assert_mentions(&error["message"], &[flaw, "lf credential delete alice"]);
    }
    add(project, "bob", "--default");
    assert_eq!(host.credential_of("shop")["key"], "key-of-bob");
    project.lf("store export backup").exits(0);

    add(project, "alice", "");
    assert_eq!(host.credential_of("shop?using=alice")["key"], "key-of-alice");
    damage("connection/shop/alice");
    project.lf("credential delete alice").exits(0);
    assert_eq!(health(&host), json!(["ok"]));
}

#[test]
fn a_connection_is_shown_and_can_be_replaced_or_deleted() {
    for (value, flaw) in DAMAGE {
        let project = shop(&[]);
        assert_a_connection_harms_only_itself(&project, flaw, |key| {
            damage_key(&project, key, value)
        });
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgresql_a_connection_and_the_key_check_harm_only_themselves() {
    let schema = Schema::new();
    let project = schema.serve(Project::new().config(CORE).declaring("shop", keyed()));
    let damage = |key: &str| {
        schema.query(&format!("UPDATE kv SET value = 'not json' WHERE key = '{key}'")).unwrap();
    };
    assert_a_connection_harms_only_itself(&project, "damaged", damage);

    damage("key");
    assert_eq!(project.up().credential_of("shop")["key"], "key-of-bob");
}

#[test]
fn the_record_that_checks_the_key_harms_no_other() {
    let project = shop(&[]);
    add(&project, "alice", "");
    for (value, _) in DAMAGE {
        damage_key(&project, "key", value);

        let mut wrong = project.command("credential list");
        assert!(!wrong.env("LF_SECRETS_KEY", "b2".repeat(32)).output().unwrap().status.success());
        assert_eq!(project.up().credential_of("shop")["key"], "key-of-alice");
    }
}

#[test]
fn an_install_is_named_and_can_be_replaced() {
    let project = Project::new().declaring("shop", json!({"settings": [{"name": "region"}]}));
    project.lf("connect shop --set region=initial").exits(0);
    for (value, flaw) in DAMAGE {
        damage_key(&project, "install/shop", value);
        let host = project.up();
        assert_mentions(host.failure_of("shop"), &[flaw, "lf connect shop"]);

        project.lf("connect shop --set region=replaced").exits(0);

        assert_eq!(host.inspect("shop")["envelope"]["settings"]["region"], "replaced");
    }
}

#[test]
fn a_run_is_named_and_can_be_deleted() {
    let project = Project::new().config("maxRunCostUsd: 1").rogue("shop", &[]);
    let host = project.up();
    let body = json!({"ok": true, "result": 1, "cost": [{"microdollars": 5, "label": "api"}]});
    let params = json!({"reply": {"body": body.to_string()}});
    let spend = |run| host.call(&format!("shop?run={run}"), "echo", params.clone());
    for (value, flaw) in DAMAGE {
        spend("first").result();
        damage_key(&project, "first", value);

        assert_mentions(spend("first").error("module_unavailable"), &[flaw]);
        spend("second").result();

        host.request("DELETE", "/v1/runs/first", "").expect(200);
        host.request("GET", "/v1/runs/first", "").expect(404);
    }
}

#[test]
fn a_receipt_is_listed_holds_back_no_other_and_can_be_discarded() {
    let project = Shop::plain().project("listens: {orders: {module: shop}}");
    let host = project.up();
    emit(&host, 0..5);
    for (receipt, (body, _)) in listed(&host, "").iter().zip(DAMAGE) {
        damage_item(&project, &receipt["id"], body);
    }

    assert_eq!(numbers(&claim(&host, "orders", json!({"max": 1}))), [4]);
    assert_mentions(project.lf("events list").exits(0).stdout, &["damaged"]);
    // A newer receipt is left for a newer host.
    assert_eq!(listed(&host, "state=dead").len(), 3);
    project.lf("store export backup").exits(0);
    for (receipt, (_, flaw)) in listed(&host, "").iter().zip(DAMAGE) {
        assert_eq!(receipt["damaged"], true);
        assert_mentions(&receipt["error"], &[flaw]);
        project.lf(&format!("events discard {}", receipt["id"])).exits(0);
    }
    assert_eq!(listed(&host, "state=done").len(), 4);
    project.lf("down").exits(0);
    project.lf("store import backup --replace").exits(0);
}

#[test]
fn posts_go_on_past_a_receipt_and_wait_for_a_signing_key_until_it_is_replaced() {
    let project = Shop::plain().project("listens: {hook: {module: shop}}");
    let host = project.up();
    emit(&host, 0..2);
    damage_item(&project, &listed(&host, "")[0]["id"], DAMAGE[2].0);
    drop(host);
    let app = Server::answering(200);
    let fire = format!("listens: {{hook: {{module: shop, fire: {{url: '{}'}}}}}}", app.url);
    let project = project.config(&fire);
    let host = project.up();

    wait_for_receipts(&host, 1, "dead", "hook");
    assert_eq!(numbers(&wait_for_receipts(&host, 1, "done", "hook")), [1]);

    damage_key(&project, "fire/hook", DAMAGE[0].0);
    emit(&host, [2]);
    host.process.logged("lf events key hook --rotate");
    assert_eq!(app.seen().len(), 1);
    project.lf("events key hook --rotate").exits(0);
    app.receives(2);
}

#[test]
fn an_await_fails_or_is_left_for_a_newer_host_and_can_be_cancelled() {
    let shop = awaitable();
    let project = shop.project("");
    let host = project.up();
    for (body, flaw) in DAMAGE {
        let wait = post(&host, "/v1/awaits", terms("o1", "Notes"));
        damage_item(&project, &wait["id"], body);
        post_to_door(&host, WAKE, json!({"keys": ["o1"]}));

        assert_mentions(&get(&host, &path_of(&wait))["error"], &[flaw]);
        if flaw == "damaged" {
            assert_eq!(outcome(&host, &wait)["status"], "failed");
        } else {
            assert_eq!(host.request("DELETE", &path_of(&wait), "").json()["status"], "cancelled");
        }
    }
}

#[test]
fn a_schedule_forgets_its_last_run_and_a_checkpoint_is_named_until_it_is_reset() {
    let shop = Shop::new(json!({"methods": ["poll"], "poll": {"intervalSeconds": 3600}}));
    shop.on("poll", |_, _| ok(r#"{"events": [], "checkpoint": 1}"#));
    let project = shop.project("listens: {orders: {module: shop, every: 20ms}}");
    let host = project.up();
    shop.is_asked("poll", 2);
    project.lf("down").exits(0);
    drop(host);
    sql(&project, "UPDATE items SET note = 'not json' WHERE id = 'poll/orders'");
    sql(&project, "UPDATE kv SET value = 'not json' WHERE install = '@lf/events'");
    let (polls, host) = (shop.calls("poll").len(), project.up());

    let error = wait_for("the poll fails", || {
        host.status()["schedules"][0]["error"].as_str().map(str::to_owned)
    });
    assert_mentions(&error, &["damaged", "lf events reset"]);
    assert_eq!(shop.calls("poll").len(), polls);

    let command = error.split('`').find_map(|part| part.strip_prefix("lf ")).unwrap();
    project.lf(command).exits(0);
    assert!(shop.is_asked("poll", polls + 1)[polls]["checkpoint"].is_null());
}

#[test]
fn a_subscription_is_made_anew_or_named_and_harms_no_other() {
    const ENSURE: &str = "ensureEventSubscription";
    let methods = [ENSURE, "preprocessInbound"];
    let shop = Shop::new(json!({"methods": methods, "credentials": keyed()["credentials"]}));
    shop.on(ENSURE, |_, _| ok(r#"{"externalId": "sub", "secret": "issued-secret"}"#));
    let project = shop.project("");
    ["alice", "bob"].into_iter().for_each(|name| add(&project, name, ""));
    let listens = "listens: {a: {module: shop, using: alice}, b: {module: shop, using: bob}}";
    let project = project.config(listens);
    let are = |host: &Host, expected: [&str; 2]| {
        let hooks = host.status()["webhooks"].take();
        [&hooks[0]["state"], &hooks[1]["state"]] == expected
    };
    let host = project.up();
    eventually("both are subscribed", || are(&host, ["subscribed"; 2]));
    drop(host);

    for (value, state) in [(DAMAGE[1].0, "subscribed"), (DAMAGE[3].0, "failed")] {
        damage_key(&project, "subscription/shop/alice", value);
        let host = project.up();

        eventually("both have been tried", || are(&host, [state, "subscribed"]));
        host.process.logged("subscription/shop/alice");
        project.lf("down").exits(0);
    }

    let project = project.config("");
    let host = project.up();
    host.process.logged("so it is deleted");
}

#[test]
fn a_modules_value_fails_no_list_and_can_be_set_again() {
    let project = Project::new().rogue("shop", &[]);
    ["a", "b"]
        .into_iter()
        .for_each(|key| drop(project.lf(&format!("kv set shop {key} 1")).exits(0)));
    damage_key(&project, "a", DAMAGE[1].0);

    assert_mentions(project.lf("kv list shop").exits(0).stdout, &["@lf/damaged"]);
    assert_mentions(project.lf("kv get shop a").exits(1).stderr, &["damaged"]);
    project.lf("kv set shop a 2").exits(0);
    project.lf("kv get shop a").exits(0);
}
