//! What hosts on one database share, however many hosts there are.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{counter, increment, pair, parse, runtime, settings};
use crate::harness::issuer::{EXPIRED, Issuer};
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Project, eventually, in_parallel};
use crate::outbound::awaits::{awaitable, landed};
use crate::outbound::peers::{Gate, Shop, ok};
use crate::outbound::{WAKE, claim_next, emit, event, listed, numbers, post, post_to_door, settle};

#[test]
#[ignore = "needs PostgreSQL"]
fn one_kv_and_one_window() {
    let (schema, limits) = (Schema::new(), json!([{"scope": "team", "calls": 12, "per": "1h"}]));
    let shop = Shop::new(json!({"limits": limits}));
    let projects = pair(&schema, &shop, "");
    let hosts = projects.each_ref().map(Project::up);
    in_parallel(8, |caller| (0..10).try_for_each(|_| increment(&hosts[caller % 2])).unwrap());
    assert_eq!(counter(&hosts[0]), 80);

    let call = |caller: usize| hosts[caller % 2].call("shop", "listEntryPoints", json!({})).json();
    let refusals = in_parallel(20, call)
        .into_iter()
        .filter(|answer| answer["error"]["code"] == "rate_limited");
    assert_eq!((refusals.count(), shop.calls("listEntryPoints").len()), (8, 12));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn callers_that_name_buckets_in_opposite_orders_never_deadlock() {
    let schema = Schema::new();
    let granted = in_parallel(4, |caller| {
        let mut keys = ["a", "b", "c"];
        (caller % 2 == 0).then(|| keys.reverse());
        let limits = keys.map(|key| json!({"key": key, "calls": 150, "perMs": 3_600_000}));
        let request = json!({"key": "k", "cost": 1, "limits": limits, "holdMs": 1000});
        let (runtime, limiter) = (runtime(), lf_postgres::limiter());
        runtime.block_on(limiter.open(settings(&schema))).unwrap();
        let acquire = |_| limiter.acquire(parse(request.clone()));
        let grants = (0..8).flat_map(|_| runtime.block_on(join_all((0..7).map(acquire))));
        grants.filter(|grant| json!(grant.as_ref().unwrap())["granted"] == true).count()
    });
    assert_eq!(granted.iter().sum::<usize>(), 150);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_refresh() {
    let (schema, issuer) = (Schema::new(), Issuer::start("basic"));
    let projects =
        [(); 2].map(|()| schema.serve(issuer.serving(Project::new().config(CORE), EXPIRED)));
    let hosts = projects.each_ref().map(Project::up);
    let tokens =
        in_parallel(16, |caller| hosts[caller % 2].credential_of("shop")["access_token"].take());
    assert_eq!((tokens, issuer.offered()), (vec![json!("access-1"); 16], vec!["refresh-0".into()]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_runner_of_each_schedule_and_one_subscription() {
    let shop = Shop::new(json!({
        "methods": ["poll", "runPeriodic", "ensureEventSubscription", "preprocessInbound"],
        "poll": {"intervalSeconds": 0.01},
        "periodic": [{"name": "renew", "intervalSeconds": 3600}],
    }));
    shop.on("runPeriodic", |_, _| ok("null"));
    shop.on("ensureEventSubscription", |_, _| {
        ok(r#"{"externalId": "sub-1", "secret": "issued-by-the-provider"}"#)
    });
    shop.on("poll", |params, _| {
        let next = params["checkpoint"].as_u64().unwrap_or(0);
        ok(json!({"events": [event(next)], "checkpoint": next + 1}))
    });
    let schema = Schema::new();
    let projects =
        pair(&schema, &shop, "publicUrl: https://lf.example\nlistens: {all: {module: shop}}");
    let hosts = in_parallel(2, |index| projects[index].up());

    let polled = shop
        .is_asked("poll", 40)
        .into_iter()
        .map(|params| params["checkpoint"].as_u64().unwrap_or(0));
    assert_eq!(Vec::from_iter(polled.take(40)), Vec::from_iter(0..40));
    assert_eq!(numbers(&listed(&hosts[1], "after=0&limit=30")), Vec::from_iter(0..30));
    assert_eq!(shop.is_asked("runPeriodic", 1).len(), 1);
    let currents = shop
        .is_asked("ensureEventSubscription", 2)
        .into_iter()
        .map(|answer| answer["current"]["externalId"].clone());
    assert_eq!(Vec::from_iter(currents), [Value::Null, json!("sub-1")]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn events_and_wakes_cross_hosts() {
    let (schema, shop) = (Schema::new(), awaitable());
    let projects = pair(&schema, &shop, "listens: {all: {module: shop}}");
    let [a, b] = projects.each_ref().map(Project::up);
    for number in 0..10 {
        let waiting = b.send("POST", "/v1/listens/all/claim", r#"{"waitMs": 60000}"#);
        emit(&a, [number]);
        let receipts: Vec<Value> =
            serde_json::from_value(waiting.response().json()["receipts"].take()).unwrap();
        assert_eq!(
            (numbers(&receipts), settle(&a, "all", "ack", &receipts)),
            (vec![number], json!(1))
        );
    }

    let id =
        post(&a, "/v1/awaits", json!({"module": "shop", "recordId": "o1", "edge": "Notes"}))["id"]
            .take();
    let watchers = [&a, &b]
        .map(|host| host.send("GET", &format!("/v1/awaits/{}?wait=60", id.as_str().unwrap()), ""));
    shop.is_asked("resolveAwait", 2);
    shop.on("resolveAwait", |params, _| landed(params, &["{}"]));
    post_to_door(&b, WAKE, json!({"keys": ["o1"]}));
    assert_eq!(watchers.map(|watcher| watcher.response().json()["status"].take()), ["landed"; 2]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dead_hosts_permit_and_schedule_pass_to_the_living() {
    let shop = Shop::new(json!({
        "methods": ["poll"],
        "poll": {"intervalSeconds": 3600},
        "limits": [{"scope": "module", "concurrent": 1}],
    }));
    let (gate, inside) = (Gate::default(), Arc::new(AtomicUsize::new(0)));
    let (held, count) = (gate.clone(), Arc::clone(&inside));
    shop.on("poll", move |_, earlier| {
        count.fetch_add(1, SeqCst);
        (earlier == 0).then(|| held.wait());
        ok(json!({"events": [event(earlier as u64)]}))
    });
    let schema = Schema::new();
    let projects = pair(&schema, &shop, "listens: {all: {module: shop}}");
    let doomed = projects[0].up();
    eventually("the first host polls", || inside.load(SeqCst) == 1);
    let alive = projects[1].up();
    alive.call("shop?timeout=300ms", "listEntryPoints", json!({})).error("timeout");
    assert_eq!(inside.load(SeqCst), 1);

    drop(doomed);
    assert_eq!(numbers(&claim_next(&alive, "all")), [1]);
    gate.open();
}
