//! A secret goes only to the address that it was meant for, whatever a reload does meanwhile.

use serde_json::{Value, json};

use crate::connections_using::{ALICE, keyed};
use crate::harness::{Host, Project, assert_mentions, assert_omits};
use crate::outbound::peers::{Gate, Shop, ok};

/// A module that takes a credential, and one call at a time.
fn one_at_a_time() -> Shop {
    let limits = json!([{"scope": "module", "concurrent": 1}]);
    let credentials = keyed()["credentials"].take();
    Shop::new(json!({"methods": ["echo"], "credentials": credentials, "limits": limits}))
}

/// A spelling of the same loopback address that `lf` does not take for loopback.
fn exposed(url: &str) -> String {
    url.replace("127.0.0.1", "127.1")
}

fn point_at(project: &Project, url: &str) {
    project.write("externals/shop/lf-external.yaml", &format!("name: shop\nurl: {url}\n"));
}

fn all_sent_to(shop: &Shop) -> String {
    shop.requests().into_iter().map(|request| request.body).collect()
}

/// Reloads with `url` while a call waits for its permit, and returns that call's answer.
fn reload_under_a_waiting_call(url: &str) -> (Value, Host, Project) {
    let (old, gate) = (one_at_a_time(), Gate::default());
    let held = gate.clone();
    old.on("echo", move |_, _| {
        held.wait();
        ok("null")
    });
    let project = Project::new().secrets(ALICE);
    point_at(&project, old.url());
    let host = project.up();
    let first = host.perform("shop", &[]);
    old.is_asked("echo", 1);
    let waiting = host.perform("shop", &[]);
    host.assert_call_waits("shop");

    point_at(&project, url);
    let reload = project.spawn("reload");
    host.process.logged("reload: changed");
    gate.open();
    first.response().result();
    reload.wait().exits(0);
    (waiting.response().json(), host, project)
}

#[test]
fn a_waiting_credential_does_not_follow_a_reload_to_plain_http() {
    let new = one_at_a_time();

    let (answer, ..) = reload_under_a_waiting_call(&exposed(new.url()));

    assert_omits(all_sent_to(&new), &["alices-key"]);
    assert_eq!(answer["error"]["dispatched"], false);
    assert_mentions(&answer["error"]["message"], &["plain HTTP"]);
}

#[test]
fn a_waiting_credential_does_not_follow_a_reload_to_another_host() {
    let new = one_at_a_time();

    let (answer, host, _project) = reload_under_a_waiting_call(new.url());

    assert_omits(all_sent_to(&new), &["alices-key"]);
    assert_eq!([&answer["error"]["dispatched"], &answer["error"]["retryable"]], [false, true]);
    host.perform("shop", &[]).response().result();
}

#[test]
fn a_credential_written_for_a_new_host_does_not_go_to_the_old_one() {
    let (old, new) = (one_at_a_time(), one_at_a_time());
    new.on("manifest", |_, _| ok("7"));
    let project = Project::new().secrets(ALICE);
    point_at(&project, old.url());
    let host = project.up();
    point_at(&project, new.url());

    // The old address stays in service, and so does the credential that it had.
    project.lf("reload").exits(1);
    host.perform("shop", &[]).response().result();

    project.rewrite_secrets(&ALICE.replace("alices-key", "key-of-the-new-host"));
    project.lf("reload").exits(1);
    host.perform("shop", &[]).response().error("module_unavailable");
    assert_omits(all_sent_to(&old), &["key-of-the-new-host"]);

    point_at(&project, old.url());
    project.lf("reload").exits(0);
    host.perform("shop", &[]).response().result();
}

#[test]
fn a_files_link_is_not_sent_in_plain_http() {
    let spec = json!({"args": ["file"], "argTypes": {"file": "file"}});
    let plugins = json!({"package": "@test/shop", "plugins": [{"name": "pack", "spec": spec}]});
    let shop =
        Shop::new(json!({"kind": "adapter", "methods": ["invokePlugin"], "plugins": plugins}));
    shop.on("invokePlugin", |_, _| ok("{}"));
    let project = Project::new();
    point_at(&project, &exposed(shop.url()));
    let host = project.up();
    let file = host.request("POST", "/v1/files?name=a.txt", "hello").json();
    let pack =
        |file| host.call("shop", "invokePlugin", json!({"name": "pack", "config": {"file": file}}));

    pack(Value::Null).result();
    assert_mentions(pack(file).error("credential_missing"), &["plain HTTP"]);

    assert_omits(all_sent_to(&shop), &["/api/files/blob/"]);
}
