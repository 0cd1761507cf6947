//! The `wake` slot is told when an application has work.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::awaits::{awaitable, outcome, path_of, terms};
use super::peers::{Shop, failure, ok};
use super::{claim, emit, post, settle};
use crate::harness::{Project, eventually, wait_for};

const CONFIG: &str =
    "core: {wake: alarm}\nlistens: {orders: {module: shop}}\ndeliveries: {retryAfter: [1h]}";

fn project(shop: &Shop, steps: &[&str]) -> Project {
    let manifest = json!({"kind": "core", "slot": "wake", "methods": ["wake.now", "wake.at"]});
    let manifest = format!("manifest={manifest}");
    let project = shop.project(CONFIG).rogue_with(
        "alarm",
        &[&[manifest.as_str()], steps].concat(),
        "kind: core",
    );
    project.rogues.script("alarm", "wake.now", ok("null"));
    project.rogues.script("alarm", "wake.at", ok("null"));
    project
}

fn asked(project: &Project, method: &str) -> Vec<Value> {
    let asked = project.rogues.asked("alarm", method);
    asked.iter().map(|params| serde_json::from_str(params).unwrap()).collect()
}

#[track_caller]
fn is_woken(project: &Project, kind: &str, times: usize) {
    eventually(&format!("`{kind}` is woken {times} times"), || {
        asked(project, "wake.now").iter().filter(|params| params["kind"] == kind).count() >= times
    });
}

/// How many seconds from `start` the slot's latest `wake.at` is, once it has had `count` of them.
#[track_caller]
fn woken_after(project: &Project, count: usize, start: Timestamp) -> i64 {
    let params =
        wait_for("`wake.at` is called", || asked(project, "wake.at").get(count - 1).cloned());
    assert_eq!(params["kind"], "fire_event");
    params["at"].as_str().unwrap().parse::<Timestamp>().unwrap().duration_since(start).as_secs()
}

#[test]
fn it_is_told_of_a_receipt_of_its_lease_of_its_retry_and_of_its_replay() {
    let project = project(&Shop::plain(), &[]);
    let (host, start) = (project.up(), Timestamp::now());

    emit(&host, 0..50);
    is_woken(&project, "fire_event", 1);
    let receipts = claim(&host, "orders", json!({"leaseMs": 600_000}));
    assert!((600..900).contains(&woken_after(&project, 1, start)));
    settle(&host, "orders", "nack", &receipts);
    assert!((1800..7200).contains(&woken_after(&project, 2, start)));
    project.lf(&format!("events replay {}", receipts[0]["id"].as_str().unwrap())).exits(0);

    project.lf("down").exits(0);
    assert_eq!([asked(&project, "wake.now").len(), asked(&project, "wake.at").len()], [2, 2]);
}

#[test]
fn it_is_told_when_an_await_ends_and_of_nothing_while_there_is_no_work() {
    let project = project(&awaitable(), &[]);
    let host = project.up();
    let wait = post(&host, "/v1/awaits", terms("o1", "Notes"));
    assert!(claim(&host, "orders", json!({})).is_empty());
    project.lf("down").exits(0);
    assert_eq!([asked(&project, "wake.now"), asked(&project, "wake.at")].concat(), [""; 0]);

    let host = project.up();
    host.request("DELETE", &path_of(&wait), "").expect(200);
    is_woken(&project, "wake_await", 1);
    let mut brief = terms("o2", "Notes");
    brief["timeout"] = json!("300ms");
    outcome(&host, &post(&host, "/v1/awaits", brief));
    is_woken(&project, "wake_await", 2);
}

#[test]
fn a_slot_that_hangs_delays_no_event_and_is_told_once_of_all_that_came_meanwhile() {
    let project = project(&Shop::plain(), &["on-call=if=slow:await=back"]);
    let host = project.up();
    project.rogues.open("slow");

    emit(&host, [0]);
    project.rogues.wait_until_reached("back");
    (1..30).for_each(|number| emit(&host, [number]));
    project.rogues.open("back");
    is_woken(&project, "fire_event", 2);

    project.lf("down").exits(0);
    assert_eq!(asked(&project, "wake.now").len(), 2);
}

#[test]
fn a_call_that_fails_is_made_again_even_after_a_crash() {
    let project = project(&Shop::plain(), &[]);
    project.rogues.script("alarm", "wake.now", failure("asleep", true));
    let host = project.up();
    emit(&host, [0]);
    is_woken(&project, "fire_event", 2);
    drop(host);

    let before = asked(&project, "wake.now").len();
    let host = project.up();
    is_woken(&project, "fire_event", before + 1);
    assert_eq!(claim(&host, "orders", json!({})).len(), 1);
}

#[test]
fn no_module_waits_for_a_slot_that_cannot_start() {
    let project = project(&Shop::plain(), &["exit=1"]);
    let host = project.up();

    host.wait_for_state("shop", "ready");
    host.request("GET", "/readyz", "").expect(200);
    emit(&host, [0]);
    assert_eq!(claim(&host, "orders", json!({})).len(), 1);
}
