//! The wall clock steps under a running host, by way of libfaketime.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::harness::{Host, Project, eventually};
use crate::limits::answer_with;

/// A project whose host reads its wall clock's offset from the file `clock`.
fn with_false_clock() -> Project {
    let folders = fs::read_dir("/usr/lib").unwrap().map(|folder| folder.unwrap().path());
    let mut libraries = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
    let library = libraries.find(|path| path.exists()).expect("libfaketime is not installed");
    let project = Project::new().rogue("witness", &[]);
    project.write("clock", "+0\n");
    let clock = project.path("clock");
    project
        .env("LD_PRELOAD", library.to_str().unwrap())
        .env("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap())
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
}

/// Offsets the host's clock by `hours`, and checks the offset in the host's log.
fn step_clock(project: &Project, host: &Host, hours: i64) {
    project.write("clock.new", &format!("{hours:+}h\n"));
    fs::rename(project.path("clock.new"), project.path("clock")).unwrap();

    host.perform("witness", &["say=what time is it"]).response().result();
    let log = host.process.logged("what time is it\n");
    let line = log.lines().find(|line| line.ends_with("what time is it")).unwrap();
    let logged: Timestamp = line.split(' ').next().unwrap().parse().unwrap();
    let error = logged.duration_since(Timestamp::now()) - SignedDuration::from_hours(hours);
    assert!(error.abs() < SignedDuration::from_mins(5), "the clock did not step: {line}");
}

fn one_call_per(window: &str) -> serde_json::Value {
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
