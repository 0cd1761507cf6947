//! Windows and throttles outlast the host, the limiter's process, and a change of the limits.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{Host, Project, assert_mentions};
use crate::limits::answer_with;

fn limit(calls: u32, per: &str) -> Value {
    json!({"scope": "module", "calls": calls, "per": per})
}

fn shop(limits: Value) -> Project {
    Project::new().declaring("shop", json!({"limits": limits}))
}

fn with_limiter_process(project: Project) -> Project {
    let project = project.config("core: {limiter: counts}");
    project.module("counts", "kind: core\nmodule: '@lf/memory-limiter'")
}

pub fn restart(host: Host, project: &Project) -> Host {
    host.process.signal(Signal::SIGTERM);
    host.process.wait().exits(0);
    project.up()
}

/// Calls `shop` until it is refused, and counts the calls that passed.
fn calls_left(host: &Host) -> usize {
    (0..).take_while(|_| host.perform("shop", &[]).response().json()["ok"] == true).count()
}

#[test]
fn a_slow_window_outlasts_a_stop_and_a_crash_and_keeps_its_unused_calls() {
    let hourly = || shop(json!([limit(3, "1h")]));
    for project in [hourly(), with_limiter_process(hourly())] {
        let host = project.up();
        host.inspect("shop");
        let host = restart(host, &project);
        host.inspect("shop");
        let host = host.crash(&project);
        assert_eq!(calls_left(&host), 1);

        let wait = host.crash(&project).rate_limited("shop");
        assert!((3000.0..=3601.0).contains(&wait), "{wait}");
    }
}

#[test]
fn a_busy_window_is_written_in_blocks_and_is_exact_after_a_stop() {
    let project = shop(json!([limit(400, "1h")]));
    let host = project.up();
    (0..110).for_each(|_| drop(host.inspect("shop")));
    assert!(project.read(".lf/limiter.jsonl").lines().count() < 55);

    assert_eq!(calls_left(&restart(host, &project)), 290);
}

#[test]
fn a_crash_costs_a_busy_window_at_most_a_twentieth() {
    let project = shop(json!([limit(400, "1h")]));
    let host = project.up();
    (0..110).for_each(|_| drop(host.inspect("shop")));

    let left = calls_left(&host.crash(&project));

    assert!((270..=290).contains(&left), "{left}");
}

#[test]
fn a_restart_of_the_limiters_process_keeps_the_window() {
    let project = with_limiter_process(shop(json!([limit(3, "1h")])));
    let host = project.up();
    host.inspect("shop");

    project.lf("restart counts").exits(0);

    assert_eq!(calls_left(&host), 2);
}

#[test]
fn a_throttle_outlasts_a_stop_and_a_crash_with_or_without_limits() {
    for project in [shop(json!([])), shop(json!([limit(100, "1s")]))] {
        let host = project.up();
        answer_with(&host, "shop", json!({"ok": true, "retryAfter": 3600}));

        let host = host.crash(&project);
        host.rate_limited("shop");
        let wait = restart(host, &project).rate_limited("shop");

        assert!((3000.0..=3601.0).contains(&wait), "{wait}");
    }
}

#[test]
fn calls_without_a_host_count_in_one_window() {
    let project = shop(json!([limit(2, "1h")]));
    project.lf("call shop echo").exits(0);
    project.lf("call shop echo").exits(0);

    assert_mentions(project.lf("call shop echo").exits(1).stderr, &["may not be called"]);
    project.up().rate_limited("shop");
}

#[test]
fn a_window_that_grows_or_moves_counts_the_calls_made_before() {
    let at_once = json!({"scope": "module", "concurrent": 5});
    for limits in [json!([limit(3, "1h")]), json!([at_once, limit(9, "1s"), limit(3, "1h")])] {
        // The second call passes only once the first has left this window.
        let project = shop(json!([limit(1, "50ms")]));
        let host = project.up();
        host.inspect("shop");
        host.inspect("shop");

        project.rewrite("shop", &[&format!("manifest={}", json!({"limits": limits}))], "");
        project.lf("reload").exits(0);

        assert_eq!(calls_left(&host), 1);
    }
}

#[test]
fn a_torn_line_is_skipped_and_a_newer_format_is_refused_by_name() {
    let project = shop(json!([limit(1, "1h")]));
    project.up().inspect("shop");
    project.write(".lf/limiter.jsonl", &(project.read(".lf/limiter.jsonl") + r#"{"calls":{"bu"#));
    project.write(".lf/throttles.json", r#"{"vers"#);
    project.up().rate_limited("shop");

    for file in ["throttles.json", "limiter.jsonl"] {
        project.write(&format!(".lf/{file}"), r#"{"version":99}"#);
        assert_mentions(project.lf("up").exits(1).stderr, &[file, "version 99", "upgrade lf"]);
    }
}
