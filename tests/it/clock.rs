//! The wall clock steps under a running host, by way of libfaketime.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Host, Project, eventually};
use crate::limits::answer_with;
use crate::limits_restart::restart;
use crate::outbound::awaits::{awaitable, outcome, path_of, terms};
use crate::outbound::peers::Shop;
use crate::outbound::schedules::{let_tick, polled, runs};
use crate::outbound::{EMIT, WAKE, claim, claim_next, get, listed, post, post_to_door, settle};

const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);
const LISTEN: &str = "listens: {orders: {module: shop}}";

/// Makes a project's commands read their wall clock's offset from the file `clock`.
pub fn falsify_clock(project: Project) -> Project {
    let folders = fs::read_dir("/usr/lib").unwrap().map(|folder| folder.unwrap().path());
    let mut libraries = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
    let library = libraries.find(|path| path.exists()).expect("libfaketime is not installed");
    set_clock(&project, SignedDuration::ZERO);
    let clock = project.path("clock");
    project
        .env("LD_PRELOAD", library.to_str().unwrap())
        .env("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap())
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
}

pub fn set_clock(project: &Project, offset: SignedDuration) {
    project.write("clock.new", &format!("{:+}\n", offset.as_secs()));
    fs::rename(project.path("clock.new"), project.path("clock")).unwrap();
}

fn with_false_clock() -> Project {
    falsify_clock(Project::new().rogue("witness", &[]))
}

/// Offsets the host's clock by `hours`, and checks the offset in the host's log.
fn step_clock(project: &Project, host: &Host, hours: i64) {
    set_clock(project, SignedDuration::from_hours(hours));

    host.perform("witness", &["say=what time is it"]).response().result();
    let log = host.process.logged("what time is it\n");
    let line = log.lines().find(|line| line.ends_with("what time is it")).unwrap();
    let logged: Timestamp = line.split(' ').next().unwrap().parse().unwrap();
    let error = logged.duration_since(Timestamp::now()) - SignedDuration::from_hours(hours);
    assert!(error.abs() < SignedDuration::from_mins(5), "the clock did not step: {line}");
}

fn one_call_per(window: &str) -> Value {
    json!({"limits": [{"scope": "module", "calls": 1, "per": window}]})
}

#[test]
#[ignore = "needs libfaketime"]
fn a_step_back_prolongs_no_timeout_back_off_window_or_throttle() {
    let project = with_false_clock()
        .declaring("limited", one_call_per("2s"))
        .rogue("quiet", &[])
        .rogue("broken", &["exit=1"]);
    let host = project.up();
    let stuck = host.hold(&project, "witness?timeout=2s", "never");
    host.inspect("limited");
    answer_with(&host, "quiet", json!({"ok": true, "retryAfter": 2}));

    step_clock(&project, &host, -1);

    let starts = project.rogues.started("broken").len();
    host.inspect("limited");
    host.inspect("quiet");
    stuck.response().error("timeout");
    eventually("it is tried again", || project.rogues.started("broken").len() > starts);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_step_forward_cuts_short_no_call_window_or_throttle() {
    let project = with_false_clock().declaring("limited", one_call_per("1h")).rogue("quiet", &[]);
    let host = project.up();
    let slow = host.hold(&project, "witness", "go");
    host.inspect("limited");
    answer_with(&host, "quiet", json!({"ok": true, "retryAfter": 3600}));

    step_clock(&project, &host, 2);

    for module in ["limited", "quiet"] {
        let wait = host.rate_limited(module);
        assert!((3500.0..=3601.0).contains(&wait), "{module}: {wait}");
    }
    project.rogues.open("go");
    slow.response().result();
}

#[test]
#[ignore = "needs libfaketime"]
fn schedules_keep_their_intervals_through_jumps_and_restarts_with_a_wrong_clock() {
    let shop = polled();
    let project = falsify_clock(shop.project(""));
    let mut host = project.up();
    let offsets = [SignedDuration::ZERO, YEAR, SignedDuration::ZERO, -YEAR];
    for offset in offsets {
        set_clock(&project, offset);
        let_tick(&shop, 3);
    }
    for offset in offsets {
        set_clock(&project, offset);
        host = restart(host, &project);
        let_tick(&shop, 3);
    }
    assert_eq!(runs(&shop, "renew"), 1);
}

fn emit_keyed(host: &Host, key: &str) {
    post_to_door(host, EMIT, json!({"events": [{"payload": {}, "idempotencyKey": key}]}));
}

/// Leaves a receipt that is done, and returns an await that times out in an hour.
fn leave_work(shop: &Shop, host: &Host) -> Value {
    emit_keyed(host, "once");
    settle(host, "orders", "ack", &claim_next(host, "orders"));
    let mut terms = terms("o1", "Notes");
    terms["timeout"] = "1h".into();
    let wait = post(host, "/v1/awaits", terms);
    shop.is_asked("resolveAwait", 2);
    wait
}

/// Has the host sweep and check the await, and asserts that neither ended anything.
fn assert_work_is_kept(shop: &Shop, project: &Project, host: &Host, wait: &Value) {
    project.lf("reload").exits(0);
    // The second check shows that the first has left the await pending.
    for _ in 0..2 {
        let checks = shop.calls("resolveAwait").len();
        post_to_door(host, WAKE, json!({"keys": ["o1"]}));
        eventually("the await is checked", || {
            assert_eq!(get(host, &path_of(wait))["status"], "pending");
            shop.calls("resolveAwait").len() > checks
        });
    }
    emit_keyed(host, "once");
    assert_eq!(claim(host, "orders", json!({})), [] as [Value; 0]);
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_is_ahead_deletes_no_receipt_and_times_out_no_await() {
    let shop = awaitable();
    let project = falsify_clock(shop.project(LISTEN));
    let host = project.up();
    let wait = leave_work(&shop, &host);

    set_clock(&project, YEAR);
    assert_work_is_kept(&shop, &project, &host, &wait);
    let host = restart(host, &project);
    assert_work_is_kept(&shop, &project, &host, &wait);
}

#[test]
#[ignore = "needs libfaketime and PostgreSQL"]
fn hosts_that_share_a_store_agree_on_deadlines_whatever_their_clocks_say() {
    let (shop, schema) = (awaitable(), Schema::new());
    let project = falsify_clock(schema.serve(shop.project(&format!("{CORE}\n{LISTEN}"))));
    let host = project.up();
    let wait = leave_work(&shop, &host);

    set_clock(&project, YEAR);
    let host = restart(host, &project);

    assert_work_is_kept(&shop, &project, &host, &wait);
}

#[test]
#[ignore = "needs libfaketime"]
fn work_from_before_the_clock_was_corrected_survives_an_export() {
    let shop = awaitable();
    let project = falsify_clock(shop.project(LISTEN));
    set_clock(&project, -YEAR);
    let host = project.up();
    let wait = leave_work(&shop, &host);
    set_clock(&project, SignedDuration::ZERO);
    emit_keyed(&host, "late");
    let receipts = claim_next(&host, "orders");
    let received: Timestamp = receipts[0]["receivedAt"].as_str().unwrap().parse().unwrap();
    assert!(received.duration_since(Timestamp::now()).abs() < YEAR / 2, "{received}");
    settle(&host, "orders", "ack", &receipts);

    let copy = shop.project(LISTEN);
    copy.write("export", &project.lf("store export -").exits(0).stdout);
    drop(host);
    copy.lf("store import export").exits(0);

    assert_work_is_kept(&shop, &copy, &copy.up(), &wait);
}

/// Kills the host, and makes its files say that they were written before the machine last booted.
fn reboot(host: Host, project: &Project) {
    drop(host);
    let (old, new) = (r#""boot":""#, r#""boot":"an earlier one than "#);
    let store = rusqlite::Connection::open(project.path(".lf/state.db")).unwrap();
    store.execute("UPDATE store SET clock = replace(clock, ?1, ?2)", [old, new]).unwrap();
    project.write(".lf/limiter.jsonl", &project.read(".lf/limiter.jsonl").replace(old, new));
}

#[test]
#[ignore = "needs libfaketime"]
fn a_long_stop_counts_as_time_passed() {
    let shop = awaitable();
    let project = falsify_clock(shop.project(LISTEN).declaring("limited", one_call_per("1h")));
    let host = project.up();
    let wait = leave_work(&shop, &host);
    host.inspect("limited");
    reboot(host, &project);

    set_clock(&project, YEAR);
    let host = project.up();

    host.inspect("limited");
    assert_eq!(outcome(&host, &wait)["status"], "timed_out");
    eventually("the receipt is swept", || listed(&host, "listen=orders").is_empty());
}

#[test]
#[ignore = "needs libfaketime"]
fn a_reboot_with_the_clock_behind_stalls_nothing_and_reopens_no_window() {
    let shop = polled();
    let project = falsify_clock(shop.project("").declaring("limited", one_call_per("1h")));
    let host = project.up();
    let_tick(&shop, 3);
    host.inspect("limited");
    reboot(host, &project);

    set_clock(&project, -YEAR);
    let host = project.up();

    let_tick(&shop, 3);
    assert!(host.rate_limited("limited") <= 3601.0);
}

#[test]
fn a_store_that_kept_no_clock_is_migrated_with_its_work() {
    let shop = awaitable();
    let project = shop.project(LISTEN);
    let host = project.up();
    let wait = leave_work(&shop, &host);
    drop(host);
    let store = rusqlite::Connection::open(project.path(".lf/state.db")).unwrap();
    store.execute_batch("ALTER TABLE store DROP COLUMN clock; PRAGMA user_version = 1").unwrap();
    drop(store);

    assert_work_is_kept(&shop, &project, &project.up(), &wait);
}
