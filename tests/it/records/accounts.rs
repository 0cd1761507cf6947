//! What a module has said for one account is never used for another.

use serde_json::{Value, json};

use crate::connections_using::{ALICE, BOB, keyed};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Client, Project, assert_mentions};
use crate::outbound::awaits::{awaitable, terms};
use crate::outbound::peers::{SECRET, Shop, failure, ok};
use crate::outbound::{EMIT, WAKE, claim_next, get, post, post_to_door};

/// A module whose one type has another name each time that it is asked.
fn shop() -> Shop {
    let shop = Shop::new(keyed());
    shop.on("describe", |_, _| ok("null"));
    shop.on("listEntryPoints", |_, earlier| {
        ok(json!([{"typeId": "t", "displayName": format!("Type {earlier}")}]))
    });
    shop
}

fn type_name(host: &Client, query: &str) -> Value {
    get(host, &format!("/v1/modules/shop/catalog{query}"))["types"][0]["displayName"].take()
}

/// Gives the project `alice` and `bob`, of whom `default` is the default.
fn connect(project: &Project, default: &str) {
    let entries = [ALICE, BOB].map(|entry| match entry.starts_with(default) {
        true => entry.replace('}', ", default: true}"),
        false => entry.into(),
    });
    let install = format!("shop: {{module: shop, token: {SECRET}}}\n");
    project.rewrite_secrets(&(install + &entries.concat()));
}

fn switch_to_bob(project: &Project) {
    connect(project, "bob");
    project.lf("reload").exits(0);
}

fn store_carol(host: &Client, key: &str) {
    let entry = json!({"module": "shop", "credential": "api", "fields": {"key": key}});
    host.request("PUT", "/v1/credentials/carol", &entry.to_string()).expect(200);
}

#[test]
fn the_catalog_follows_the_default_connection_and_a_replaced_one() {
    let shop = shop();
    let project = shop.project("");
    connect(&project, "alice");
    let host = project.up();
    assert_eq!([type_name(&host, ""), type_name(&host, "?using=alice")], ["Type 0"; 2]);

    switch_to_bob(&project);
    assert_eq!([type_name(&host, ""), type_name(&host, "?using=alice")], ["Type 1", "Type 0"]);

    for (key, name) in [("first-key", "Type 2"), ("second-key", "Type 3")] {
        store_carol(&host, key);
        assert_eq!(type_name(&host, "?using=carol"), name);
    }
    host.request("DELETE", "/v1/credentials/carol", "").expect(200);
    host.request("GET", "/v1/modules/shop/catalog?using=carol", "").expect(503);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_catalog_follows_a_connection_that_another_host_replaces() {
    let (schema, shop) = (Schema::new(), shop());
    let projects = [(); 2].map(|()| schema.serve(shop.project(CORE)));
    let [editor, reader] = projects.each_ref().map(Project::up);

    for (key, name) in [("first-key", "Type 0"), ("second-key", "Type 1")] {
        store_carol(&editor, key);
        assert_eq!(type_name(&reader, ""), name);
    }
}

#[test]
fn an_event_never_gets_the_record_type_of_another_account() {
    let mut manifest = keyed();
    manifest["methods"] = json!(["listEventTypes"]);
    let shop = Shop::new(manifest);
    shop.on("listEventTypes", |_, _| ok(json!([{"tag": "made", "positionType": "Invoice"}])));
    let project = shop.project("listens: {all: {module: shop}}");
    connect(&project, "alice");
    let host = project.up();
    let receipt = || {
        post_to_door(&host, EMIT, json!({"events": [{"payload": 1, "tag": "made"}]}));
        claim_next(&host, "all")[0].to_string()
    };
    assert_mentions(receipt(), &["Invoice"]);

    shop.on("listEventTypes", |_, _| failure("closed today", true));
    switch_to_bob(&project);

    assert!(!receipt().contains("Invoice"));
}

#[test]
fn an_await_stays_with_the_connection_that_it_began_with() {
    let (shop, mut manifest) = (awaitable(), keyed());
    manifest["methods"] = json!(["resolveAwait"]);
    shop.declare(manifest);
    let project = shop.project("");
    connect(&project, "alice");
    let host = project.up();
    post(&host, "/v1/awaits", terms("o1", "Notes"));
    shop.is_asked("resolveAwait", 2);

    switch_to_bob(&project);
    post_to_door(&host, WAKE, json!({"keys": ["o1"]}));

    shop.is_asked("resolveAwait", 3);
    assert_mentions(super::sent(&shop, "resolveAwait"), &["alices-key"]);
}
