//! Arrivals that come by webhook, and subscriptions by edge and by scope.

use serde_json::{Value, json};

use super::{
    ENSURE, ISSUED, REMOVE, deliver, desk, desk_of_two, identities, push, reply, wait_for_identity,
    with,
};
use crate::harness::{assert_mentions, eventually, wait_for};
use crate::outbound::peers::{SECRET, failure, ok};
use crate::outbound::{get, listed, reconfigure};

const ALL: &str = "listens: {all: {module: shop, edge: Hooked}}";

#[test]
fn an_edge_is_subscribed_to_read_and_withdrawn() {
    let shop = desk(json!({}));
    let project =
        shop.project("listens: {all: {module: shop, edge: Scoped, scope: 88, filter: [1]}}");
    let host = project.up();
    let ensured = shop.is_asked(ENSURE, 1).remove(0);
    let named = json!({"edge": "Scoped", "filter": [1], "scope": "88"});
    let named = with(named, "/callbackUrl", ensured["callbackUrl"].clone());
    assert_eq!(ensured, named);
    eventually("it is subscribed", || host.status()["webhooks"][0]["state"] == "subscribed");

    let answer = deliver(&host, &ensured, &[reply("Scoped", "a"), reply("Scoped", "a")]);
    assert_eq!(answer.expect(200).json(), json!({"ok": true, "eventsProcessed": 2}));
    assert_eq!(identities(&host, "all"), ["a"]);

    shop.on(ENSURE, |_, _| ok("null"));
    project.lf("reload").exits(0);
    assert_eq!(
        shop.calls(ENSURE)[1],
        with(named.clone(), "/current", json!({"externalId": "sub"}))
    );
    deliver(&host, &ensured, &[reply("Scoped", "b")]).expect(200);
    assert_eq!(identities(&host, "all"), ["a", "b"]);

    reconfigure(&project, "");
    assert_eq!(shop.calls(REMOVE), [with(named, "/externalId", "sub")]);
    deliver(&host, &ensured, &[]).expect(404);
}

#[test]
fn a_subscription_serves_only_the_listens_that_share_it() {
    let (shop, project) = desk_of_two(
        "listens:
  one: {module: shop, edge: Hooked, using: ada}
  two: {module: shop, edge: Hooked, using: ada, where: {Body: b}}
  filtered: {module: shop, edge: Hooked, using: ada, filter: open}
  bobs: {module: shop, edge: Hooked, using: bob}",
    );
    let host = project.up();
    eventually("all are subscribed", || host.status()["webhooks"][2]["state"] == "subscribed");
    let calls = shop.calls(ENSURE);
    let of = |using: &str, filter: Value| {
        let is_own =
            |own: &&Value| own["callbackUrl"].as_str().unwrap().contains(&format!("/{using}."));
        calls.iter().filter(is_own).find(|own| own["filter"] == filter).unwrap()
    };
    let hooked = |identity| reply("Hooked", identity);

    deliver(&host, of("ada", Value::Null), &[hooked("a"), hooked("b")]).expect(200);
    deliver(&host, of("ada", "open".into()), &[hooked("a"), hooked("c")]).expect(200);
    deliver(&host, of("bob", Value::Null), &[hooked("a"), hooked("d")]).expect(200);

    assert_eq!(calls.len(), 3);
    let received = ["one", "two", "filtered", "bobs"].map(|name| identities(&host, name).concat());
    assert_eq!(received, ["ab", "b", "ac", "ad"]);
    assert_mentions(project.lf("credential delete bob").stderr, &["`bob` is subscribed"]);
}

#[test]
fn a_listen_without_using_keeps_its_connection() {
    let (shop, project) = desk_of_two(ALL);
    project.lf("credential delete bob").exits(0);
    let host = project.up();
    eventually("it is subscribed", || host.status()["webhooks"][0]["state"] == "subscribed");

    project.lf("credential add shop --name cy --set key=cys-key --default").exits(0);
    let host = host.crash(&project);

    deliver(&host, &shop.calls(ENSURE)[0], &[reply("Hooked", "a")]).expect(200);
    assert_eq!(wait_for_identity(&host, "all", "a"), ["a"]);
    assert!(shop.calls(REMOVE).is_empty());
}

#[test]
fn a_delivery_waits_for_a_module_that_is_down_and_a_replay_doubles_nothing() {
    let shop = desk(json!({"resendWindowSeconds": 1}));
    let project = shop.project(ALL);
    let host = project.up();
    eventually("it is subscribed", || host.status()["webhooks"][0]["state"] == "subscribed");
    let manifest = host.call("shop", "manifest", json!({})).result();
    shop.on("manifest", |_, _| failure("not now", true));
    let host = host.crash(&project);

    let answer = deliver(&host, &shop.calls(ENSURE)[0], &[reply("Hooked", "a")]);
    assert_eq!(answer.expect(200).json()["queued"], true);
    shop.declare(manifest);
    wait_for_identity(&host, "all", "a");

    eventually("the window is over", || {
        push(&host, &[reply("Hooked", "clock")]);
        identities(&host, "all").len() > 2
    });
    let delivery = || get(&host, "/v1/webhooks")["deliveries"][0].take();
    project.lf(&format!("webhooks replay {}", delivery()["id"])).exits(0);
    shop.is_asked("preprocessInbound", 2);
    eventually("it has been read again", || delivery()["state"] == "done");
    assert_eq!(identities(&host, "all").iter().filter(|own| *own == "a").count(), 1);
}

#[test]
fn a_malformed_arrival_keeps_its_whole_delivery() {
    let shop = desk(json!({}));
    let project = shop.project(&format!("{ALL}\ndeliveries: {{retryAfter: [10ms]}}"));
    let host = project.up();
    eventually("it is subscribed", || host.status()["webhooks"][0]["state"] == "subscribed");

    let arrivals = [reply("Hooked", "a"), reply("Hooked", "")];
    deliver(&host, &shop.calls(ENSURE)[0], &arrivals).expect(200);

    let dead = wait_for("the delivery is dead", || {
        get(&host, "/v1/webhooks?state=dead")["deliveries"].get(0).cloned()
    });
    assert_mentions(&dead["error"], &["arrivals[1].identity", "Hooked"]);
    assert!(identities(&host, "all").is_empty());
}

#[test]
fn a_webhook_that_is_registered_by_hand_brings_arrivals_beside_events() {
    for (scheme, method) in [("remote", "preprocessInbound"), ("module", "checkInbound")] {
        let inbound = json!({"providerKey": "shop", "scheme": scheme});
        let shop = desk(json!({"methods": [method], "inbound": inbound}));
        shop.on(method, |_, _| {
            let (events, arrivals) = ([json!({"payload": 1})], [reply("Hooked", "a")]);
            ok(json!({"outcome": "accepted", "events": events, "arrivals": arrivals}))
        });
        let project = shop
            .project("listens: {all: {module: shop, edge: Hooked}, events: {module: shop}}")
            .secrets(&format!("shop: {{module: shop, token: {SECRET}, webhook_secret: {ISSUED}}}"));
        let host = project.up();

        let answer = deliver(&host, &json!({"callbackUrl": "webhook-sync/shop/shop"}), &[]);

        assert_eq!(answer.expect(200).json()["eventsProcessed"], 2);
        assert_eq!(identities(&host, "all"), ["a"]);
        assert_eq!(listed(&host, "listen=events").len(), 1);
    }
}

#[test]
fn events_have_a_subscription_for_each_set_of_scope_keys() {
    let shop = desk(json!({"subscriptionScopeKeys": ["owner", "repo"]}));
    shop.on("preprocessInbound", |_, _| ok(json!({"events": [{"payload": 1}]})));
    let listens = "listens:
  one: {module: shop, config: {owner: me, repo: a, label: x}}
  two: {module: shop, config: {repo: a, owner: me}}";
    let project = shop
        .project(&format!("{listens}\n  other: {{module: shop, config: {{owner: me, repo: b}}}}"));
    let host = project.up();
    eventually("both are subscribed", || host.status()["webhooks"][1]["state"] == "subscribed");
    let (calls, scope) = (shop.calls(ENSURE), |repo| json!({"owner": "me", "repo": repo}));

    let first = calls.iter().find(|params| params["scope"] == scope("a")).unwrap();
    deliver(&host, first, &[]).expect(200);

    assert_eq!((calls.len(), &first["events"]), (2, &json!([])));
    let counts = ["one", "two", "other"].map(|name| listed(&host, &format!("listen={name}")).len());
    assert_eq!(counts, [1, 1, 0]);
    reconfigure(&project, listens);
    let removed = shop.calls(REMOVE);
    assert_eq!((removed.len(), &removed[0]["scope"]), (1, &scope("b")));
}
