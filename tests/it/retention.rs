//! `deliveries.retainDays` ends the life of receipts, and of nothing else.

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::harness::postgres::Schema;
use crate::harness::{Host, eventually};
use crate::outbound::awaits::{awaitable, landed, path_of, pending, terms};
use crate::outbound::peers::{Shop, ok};
use crate::outbound::{EMIT, claim_next, emit, get, listed, post, post_to_door, settle};

pub const CONFIG: &str = "listens: {all: {module: shop}}\ndeliveries: {retainDays: 0}";

/// Settles the receipts of the listen `all`, and waits until a sweep has deleted them.
pub fn sweep_receipts(host: &Host) {
    settle(host, "all", "ack", &claim_next(host, "all"));
    eventually("the receipts are swept", || listed(host, "listen=all").is_empty());
}

fn ended_await(shop: &Shop, host: &Host) -> Value {
    shop.on("resolveAwait", |params, _| landed(params, &["{}"]));
    post(host, "/v1/awaits", terms("order-1", "Notes"))
}

fn emit_keyed(host: &Host) {
    post_to_door(host, EMIT, json!({"events": [{"payload": 1, "idempotencyKey": "k"}]}));
}

fn assert_awaits_and_keys_outlive_receipts(shop: &Shop, host: &Host) {
    let ended = ended_await(shop, host);
    emit_keyed(host);

    sweep_receipts(host);

    assert_eq!(get(host, &path_of(&ended))["status"], "landed");
    emit_keyed(host);
    assert!(listed(host, "listen=all").is_empty());
}

#[test]
fn an_ended_await_and_an_events_key_outlive_the_receipts_and_fill_no_queue() {
    let shop = awaitable();
    let project = shop.project(&CONFIG.replace("0}", "0, maxWaiting: 2}"));
    let host = project.up();

    ended_await(&shop, &host);
    assert_awaits_and_keys_outlive_receipts(&shop, &host);

    emit(&host, [2]);
    shop.on("resolveAwait", |params, _| pending(params));
    assert_eq!(post(&host, "/v1/awaits", terms("order-2", "Notes"))["status"], "pending");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_ended_await_and_an_events_key_outlive_the_receipts_on_postgres() {
    let (shop, schema) = (awaitable(), Schema::new());
    let project = shop.project(&format!("{CONFIG}\ncore: {{store: '@lf/postgres-store'}}"));
    let entry = json!({"module": "@lf/postgres-store", "url": schema.url, "schema": schema.name});
    project.rewrite_secrets(&format!("{}\ndb: {entry}", project.read(".lf/secrets.yaml")));

    assert_awaits_and_keys_outlive_receipts(&shop, &project.up());
}

#[test]
fn a_file_link_outlives_the_receipts() {
    let spec = json!({"args": ["scan"], "argTypes": {"scan": "file"}});
    let plugins = json!({"package": "@test/shop", "plugins": [{"name": "read", "spec": spec}]});
    let shop =
        Shop::new(json!({"kind": "adapter", "methods": ["invokePlugin"], "plugins": plugins}));
    shop.on("invokePlugin", |_, _| ok("{}"));
    let project = shop.project(&format!("{CONFIG}\ncallTimeout: 5m"));
    let host = project.up();
    let file = host.request("POST", "/v1/files?name=a", "hello").json();
    host.call("shop", "invokePlugin", json!({"name": "read", "config": {"scan": file}})).result();
    let url = shop.calls("invokePlugin")[0]["config"]["scan"]["url"].take();
    let path = &url.as_str().unwrap()[url.as_str().unwrap().find("/api/").unwrap()..];

    emit(&host, [1]);
    sweep_receipts(&host);

    assert_eq!(host.tcp.with_token(None).request("GET", path, "").expect(200).body, "hello");
}

#[test]
fn what_outlives_the_receipts_is_deleted_after_its_week() {
    let shop = awaitable();
    let project = shop.project(CONFIG);
    let host = project.up();
    assert_awaits_and_keys_outlive_receipts(&shop, &host);
    drop(host);
    let store = Connection::open(project.path(".lf/state.db")).unwrap();
    store.execute("UPDATE items SET pushed_at = pushed_at - 8 * 86400000000", []).unwrap();

    let _host = project.up();

    let count = || store.query_row("SELECT count(*) FROM items", [], |row| row.get::<_, i64>(0));
    eventually("every item is swept", || count() == Ok(0));
}
