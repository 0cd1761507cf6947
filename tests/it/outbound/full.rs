//! A listen that has reached `maxWaiting` holds back only its own sources.

use serde_json::{Value, json};

use super::awaits::{awaitable, landed, outcome, terms};
use super::peers::{SECRET, Shop};
use super::{EMIT, WAKE, listed, numbers, post, post_to_door, status_of};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Door, Host, Project, assert_mentions, in_parallel};

const LISTENS: &str = "deliveries: {maxWaiting: 3}
listens: {stuck: {module: shop, events: [lost, both]}, fine: {module: shop, events: [paid, both]},
  far: {module: other}}";

fn event(kind: &str, number: u64) -> Value {
    json!({"events": [{"eventType": kind, "payload": {"n": number}}]})
}

fn emit_door(host: &Host) -> Door {
    Door { client: host.with_token(Some(SECRET)), path: EMIT.into() }
}

fn only_its_own_sources_are_refused(shop: &Shop, project: Project) {
    let project = project.rogue("other", &[]);
    let host = project.up();
    let door = emit_door(&host);
    (0..3).for_each(|number| post_to_door(&host, EMIT, event("lost", number)));

    let refusal = door.refuses(event("lost", 3), 503, "store_full");
    assert_mentions(&refusal["message"], &["stuck", "maxWaiting"]);
    assert_mentions(&status_of(&host, "listens", "stuck")["error"], &["maxWaiting"]);
    host.process.logged("listen `stuck`");
    post_to_door(&host, EMIT, event("paid", 10));
    Door::push(&host, "other", "emit").post(event("lost", 20)).expect(202);
    let wait = post(&host, "/v1/awaits", terms("order-1", "Notes"));
    shop.on("resolveAwait", |params, _| landed(params, &["{}"]));
    post_to_door(&host, WAKE, json!({"keys": ["order-1"]}));
    assert_eq!(outcome(&host, &wait)["status"], "landed");

    // An event for both listens is refused whole, so its resend reaches each of them once.
    door.refuses(event("both", 11), 503, "store_full");
    post(&host, "/v1/listens/stuck/discard?state=pending", json!({}));
    post_to_door(&host, EMIT, event("both", 11));
    assert_eq!(numbers(&listed(&host, "listen=fine")), [10, 11]);
    assert_eq!(numbers(&listed(&host, "listen=stuck&state=pending")), [11]);
}

#[test]
fn a_full_listen_refuses_only_its_own_sources() {
    let shop = awaitable();
    only_its_own_sources_are_refused(&shop, shop.project(LISTENS));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_full_listen_refuses_only_its_own_sources_on_postgres() {
    let (shop, schema) = (awaitable(), Schema::new());
    let project = schema.serve(shop.project(&format!("{CORE}\n{LISTENS}")));
    only_its_own_sources_are_refused(&shop, project);
}

#[test]
fn senders_that_race_fill_a_listen_exactly_beside_a_full_one() {
    let shop = Shop::plain();
    let project = shop.project(LISTENS).rogue("other", &[]);
    let host = project.up();
    (0..3).for_each(|number| post_to_door(&host, EMIT, event("lost", number)));

    let door = emit_door(&host);
    let statuses = in_parallel(12, |number| door.post(event("paid", number as u64)).status);

    assert_eq!(statuses.iter().filter(|&&status| status == 202).count(), 3, "{statuses:?}");
    assert_eq!(listed(&host, "listen=fine").len(), 3);
}

#[test]
fn a_batch_whose_copies_would_fill_memory_is_refused() {
    let shop = Shop::plain();
    let listens: String = (0..300).map(|n| format!("\n  l{n}: {{module: shop}}")).collect();
    let project = shop.project(&format!("listens:{listens}"));
    let host = project.up();

    let large = json!({"events": [{"payload": "x".repeat(1_000_000)}]});
    let refusal = emit_door(&host).refuses(large, 413, "payload_too_large");

    assert_mentions(&refusal["message"], &["256 MiB"]);
    assert_eq!(emit_door(&host).post(event("paid", 1)).expect(202).json()["accepted"], 300);
}
