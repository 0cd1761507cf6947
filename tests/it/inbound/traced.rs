//! The spans of webhooks, and of the deliveries that they cause.

use serde_json::json;

use super::{ALL, Hook, KEY, assert_processed, assert_queued, deliveries, plain, receipts};
use crate::harness::{assert_omits, eventually};
use crate::outbound::peers::{Server, Shop, ok, response};
use crate::outbound::{EMIT, claim_next, event, peers};
use crate::traces::receiver::Receiver;
use crate::traces::{CALLER, post_within};

#[test]
fn each_post_links_to_its_webhook_and_carries_its_own_span() {
    let app =
        Server::new(|post| response(if post.json()["attempts"] == 1 { 500 } else { 204 }, "", ""));
    let listens = format!("listens: {{all: {{module: shop, fire: {{url: '{}'}}}}}}", app.url);
    let receiver = Receiver::new();
    let project = receiver.tracing(plain(&format!("deliveries: {{retryAfter: [1ms]}}\n{listens}")));
    let host = project.up();

    assert_processed(Hook::at(&host.tcp, "store/app").signed(KEY, r#""marker-payload""#), 1);

    let ([webhook], [reading]) =
        (receiver.named("shop webhook"), receiver.named("shop preprocessInbound"));
    let id = deliveries(&host, "")[0]["id"].take();
    webhook.assert_has(&[("lf.outcome", "read"), ("lf.webhook.id", id.as_str().unwrap())]);
    reading.assert_child_of(&webhook.traceparent);
    let attempts = receiver.named::<2>("shop deliver");
    for (span, post) in attempts.iter().zip(app.seen()) {
        assert_eq!((&span.parent, &span.links), (&None, &vec![webhook.traceparent.clone()]));
        assert_eq!(post.headers["traceparent"], span.traceparent);
        span.assert_has(&[("lf.listen", "all"), ("lf.receipt.id", &post.headers["webhook-id"])]);
    }
    attempts[0].assert_has(&[("error.type", "500")]);
    assert!(!attempts[1].assert_has(&[("lf.receipt.attempts", "2")]).has_failed);
    assert_omits(receiver.text(), &["marker", KEY]);
}

#[test]
fn a_claim_links_to_a_webhook_that_came_two_restarts_earlier() {
    let receiver = Receiver::new();
    let project = receiver.tracing(plain(ALL));
    let host = project.up();
    project.lf("stop shop").exits(0);
    assert_queued(Hook::at(&host.tcp, "store/app").signed(KEY, "1"));
    let [webhook] = receiver.named("shop webhook");

    let host = host.crash(&project);
    let [reading] = receiver.named("shop preprocessInbound");
    eventually("the receipt is stored", || receipts(&host, "all").len() == 1);
    let host = host.crash(&project);
    let claimed = claim_next(&host, "all");

    reading.assert_child_of(&webhook.traceparent);
    assert_eq!(receipts(&host, "all")[0]["traceparent"], webhook.traceparent);
    let [claim] = receiver.named("shop claim");
    assert_eq!(claim.links, [webhook.traceparent]);
    assert_eq!(claimed[0]["traceparent"], claim.traceparent);
}

#[test]
fn a_webhook_that_is_refused_is_a_failed_child_of_its_sender() {
    let receiver = Receiver::new();
    let project = receiver.tracing(plain(ALL));
    let host = project.up();

    Hook::at(&host.tcp, "store/app").post(&[("traceparent", CALLER)], "1").expect(401);

    let [webhook] = receiver.named("shop webhook");
    assert!(webhook.assert_child_of(CALLER).assert_has(&[("lf.outcome", "unverified")]).has_failed);
}

#[test]
fn a_plugin_is_called_within_a_delivery_that_links_to_the_push() {
    let plugins = json!({"package": "@test/shop", "plugins": [{"name": "greet"}]});
    let shop =
        Shop::new(json!({"kind": "adapter", "methods": ["invokePlugin"], "plugins": plugins}));
    shop.on("invokePlugin", |_, _| ok("{}"));
    let (receiver, listens) =
        (Receiver::new(), "listens: {all: {module: shop, fire: {module: shop, plugin: greet}}}");
    let project = receiver.tracing(shop.project(listens));
    let host = project.up();

    let module = host.with_token(Some(peers::SECRET));
    post_within(CALLER, &module, EMIT, json!({"events": [event(1)]})).expect(202);

    let ([delivery], [call]) =
        (receiver.named("shop deliver"), receiver.named("shop invokePlugin"));
    assert_eq!(delivery.links, [CALLER]);
    call.assert_child_of(&delivery.traceparent);
}
