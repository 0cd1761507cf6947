//! An instance that has stopped answering, or uses too much memory, is replaced. A busy one is not.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::harness::{Host, Project, assert_mentions, eventually, procfs};
use crate::outbound::peers::{Gate, Server, ok, response};

const PROBES: &str = "health: {every: 50ms, timeout: 300ms, failures: 2}";

/// With `http10` the rogue does one thing at a time.
fn single_threaded(yaml: &str) -> Project {
    Project::new().rogue_with("shop", &["http10"], &format!("{PROBES}\n{yaml}"))
}

#[track_caller]
fn assert_replaced(host: &Host, name: &str, old: Pid, reason: &[&str]) {
    eventually("the old copy is gone", || !procfs::is_alive(old));
    assert_mentions(&host.wait_for_state(name, "ready")["lastExit"]["reason"], reason);
    assert_ne!(host.inspect(name)["pid"], old.as_raw());
}

/// Waits twice as long as the probes need to fail an instance, by having them fail two instances of
/// `clock`.
fn outlast_the_probes(host: &Host) {
    for _ in 0..2 {
        host.wait_for_state("clock", "ready");
        let pid = host.pid_of("clock");
        kill(pid, Signal::SIGSTOP).unwrap();
        assert_replaced(host, "clock", pid, &["health probes"]);
        eventually("one copy is left", || host.pids_of("clock").len() == 1);
    }
}

#[test]
fn an_idle_module_that_hangs_is_replaced() {
    let project = Project::new().rogue_with("shop", &["if=first:on-call=if=stuck:hang"], PROBES);
    project.rogues.open("first");
    let host = project.up();
    project.rogues.close("first");
    let old = host.pid_of("shop");

    project.rogues.open("stuck");

    assert_replaced(&host, "shop", old, &["failed 2 health probes", "300ms"]);
}

#[test]
fn a_module_that_hangs_in_a_call_is_replaced_once_that_times_out() {
    let project = single_threaded("callTimeout: 500ms");
    let host = project.up();
    let old = host.pid_of("shop");

    let error = host.perform("shop", &["hang"]).response().error("timeout");

    assert_eq!(error["dispatched"], true);
    assert_replaced(&host, "shop", old, &["health probes"]);
}

#[test]
fn a_hung_module_is_replaced_although_its_callers_hang_up_and_keep_coming() {
    let project = single_threaded("callTimeout: 1s");
    let host = project.up();
    let old = host.pid_of("shop");
    drop(host.hold(&project, "shop", "never"));

    eventually("a call is answered", || {
        host.perform("shop?timeout=50ms", &[]).response().json()["ok"] == true
    });

    assert_replaced(&host, "shop", old, &["health probes"]);
}

#[test]
fn a_busy_module_is_spared_also_when_a_later_call_times_out_behind_the_long_one() {
    let project = single_threaded("").rogue_with("clock", &[], PROBES);
    let host = project.up();
    let long = host.hold(&project, "shop", "finish");

    let error = host.perform("shop?timeout=200ms", &[]).response().error("timeout");
    outlast_the_probes(&host);
    project.rogues.open("finish");

    assert_eq!(error["dispatched"], true);
    long.response().result();
    assert_eq!(project.rogues.started("shop").len(), 1);
}

#[test]
fn a_callers_deadline_never_counts_against_a_busy_module() {
    let project = single_threaded("").rogue_with("clock", &[], PROBES);
    let host = project.up();

    let call = host.perform("shop?timeout=500ms", &["await=finish"]);
    assert_eq!(call.response().error("timeout")["dispatched"], true);
    outlast_the_probes(&host);
    project.rogues.open("finish");

    host.inspect("shop");
    assert_eq!(project.rogues.started("shop").len(), 1);
}

#[test]
fn a_slots_module_is_spared_when_the_call_that_it_works_for_is_given_up() {
    let gate = Gate::default();
    let held = gate.clone();
    let limiter = Server::new(move |request| {
        let result = match request.json()["method"].as_str() {
            Some("manifest") => json!({
                "protocolVersion": 2, "name": "meter", "kind": "core", "slot": "limiter",
                "methods": ["limiter.open", "limiter.acquire", "limiter.release", "limiter.throttle"],
            }),
            Some("limiter.acquire") => {
                held.wait();
                json!({"granted": true, "permit": "p"})
            }
            _ => json!(null),
        };
        response(200, "connection: close\r\n", &ok(result))
    });
    let (relay, keys) = (format!("relay={}", limiter.url), format!("kind: core\n{PROBES}"));
    let project = Project::new()
        .config("core: {limiter: meter}")
        .rogue_with("meter", &["http10", &relay], &keys)
        .declaring("shop", json!({"limits": [{"scope": "module", "calls": 9, "per": "1h"}]}))
        .rogue_with("clock", &[], PROBES);
    let host = project.up();

    host.perform("shop?timeout=500ms", &[]).response().error("timeout");
    outlast_the_probes(&host);
    gate.open();

    assert_eq!(project.rogues.started("meter").len(), 1);
}

#[test]
fn health_false_leaves_a_paused_module_alone() {
    let project =
        Project::new().rogue_with("shop", &[], "health: false").rogue_with("clock", &[], PROBES);
    let host = project.up();
    let pid = host.pid_of("shop");
    kill(pid, Signal::SIGSTOP).unwrap();
    eventually("it is paused", || procfs::is_paused(pid));
    host.perform("shop?timeout=50ms", &[]).response().error("timeout");

    outlast_the_probes(&host);

    kill(pid, Signal::SIGCONT).unwrap();
    assert_eq!(host.inspect("shop")["pid"], pid.as_raw());
    assert_eq!(project.rogues.calls("shop", "manifest"), 1);
}

#[test]
fn an_instance_past_its_memory_cap_finishes_its_call_and_is_replaced_with_the_reason() {
    let cap = "resources: {memory: 32MiB}";
    let project = Project::new().rogue_with("shop", &[], cap).rogue_with("modest", &[], cap);
    let host = project.up();
    let old = host.pid_of("shop");

    let call = host.perform("shop", &["allocate=50000000", "await=finish"]);
    host.process.logged("resources.memory");
    eventually("a new copy answers", || host.inspect("shop")["pid"] != old.as_raw());
    project.rogues.open("finish");

    call.response().result();
    assert_replaced(&host, "shop", old, &["past its cap of 32", "resources.memory"]);
    assert_eq!(project.rogues.started("modest").len(), 1);
}

#[test]
fn the_memory_cap_counts_descendants() {
    let project = Project::new().rogue_with("shop", &[], "resources: {memory: 32MiB}");
    let host = project.up();
    let old = host.pid_of("shop");

    host.perform("shop", &["child=allocate=50000000 hang"]).response().result();

    assert_replaced(&host, "shop", old, &["resources.memory"]);
}
