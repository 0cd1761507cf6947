//! Crashes, back-off, and commands that arrive at awkward moments.

use std::thread;
use std::time::Duration;

use jiff::SignedDuration;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{
    Host, Process, Project, assert_mentions, eventually, in_parallel, procfs, wait_for,
};

/// The delays that the host has announced so far.
fn delays(host: &Host) -> Vec<Duration> {
    let log = host.process.stderr();
    let announced = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    announced
        .filter_map(|line| line.split_once("restarting in ")?.1.split_whitespace().next())
        .map(|delay| delay.parse::<SignedDuration>().unwrap().unsigned_abs())
        .collect()
}

#[test]
fn a_death_mid_call_is_reported_and_the_call_is_not_resent() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let first = host.pid_of("shop");

    let error = host.perform("shop", &["exit=1"]).response().error("transport");

    assert_eq!([&error["dispatched"], &error["retryable"]], [true, false]);
    eventually("the host has seen the exit", || procfs::is_reaped(first));
    assert_ne!(host.inspect("shop")["pid"], first.as_raw());
    assert_eq!(project.rogues.calls("shop", "echo"), 1);
    assert_eq!(host.module("shop")["restarts"], 1);
}

#[test]
fn calls_wait_through_a_restart() {
    let project = Project::new().rogue("shop", &["if=slow:await=go"]);
    let host = project.up();
    project.rogues.open("slow");
    host.perform("shop", &["exit=1"]).response().error("transport");
    project.rogues.wait_until_reached("go");

    let patient = host.start_call("shop", "inspect", json!({}));
    let hasty = host.perform("shop?timeout=200ms", &[]).response().error("timeout");
    project.rogues.open("go");

    assert_eq!(patient.response().result()["pid"], host.pid_of("shop").as_raw());
    assert_eq!(hasty["dispatched"], false);
    assert_eq!(project.rogues.calls("shop", "echo"), 1, "a call that timed out was sent after all");
}

#[test]
fn delays_grow_with_each_crash_and_start_short_again_after_a_recovery() {
    let project = Project::new().rogue("shop", &["if=broken:exit=1"]);
    project.rogues.open("broken");
    let host = project.up();
    let early = wait_for("it has crashed five times", || {
        Some(delays(&host)).filter(|delays| delays.len() >= 5)
    });
    assert!(early[0] <= Duration::from_millis(200) && early[4] >= 4 * early[0], "{early:?}");

    project.rogues.close("broken");
    host.wait_for_state("shop", "ready");
    // A module has recovered once it has stayed up for a second.
    eventually("`shop` has recovered", || host.module("shop")["uptimeSeconds"].as_u64() >= Some(1));
    let before = delays(&host).len();
    project.rogues.open("broken");
    host.perform("shop", &["exit=1"]).response().error("transport");

    let next = wait_for("it backs off again", || delays(&host).get(before).copied());
    assert!(next <= Duration::from_millis(200), "{next:?} after {early:?}");
}

#[test]
fn a_module_that_exits_cleanly_is_restarted_too() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();

    host.perform("shop", &["exit=0"]).response().error("transport");

    eventually("it starts again", || project.rogues.started("shop").len() == 2);
    host.inspect("shop");
}

#[test]
fn restarts_at_once_leave_one_instance() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let first = host.pid_of("shop");

    in_parallel(6, |_| project.lf("restart shop").exits(0));

    assert_eq!(host.module("shop")["state"], "ready");
    assert_eq!(project.rogues.alive("shop"), [host.pid_of("shop")]);
    assert_ne!(host.pid_of("shop"), first);
}

#[test]
fn concurrent_commands_leave_the_module_controllable() {
    let project = Project::new().rogue("shop", &["pause=5"]);
    let host = project.up();

    in_parallel(6, |thread| {
        for verb in ["start", "stop", "restart"].iter().cycle().skip(thread).take(12) {
            host.request("POST", &format!("/v1/modules/shop/{verb}"), "");
        }
    });

    project.lf("stop shop").exits(0);
    assert_eq!(project.rogues.alive("shop"), []);
    project.lf("start shop").exits(0);
    assert_eq!(project.rogues.alive("shop"), [host.pid_of("shop")]);
}

#[test]
fn a_module_stopped_while_it_starts_or_backs_off_stays_stopped() {
    let project = Project::new()
        .rogue("slow", &["await=go"])
        .rogue("broken", &["exit=1"])
        .rogue("clock", &["exit=1"]);
    let host = project.launch();
    project.rogues.wait_until_reached("go");
    host.wait_for_state("broken", "backoff");

    project.lf("stop slow").exits(0);
    project.lf("stop broken").exits(0);
    project.rogues.open("go");

    // `clock` keeps crashing, which shows when a leftover timer of `broken` would have fired.
    let starts = project.rogues.started("broken").len();
    eventually("the twin is well ahead", || project.rogues.started("clock").len() >= starts + 3);
    for (name, starts) in [("slow", 1), ("broken", starts)] {
        assert_eq!(host.module(name)["state"], "stopped");
        assert_eq!(project.rogues.started(name).len(), starts);
        assert_eq!(project.rogues.alive(name), []);
    }
    host.started();
}

#[test]
fn a_restart_serves_from_the_new_instance_while_the_old_one_finishes_its_call() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let old = host.pid_of("shop");
    let call = host.perform("shop", &["await=finish"]);
    project.rogues.wait_until_reached("finish");

    let restart = project.spawn("restart shop");
    eventually("the new instance answers", || host.inspect("shop")["pid"] != old.as_raw());
    project.rogues.open("finish");

    call.response().result();
    restart.wait().exits(0);
    assert!(!procfs::is_alive(old));
}

#[test]
fn a_restart_that_fails_leaves_the_old_instance_serving() {
    let project = Project::new().rogue("shop", &["if=broken:warn=no database", "if=broken:exit=1"]);
    let host = project.up();
    let old = host.pid_of("shop");
    project.rogues.open("broken");

    assert_mentions(project.lf("restart shop").exits(1).stderr, &["no database"]);

    assert_eq!(host.inspect("shop")["pid"], old.as_raw());
    assert_eq!(host.module("shop")["state"], "ready");
}

#[test]
fn two_hundred_restarts_lose_no_call_and_leak_nothing() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let lf = host.process.pid();
    let before = (procfs::open_files(lf), procfs::children(lf).len(), project.sockets());

    thread::scope(|scope| {
        let restarts = scope.spawn(|| {
            for _ in 0..200 {
                host.request("POST", "/v1/modules/shop/restart", "").expect(200);
            }
        });
        while !restarts.is_finished() {
            host.inspect("shop");
        }
    });

    assert_eq!(project.rogues.started("shop").len(), 201);
    eventually("descriptors, children and sockets are as few as before", || {
        procfs::open_files(lf) <= before.0
            && (procfs::children(lf).len(), project.sockets()) == (before.1, before.2)
    });
}

#[test]
fn running_out_of_descriptors_is_a_clear_error() {
    let project = (0..24).fold(Project::new(), |project, n| project.rogue(&format!("m{n}"), &[]));
    let host = Process::spawn(&mut project.shell(r#"ulimit -n 48 && exec "$LF" up"#));

    host.logged("Too many open files");

    host.signal(Signal::SIGTERM);
    host.wait().exits(0);
}
