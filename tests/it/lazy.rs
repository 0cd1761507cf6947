//! `start: lazy`: a module is started by a call, and stopped when it is idle.

use serde_json::json;

use crate::harness::{Host, Project, assert_mentions, eventually};
use crate::limits_restart::restart;

fn lazy(idle_timeout: &str, steps: &[&str]) -> Project {
    let project = Project::new().config(&format!("moduleIdleTimeout: {idle_timeout}"));
    project.rogue_with("shop", steps, "start: lazy")
}

#[test]
fn it_is_idle_until_a_burst_starts_one_instance() {
    let project = lazy("1h", &["if=held:await=go"]);
    let host = project.up();
    host.wait_for_state("shop", "idle");
    let earlier = project.rogues.started("shop").len();
    project.rogues.open("held");

    let calls: Vec<_> = (0..32).map(|_| host.perform("shop", &[])).collect();
    project.rogues.wait_until_reached("go");
    // Once a later call has timed out, the whole burst is waiting for the start.
    host.assert_call_waits("shop");
    project.rogues.open("go");
    for call in calls {
        call.response().result();
    }

    assert_eq!(project.rogues.started("shop")[earlier..], [host.pid_of("shop")]);
}

#[test]
fn it_stops_when_idle_and_that_is_no_crash() {
    let project = lazy("100ms", &[]);
    let host = project.up();

    // The first start was to read its manifest.
    for starts in 2..=3 {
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
    let project = lazy("100ms", &["singleton", "on-term=if=held:await=exit"]);
    let host = project.up();
    host.wait_for_state("shop", "idle");
    project.rogues.open("held");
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
    assert_eq!(project.rogues.alive("shop"), []);
}

fn with_task() -> String {
    let task = json!({"name": "sync", "intervalSeconds": 0.05});
    format!("manifest={}", json!({"methods": ["runPeriodic"], "periodic": [task]}))
}

#[track_caller]
fn assert_is_asked(project: &Project, module: &str, method: &str) {
    let earlier = project.rogues.calls(module, method);
    eventually(method, || project.rogues.calls(module, method) > earlier);
}

#[test]
fn its_tasks_run_from_the_hosts_start_without_a_call() {
    let project = lazy("1ms", &[&with_task()]);
    let host = project.up();
    assert_is_asked(&project, "shop", "runPeriodic");

    let _host = restart(host, &project);
    assert_is_asked(&project, "shop", "runPeriodic");
}

#[test]
fn its_tasks_run_after_a_reload_that_adds_it_or_them() {
    let project = lazy("1h", &[]);
    let _host = project.up();

    for name in ["shop", "bank"] {
        project.rewrite(name, &[&with_task()], "start: lazy");
        project.lf("reload").exits(0);
        assert_is_asked(&project, name, "runPeriodic");
    }
}

#[test]
fn its_tasks_run_once_it_can_start() {
    let project = lazy("1h", &["if=broken:exit=7", &with_task()]);
    project.rogues.open("broken");
    let _host = project.up();

    project.rogues.close("broken");

    assert_is_asked(&project, "shop", "runPeriodic");
}

#[test]
fn it_is_polled_and_subscribed_from_the_start_and_after_a_reload() {
    let manifest = json!({
        "methods": ["poll", "ensureEventSubscription", "preprocessInbound"],
        "poll": {"intervalSeconds": 3600},
        "inbound": {"providerKey": "store", "scheme": "remote"},
    });
    let listen = "listens: {orders: {module: shop}}";
    for is_reloaded in [false, true] {
        let project = lazy("1h", &[&format!("manifest={manifest}")]);
        let earlier = is_reloaded.then(|| restart(project.up(), &project));
        let project = project.config(listen);
        let _host = earlier
            .inspect(|_| drop(project.lf("reload").exits(0)))
            .unwrap_or_else(|| project.up());

        for method in ["poll", "ensureEventSubscription"] {
            eventually(method, || project.rogues.calls("shop", method) > 0);
        }
    }
}

#[test]
fn without_tasks_it_is_started_only_when_its_files_are_new() {
    let project = lazy("1h", &[]);
    let starts = |host: &Host| {
        host.wait_for_state("shop", "idle");
        project.rogues.started("shop").len()
    };
    let host = project.up();
    assert_eq!(starts(&host), 1);

    let host = restart(host, &project);
    project.lf("reload").exits(0);
    assert_eq!(starts(&host), 1);

    project.write("externals/shop/src/main.js", "edited");
    assert_eq!(starts(&restart(host, &project)), 2);
}
