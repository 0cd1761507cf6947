//! `start: lazy`: a module is started by a call, and stopped when it is idle.

use serde_json::json;

use crate::harness::{Project, assert_mentions, eventually};

fn lazy(idle_timeout: &str, steps: &[&str]) -> Project {
    let project = Project::new().config(&format!("moduleIdleTimeout: {idle_timeout}"));
    project.rogue_with("shop", steps, "start: lazy")
}

#[test]
fn it_is_idle_until_a_burst_starts_one_instance() {
    let project = lazy("1h", &["await=go"]);
    let host = project.up();
    assert_eq!(host.module("shop")["state"], "idle");
    assert_eq!(project.rogues.started("shop"), []);

    let calls: Vec<_> = (0..32).map(|_| host.perform("shop", &[])).collect();
    project.rogues.wait_until_reached("go");
    // Once a later call has timed out, the whole burst is waiting for the start.
    host.assert_call_waits("shop");
    project.rogues.open("go");
    for call in calls {
        call.response().result();
    }

    assert_eq!(project.rogues.started("shop"), [host.pid_of("shop")]);
}

#[test]
fn it_stops_when_idle_and_that_is_no_crash() {
    let project = lazy("100ms", &[]);
    let host = project.up();

    for starts in 1..=2 {
        host.inspect("shop");
        let status = host.wait_for_state("shop", "idle");

        assert_eq!(project.rogues.started("shop").len(), starts);
        assert_eq!(project.rogues.alive("shop"), []);
        assert_eq!((&status["restarts"], status.get("lastExit")), (&json!(0), None));
    }
}

#[test]
fn probes_do_not_keep_it_awake() {
    let project = lazy("300ms", &[]);
    project.rewrite("shop", &[], "start: lazy\nhealth: {every: 20ms}");
    let host = project.up();

    host.inspect("shop");

    host.wait_for_state("shop", "idle");
    assert!(project.rogues.calls("shop", "manifest") > 1, "it was never probed");
}

#[test]
fn a_call_that_comes_during_the_stop_waits_for_a_new_instance() {
    let project = lazy("100ms", &["singleton", "on-term=await=exit"]);
    let host = project.up();
    let old = host.inspect("shop")["pid"].take();
    project.rogues.wait_until_reached("exit");

    let call = host.start_call("shop", "inspect", json!({}));
    host.wait_for_state("shop", "starting");
    project.rogues.open("exit");

    assert_ne!(call.response().result()["pid"], old);
    assert_eq!(project.rogues.details("shop", "duplicate").len(), 0);
}

#[test]
fn calls_that_race_the_stop_are_not_lost() {
    let project = lazy("1ms", &[]);
    let host = project.up();

    host.under_load(&project, "shop", 1, || {
        eventually("it has stopped and started often", || {
            project.rogues.started("shop").len() > 10
        });
    });
}

#[test]
fn a_long_call_is_not_idleness() {
    let project = lazy("50ms", &[]).rogue_with("clock", &[], "start: lazy");
    let host = project.up();
    let call = host.hold(&project, "shop", "finish");

    for _ in 0..3 {
        host.inspect("clock");
        host.wait_for_state("clock", "idle");
    }

    assert_eq!(host.module("shop")["state"], "ready");
    project.rogues.open("finish");
    call.response().result();
    host.wait_for_state("shop", "idle");
}

#[test]
fn a_module_that_comes_after_it_starts_it_and_outlasts_it() {
    let project = lazy("100ms", &[]).rogue_with("app", &[], "after: [shop]");
    let host = project.up();

    project.rogues.assert_order(&["shop answer manifest", "app start"]);
    host.wait_for_state("shop", "idle");
    assert_eq!(project.rogues.started("app"), [host.pid_of("app")]);
    host.inspect("app");
}

#[test]
fn a_failed_start_is_told_to_the_caller_and_a_later_call_tries_again() {
    let project = lazy("100ms", &["if=broken:exit=7"]);
    let host = project.up();
    project.rogues.open("broken");

    let error = host.perform("shop", &[]).response().error("module_unavailable");

    assert_mentions(&error["message"], &["code 7"]);
    host.wait_for_state("shop", "idle");
    project.rogues.close("broken");
    host.inspect("shop");
}

#[test]
fn no_call_starts_it_after_lf_stop() {
    let project = lazy("1h", &[]);
    let host = project.up();

    project.lf("stop shop").exits(0);

    host.perform("shop", &[]).response().error("module_unavailable");
    assert_eq!(project.rogues.started("shop"), []);
}
