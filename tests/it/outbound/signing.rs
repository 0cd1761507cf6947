//! The key that `lf` makes for a listen that posts and has no `secretEnv`.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;

use super::peers::{Request, Server, Shop};
use super::{emit, get, listed, status_of, wait_for_receipts};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Project, assert_mentions, assert_omits, eventually, in_parallel};

/// The listens `one` and `two`, which post to paths of those names and never try again.
fn posting(app: &Server) -> String {
    let listen = |name| format!("{name}: {{module: shop, fire: {{url: '{}/{name}'}}}}", app.url);
    let listens = [listen("one"), listen("two")].join(", ");
    format!("deliveries: {{retryAfter: []}}\nlistens: {{{listens}, pulled: {{module: shop}}}}")
}

fn key(project: &Project, args: &str) -> String {
    project.lf(&format!("events key {args}")).exits(0).stdout.trim().to_owned()
}

fn verifies(key: &str, Request { headers, body, .. }: &Request) -> bool {
    let key = BASE64_STANDARD.decode(key.strip_prefix("whsec_").unwrap()).unwrap();
    let text = format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]);
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes());
    headers["webhook-signature"] == format!("v1,{}", BASE64_STANDARD.encode(tag))
}

#[test]
fn each_listen_signs_with_a_key_of_its_own_that_is_shown_only_on_request() {
    let app = Server::answering(200);
    let project = Shop::plain().project(&posting(&app));
    let host = project.up();
    emit(&host, 0..8);

    let (posts, one, two) = (app.receives(16), key(&project, "one"), key(&project, "two"));
    for post in &posts {
        let is_one = post.target == "/one";
        assert_eq!([verifies(&one, post), verifies(&two, post)], [is_one, !is_one]);
    }
    assert_eq!(get(&host, "/v1/listens/one/key")["key"], one);
    host.tcp.with_token(None).request("GET", "/v1/listens/one/key", "").expect(401);
    host.request("GET", "/v1/listens/pulled/key", "").expect(400);
    host.request("GET", "/v1/listens/nobody/key", "").expect(404);
    let export = project.lf("store export").exits(0).stdout;
    assert_omits(format!("{}{}{export}", host.status(), host.process.stderr()), &[&one[6..]]);

    let rotated = key(&project, "one --rotate");
    emit(&host, [8]);
    let post = app.receives(18).into_iter().rfind(|post| post.target == "/one").unwrap();
    assert_eq!([verifies(&rotated, &post), verifies(&one, &post)], [true, false]);
}

#[test]
fn a_key_can_be_had_before_the_first_start_and_is_in_a_backup() {
    let (app, shop) = (Server::answering(200), Shop::plain());
    let project = shop.project(&posting(&app));
    let one = key(&project, "one");
    project.lf("store export backup").exits(0);
    let restored = shop.project(&posting(&app)).env("HOME", project.home().to_str().unwrap());
    restored.lf(&format!("store import {}", project.path("backup").display())).exits(0);

    let host = restored.up();
    emit(&host, [0]);

    assert!(app.receives(2).iter().any(|post| verifies(&one, post)));
}

#[test]
fn a_post_waits_for_its_key_and_uses_up_no_retry() {
    let app = Server::answering(200);
    let project = Shop::plain().project(&posting(&app));
    let one = key(&project, "one");
    let file = project.home().join(".local/state/lf-host/key");
    fs::rename(&file, file.with_extension("away")).unwrap();
    let host = project.up();
    emit(&host, [0]);

    eventually("it waits", || status_of(&host, "listens", "one")["error"].is_string());
    assert_mentions(&status_of(&host, "listens", "one")["error"], &["signing key", "missing"]);
    assert!(app.seen().is_empty() && listed(&host, "state=dead").is_empty());

    fs::rename(file.with_extension("away"), &file).unwrap();
    assert_eq!(wait_for_receipts(&host, 1, "done", "one")[0]["attempts"], 1);
    assert!(app.seen().iter().any(|post| verifies(&one, post)));
    assert!(status_of(&host, "listens", "one")["error"].is_null());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn hosts_that_share_a_store_agree_on_the_key() {
    let (schema, app, shop) = (Schema::new(), Server::answering(200), Shop::plain());
    let projects =
        [(); 2].map(|()| schema.serve(shop.project(&format!("{CORE}\n{}", posting(&app)))));
    let hosts = projects.each_ref().map(Project::up);
    let clients = hosts.each_ref().map(|host| host.tcp.clone());

    let keys = in_parallel(8, |index| get(&clients[index % 2], "/v1/listens/one/key"));

    assert!(keys.iter().all(|key| *key == keys[0]));
}
