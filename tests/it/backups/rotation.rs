//! `lf secrets rotate`

use std::fs;

use serde_json::json;

use super::whole::{DEFAULT_KEY, assert_connected, connected};
use super::{LISTENS, carries_on, on_postgres, shop};
use crate::harness::postgres::{CORE, KEY, Schema};
use crate::harness::{Output, Project, assert_mentions, eventually, wait_for};
use crate::inbound::Hook;
use crate::outbound::get;

const NEW: &str = "b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2";

/// Has the project take its key from the file `key`, which holds [`KEY`].
pub fn with_key_file(project: Project) -> Project {
    project.write("key", KEY);
    project.env("LF_SECRETS_KEY", "").env("LF_SECRETS_KEY_FILE", "key")
}

/// A database may take a moment to see that a host or a command has gone.
pub fn rotate(project: &Project, flags: &str) -> Output {
    let rotated = wait_for("the store is free", || {
        let done = project.lf(&format!("secrets rotate {flags}"));
        (!done.stderr.contains("in use by")).then_some(done)
    });
    rotated.exits(0)
}

#[test]
fn all_carries_on_under_the_new_key_and_the_old_key_opens_nothing() {
    let shop = shop();
    let project = with_key_file(shop.project(LISTENS));
    carries_on(&shop, &project, &project, |host| {
        assert_mentions(project.lf("secrets rotate").exits(1).stderr, &["every host stopped"]);
        assert_eq!(project.read("key"), KEY);
        drop(host);
        let rotated = rotate(&project, "--drop-old --json").json();
        assert_eq!((&rotated["damaged"], &rotated["oldKeys"]), (&json!(0), &json!(0)));
        assert_eq!(project.read("key").len(), 65);
    });
    project.write("key", KEY);
    assert_mentions(project.lf("credential list").exits(1).stderr, &["wrong one"]);
    assert_mentions(project.lf("secrets rotate").exits(1).stderr, &["wrong one"]);
    assert_eq!(project.read("key"), KEY);
}

/// Asserts that a kept request and a listen's signing key outlast the key.
fn keeps_deliveries(project: Project, config: &str) {
    let inbound = json!({"providerKey": "chat", "scheme": "module"});
    let listens = "listens: {all: {module: shop, fire: {url: 'http://127.0.0.1:1/'}}}";
    let project = with_key_file(project.config(&format!("{config}\n{listens}")))
        .declaring("shop", json!({"methods": ["checkInbound"], "inbound": inbound}))
        .secrets("app: {module: shop, webhook_secret: s}");
    let accepted = json!({"ok": true, "result": {"outcome": "accepted", "events": []}});
    project.rogues.script("shop", "checkInbound", accepted);
    let host = project.up();
    Hook::at(&host.tcp, "chat/app").post(&[], "the request").expect(200);
    let id = get(&host, "/v1/webhooks")["deliveries"][0]["id"].take();
    let signing_key = project.lf("events key all").exits(0).stdout;
    drop(host);

    rotate(&project, "--drop-old");

    let _host = project.up();
    let shown = project.lf(&format!("webhooks show --body {}", id.as_str().unwrap()));
    assert_eq!(shown.exits(0).stdout, "the request");
    assert_eq!(project.lf("events key all").exits(0).stdout, signing_key);
}

#[test]
fn a_kept_request_and_a_signing_key_are_encrypted_anew() {
    keeps_deliveries(Project::new(), "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn so_are_they_on_postgres() {
    let schema = Schema::new();
    keeps_deliveries(schema.serve(Project::new()), CORE);
}

#[test]
fn another_project_on_the_default_key_still_opens() {
    let shop = shop();
    let project = connected(&shop, "");
    let other = shop.project("").env("HOME", project.home().to_str().unwrap());
    other.lf("credential add shop --set api_key=marked-key").exits(0);
    let keys = || fs::read_to_string(project.home().join(DEFAULT_KEY)).unwrap();
    let old = keys();
    assert_mentions(project.lf("secrets rotate --drop-old").exits(1).stderr, &["other projects"]);

    rotate(&project, "");

    assert_eq!(keys()[65..], old);
    assert_connected(&shop, &other);
    let new = keys()[..64].to_owned();
    assert_connected(&shop, &project.env("LF_SECRETS_KEY", &new));
}

#[test]
fn a_variable_gives_the_new_key_before_the_old() {
    let shop = shop();
    let project = shop.project("").env("LF_SECRETS_KEY", KEY);
    project.lf("credential add shop --set api_key=marked-key").exits(0);
    assert_mentions(project.lf("secrets rotate").exits(1).stderr, &["NEW,OLD"]);

    let project = project.env("LF_SECRETS_KEY", &format!("{NEW},{KEY}"));
    assert_connected(&shop, &project);
    rotate(&project, "");

    assert_connected(&shop, &project.env("LF_SECRETS_KEY", NEW));
}

#[test]
fn a_damaged_secret_is_left_and_a_newer_one_refuses() {
    let shop = shop();
    let project = with_key_file(shop.project(""));
    project.lf("credential add shop --set api_key=marked-key").exits(0);
    let store = |value: &str| {
        let database = rusqlite::Connection::open(project.path(".lf/state.db")).unwrap();
        let sql = "REPLACE INTO kv VALUES ('@lf/credentials', CAST('odd' AS BLOB), ?1)";
        database.execute(sql, [value]).unwrap();
    };

    store(r#"{"version": 2}"#);
    assert_mentions(project.lf("secrets rotate").exits(1).stderr, &["`odd`", "upgrade lf"]);
    assert_eq!(project.read("key"), KEY);

    store(r#"{"version": 1, "sealed": "AAAA"}"#);
    assert_eq!(rotate(&project, "--json --drop-old").json()["damaged"], 1);
    assert_connected(&shop, &project);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_host_of_a_store_must_stop_and_then_needs_the_new_key() {
    let (shop, schema) = (shop(), Schema::new());
    let [project, other] = [(); 2].map(|()| with_key_file(on_postgres(&shop, &schema)));
    project.lf("credential add shop --set api_key=marked-key").exits(0);
    let host = other.up();
    let locks = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%LISTEN \"' || current_schema() || '\"' AND state = 'idle'";
    eventually("the other host listens", || schema.query(locks).unwrap() == "1");
    project.write("key", &format!("{NEW}\r\n{KEY}\r\n"));
    assert_mentions(project.lf("secrets rotate --use-first").exits(1).stderr, &["running host"]);
    drop(host);

    rotate(&project, "--use-first");

    assert_mentions(other.lf("up").exits(1).stderr, &["wrong one"]);
    other.write("key", NEW);
    assert_connected(&shop, &other);
}
