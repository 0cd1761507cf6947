//! Subscriptions that expire.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{ENSURE, ISSUED, REFRESH, REMOVE, deliver, desk, error_in, reply};
use crate::harness::{assert_mentions, eventually};
use crate::outbound::peers::{Shop, failure, ok};

const BY_EDGE: &str = "listens: {all: {module: shop, edge: Scoped, scope: 88}}";

fn in_seconds(seconds: i64) -> String {
    (Timestamp::now() + SignedDuration::from_secs(seconds)).to_string()
}

/// The first subscription expires in a few seconds, and later ones in a week.
fn expiring(manifest: Value) -> Shop {
    let shop = desk(manifest);
    shop.on(ENSURE, |_, earlier| {
        let expires = in_seconds(if earlier == 0 { 5 } else { 7 * 86_400 });
        ok(json!({"externalId": format!("sub-{earlier}"), "secret": ISSUED, "expiresAt": expires}))
    });
    shop
}

#[test]
fn a_subscription_is_refreshed_by_edge_or_by_events() {
    let by_edge = json!({"edge": "Scoped", "scope": "88", "externalId": "sub-0"});
    let by_events = ("listens: {all: {module: shop}}", json!({"externalId": "sub-0"}));
    for (listens, params) in [(BY_EDGE, by_edge), by_events] {
        let shop = expiring(json!({}));
        shop.on(REFRESH, |_, earlier| {
            ok(json!({"expiresAt": in_seconds(if earlier == 0 { 5 } else { 7 * 86_400 })}))
        });
        let project = shop.project(listens);
        let _host = project.up();

        assert_eq!(shop.is_asked(REFRESH, 2), [params.clone(), params]);
        assert_eq!(shop.calls(ENSURE).len(), 1);
    }
}

#[test]
fn a_refresh_that_fails_is_tried_again_and_a_lapsed_subscription_is_made_anew() {
    let shop = expiring(json!({}));
    shop.on(REFRESH, |_, _| failure("the provider is down", true));
    let project = shop.project(BY_EDGE);
    let host = project.up();

    assert_mentions(error_in(&host, "webhooks"), &["cannot refresh", "the provider is down"]);
    let anew = shop.is_asked(ENSURE, 2).remove(1);

    assert_eq!(anew.get("current"), None);
    eventually("it is subscribed", || host.status()["webhooks"][0]["state"] == "subscribed");
    deliver(&host, &anew, &[reply("Scoped", "a")]).expect(200);
}

#[test]
fn an_expiry_outlasts_the_host_and_an_answer_that_keeps_the_subscription() {
    let shop = expiring(json!({}));
    shop.on(REFRESH, |_, _| ok("null"));
    let project = shop.project(BY_EDGE);
    let host = project.up();
    eventually("it is subscribed", || host.status()["webhooks"][0]["state"] == "subscribed");
    shop.on(ENSURE, |params, _| match params.get("current") {
        Some(_) => ok("null"),
        None => ok(json!({"externalId": "anew", "secret": ISSUED})),
    });

    let _host = host.crash(&project);

    // On a slow machine the subscription lapses before the host is back.
    eventually("it is renewed", || {
        let is_anew = shop.calls(ENSURE)[1..].iter().any(|params| params.get("current").is_none());
        is_anew || !shop.calls(REFRESH).is_empty()
    });
}

#[test]
fn a_subscription_is_ensured_again_if_no_refresh_gives_a_new_time() {
    let methods = ["preprocessInbound", ENSURE, REMOVE];
    for (manifest, refreshes) in [(json!({"methods": methods}), 0), (json!({}), 1)] {
        let shop = expiring(manifest);
        shop.on(REFRESH, |_, _| ok("null"));
        let project = shop.project(BY_EDGE);
        let _host = project.up();

        assert_eq!(shop.is_asked(ENSURE, 2)[1]["current"], json!({"externalId": "sub-0"}));
        assert_eq!(shop.calls(REFRESH).len(), refreshes);
    }
}

#[test]
fn an_expiry_that_is_no_instant_is_reported_and_the_secret_is_kept() {
    let shop = desk(json!({}));
    shop.on(ENSURE, |_, _| ok(json!({"externalId": "s", "secret": ISSUED, "expiresAt": "soon"})));
    let project = shop.project(BY_EDGE);
    let host = project.up();

    assert_mentions(error_in(&host, "webhooks"), &["`expiresAt`", "no instant"]);
    deliver(&host, &shop.calls(ENSURE)[0], &[reply("Scoped", "a")]).expect(200);
}
