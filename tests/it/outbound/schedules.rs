//! Polls and periodic tasks. To show that one has not run, a test lets the task `tick` run instead.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::peers::{Gate, Shop, failure, ok};
use super::{claim, claim_next, event, listed, numbers, reconfigure, status_of, wait_for_receipts};
use crate::harness::{Host, assert_mentions, eventually, wait_for};

/// A module that asks to be polled every hour. Each poll returns the next of the events 0, 1 and so
/// on.
pub fn polled() -> Shop {
    let shop = Shop::new(json!({
        "methods": ["poll", "runPeriodic"],
        "subscribableEvents": ["paid", "lost"],
        "poll": {"intervalSeconds": 3600},
        "periodic": [
            {"name": "tick", "intervalSeconds": 0.05},
            {"name": "renew", "intervalSeconds": 3600},
        ],
    }));
    shop.on("runPeriodic", |_, _| ok("null"));
    shop.on("poll", |params, _| next_page(params));
    shop
}

fn next_page(params: &Value) -> String {
    let next = params["checkpoint"].as_u64().unwrap_or(0);
    ok(json!({"events": [event(next)], "checkpoint": next + 1}))
}

fn every(interval: &str) -> String {
    format!("listens: {{orders: {{module: shop, every: {interval}}}}}")
}

pub fn runs(shop: &Shop, task: &str) -> usize {
    shop.calls("runPeriodic").iter().filter(|params| params["name"] == task).count()
}

pub fn let_tick(shop: &Shop, times: usize) {
    let enough = runs(shop, "tick") + times;
    eventually("`tick` has run", || runs(shop, "tick") >= enough);
}

fn stop(host: Host) {
    host.process.signal(Signal::SIGTERM);
    host.process.wait().exits(0);
}

#[test]
fn an_unquoted_id_in_a_listens_config_keeps_its_spelling() {
    let shop = polled();
    let ids = ["007", "1.10", "+4412345", "12e3", "0x1F", "123456789012345678901234567890"];
    let config = format!("{{ids: [{}], numbers: [4, -2, 1.5], name: $NAME}}", ids.join(", "));
    let listens = format!("listens: {{orders: {{module: shop, every: 20ms, config: {config}}}}}");
    let project = shop.project(&listens).env("NAME", "12");
    let _host = project.up();

    let expected = json!({"ids": ids, "numbers": [4, -2, 1.5], "name": "12"});
    assert_eq!(shop.is_asked("poll", 1)[0]["config"], expected);
}

#[test]
fn a_poll_gets_its_listens_config_and_the_last_checkpoint() {
    let shop = polled();
    let exact = r#"{"z":123456789012345678901234567890,"a":1.10}"#;
    shop.on("poll", move |_, earlier| match earlier {
        0 => ok(format!(r#"{{"events":[],"checkpoint":{exact}}}"#)),
        _ => ok(r#"{"events":[]}"#),
    });
    let project = shop.project("listens: {orders: {module: shop, every: 20ms, config: {till: 4}}}");
    let _host = project.up();

    let polls = shop.is_asked("poll", 3);
    assert_eq!(polls[0], json!({"config": {"till": 4}}));
    // An answer without a checkpoint keeps the previous checkpoint.
    for poll in shop.requests().iter().filter(|request| request.json()["method"] == "poll").skip(1)
    {
        assert_mentions(&poll.body, &[exact]);
    }
}

#[test]
fn each_listen_has_its_own_interval_checkpoint_and_events() {
    let shop = polled();
    let project =
        shop.project("listens: {often: {module: shop, every: 20ms}, hourly: {module: shop}}");
    let host = project.up();

    wait_for_receipts(&host, 1, "pending", "hourly");
    eventually("it is polled often", || listed(&host, "listen=often").len() >= 5);
    assert_eq!(numbers(&claim(&host, "often", json!({"max": 5}))), [0, 1, 2, 3, 4]);
    assert_eq!(numbers(&claim(&host, "hourly", json!({}))), [0]);
}

#[test]
fn a_polled_event_is_selected_by_its_type_unless_it_has_none() {
    let shop = polled();
    shop.on("poll", |_, _| {
        ok(json!({"events": [
            {"payload": {"n": 0}, "eventType": "lost"},
            {"payload": {"n": 1}, "eventType": "paid", "idempotencyKey": "once"},
            {"payload": {"n": 2}, "eventType": "paid", "idempotencyKey": "once"},
            {"payload": {"n": 3}},
        ]}))
    });
    let project = shop.project("listens: {orders: {module: shop, events: [paid]}}");
    let host = project.up();

    assert_eq!(numbers(&claim_next(&host, "orders")), [1, 3]);
}

#[test]
fn a_slow_poll_is_not_overlapped_even_by_a_reload() {
    let (shop, gate) = (polled(), Gate::default());
    let held = gate.clone();
    shop.on("poll", move |params, _| {
        held.wait();
        next_page(params)
    });
    let project = shop.project(&every("10ms"));
    let host = project.up();
    shop.is_asked("poll", 1);

    reconfigure(&project, &every("20ms"));
    // Longer than the host's own lease, which it must therefore renew.
    let_tick(&shop, 140);
    assert_eq!(shop.calls("poll").len(), 1);

    gate.open();
    shop.is_asked("poll", 3);
    assert_eq!(numbers(&claim(&host, "orders", json!({"max": 2}))), [0, 1]);
}

#[test]
fn schedules_and_checkpoints_survive_a_restart_and_a_reload_changes_the_interval() {
    let shop = polled();
    let project = shop.project(&every("1h"));
    let host = project.up();
    wait_for_receipts(&host, 1, "pending", "orders");
    eventually("`renew` has run", || status_of(&host, "schedules", "renew")["lastRun"].is_string());
    stop(host);

    let host = project.up();
    let_tick(&shop, 5);
    assert_eq!((shop.calls("poll").len(), runs(&shop, "renew")), (1, 1));
    for (name, kind) in [("orders", "poll"), ("renew", "periodic")] {
        let status = status_of(&host, "schedules", name);
        assert!(status["kind"] == kind && status["lastRun"].is_string(), "{status}");
    }

    reconfigure(&project, &every("20ms"));
    assert_eq!(shop.is_asked("poll", 3)[1]["checkpoint"], 1);

    for yaml in [every("1h"), String::new()] {
        reconfigure(&project, &yaml);
        let_tick(&shop, 5);
        let polls = shop.calls("poll").len();
        let_tick(&shop, 5);
        assert_eq!(shop.calls("poll").len(), polls, "{yaml}");
        reconfigure(&project, &every("20ms"));
        shop.is_asked("poll", polls + 1);
    }
}

#[test]
fn missed_polls_are_caught_up_once() {
    let interval = Duration::from_millis(200);
    let shop = polled();
    let project = shop.project(&every("200ms"));
    let host = project.up();
    shop.is_asked("poll", 1);
    stop(host);
    let stopped = Instant::now();
    let before = shop.calls("poll").len();
    eventually("six polls have been missed", || stopped.elapsed() > 6 * interval);

    let started = Instant::now();
    let _host = project.up();
    shop.is_asked("poll", before + 4);
    assert!(started.elapsed() >= 3 * interval - Duration::from_millis(10));
}

#[test]
fn a_failing_schedule_shows_in_the_status_and_keeps_its_checkpoint_and_its_turn() {
    let shop = polled();
    shop.on("runPeriodic", |_, _| failure("the licence has lapsed", false));
    shop.on("poll", |params, earlier| match earlier {
        0 => next_page(params),
        1 => ok(r#"{"events":7,"checkpoint":9}"#),
        _ => failure("the till is shut", false),
    });
    let project = shop.project(&every("20ms"));
    let host = project.up();
    let error_of = |name| status_of(&host, "schedules", name)["error"].as_str().map(str::to_owned);

    shop.is_asked("poll", 4);
    assert_mentions(wait_for("the poll fails", || error_of("orders")), &["the till is shut"]);
    assert_mentions(wait_for("the task fails", || error_of("tick")), &["the licence has lapsed"]);

    shop.on("poll", |params, _| next_page(params));
    shop.on("runPeriodic", |_, _| ok("null"));
    eventually("both recover", || error_of("orders").or(error_of("tick")).is_none());
    eventually("the poll brings more", || listed(&host, "listen=orders").len() >= 2);
    assert_eq!(numbers(&claim(&host, "orders", json!({"max": 2}))), [0, 1]);
}

#[test]
fn a_full_store_keeps_the_checkpoint_back_so_that_no_polled_event_is_lost() {
    let shop = polled();
    let project = shop.project(&format!("{}\ndeliveries: {{maxWaiting: 6}}", every("10ms")));
    let host = project.up();
    eventually("the store is full", || {
        status_of(&host, "schedules", "orders")["error"].is_string()
    });

    reconfigure(&project, &every("10ms"));
    eventually("polls go on", || listed(&host, "listen=orders").len() >= 10);
    assert_eq!(numbers(&claim(&host, "orders", json!({"max": 10}))), Vec::from_iter(0..10));
}

#[test]
fn a_call_without_a_host_runs_no_schedule() {
    let shop = polled();
    shop.project(&every("10ms")).lf("call shop listEntryPoints").exits(0);

    assert_eq!((shop.calls("poll").len(), shop.calls("runPeriodic").len()), (0, 0));
}

#[test]
fn a_restart_of_the_module_takes_up_the_schedules_in_its_new_manifest() {
    let shop = polled();
    let project = shop.project("listens: {orders: {module: shop}}");
    let host = project.up();
    wait_for_receipts(&host, 1, "pending", "orders");

    shop.declare(json!({
        "methods": ["poll", "runPeriodic"],
        "poll": {"intervalSeconds": 0.02},
        "periodic": [{"name": "new", "intervalSeconds": 3600}],
    }));
    project.lf("restart shop").exits(0);
    shop.is_asked("poll", 3);
    eventually("the new task runs", || runs(&shop, "new") == 1);
    assert!(status_of(&host, "schedules", "tick").is_null());
}
