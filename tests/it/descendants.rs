//! A module's descendants end with it, whatever group, session or parent they have moved to.

use std::fs::File;

use nix::sys::signal::{Signal, kill};

use crate::harness::{Host, Project, assert_mentions, eventually, procfs};

/// Each starts a descendant that escapes in its own way, and notes when it has.
const ESCAPES: [&str; 3] = [
    "daemon=setsid ignore-term note=detached hang",
    "daemon=setsid ignore-term child=hang note=orphaned exit=0",
    "daemon=ignore-term setsid note=running respawn exit=0",
];

/// The `stopTimeout` is longer than any test waits.
fn project_with(yaml: &str) -> Project {
    Project::new().config("stopTimeout: 10m").rogue_with("shop", &[], yaml)
}

fn escape(project: &Project, host: &Host) {
    host.perform("shop", &ESCAPES).response().result();
    eventually("the descendants have escaped", || {
        let notes = project.rogues.details("shop", "note");
        ["detached", "orphaned", "running"].iter().all(|&kind| notes.contains(&kind.into()))
    });
    assert!(has_daemons(project, "shop"));
}

fn has_daemons(project: &Project, module: &str) -> bool {
    let lock = File::open(project.path(&format!("../rogues/{module}.daemons"))).unwrap();
    lock.try_lock().is_err()
}

fn assert_ended_by(end: impl Fn(&Project, &Host)) {
    for yaml in ["", "sandbox: false"] {
        let project = project_with(yaml);
        let host = project.up();
        escape(&project, &host);
        end(&project, &host);
        eventually("no descendant is left", || !has_daemons(&project, "shop"));
    }
}

#[test]
fn a_stop_is_done_when_they_are_gone() {
    assert_ended_by(|project, _| {
        project.lf("stop shop").exits(0);
        assert!(!has_daemons(project, "shop"));
    });
}

#[test]
fn a_restart_ends_them() {
    assert_ended_by(|project, _| drop(project.lf("restart shop").exits(0)));
}

#[test]
fn a_crash_of_their_module_ends_them() {
    assert_ended_by(|_, host| kill(host.pid_of("shop"), Signal::SIGKILL).unwrap());
}

#[test]
fn a_shutdown_ends_them() {
    assert_ended_by(|project, _| drop(project.lf("down").exits(0)));
}

#[test]
fn a_killed_host_takes_them_along() {
    assert_ended_by(|_, host| host.process.signal(Signal::SIGKILL));
}

#[test]
fn they_get_one_sigterm_first() {
    let project = project_with("");
    let host = project.up();
    host.perform("shop", &["daemon=setsid ignore-term await=never"]).response().result();
    project.rogues.wait_until_reached("never");
    let daemon = project.rogues.started("shop")[1];

    project.lf("stop shop").exits(0);

    let mut signals = project.rogues.signals("shop");
    signals.retain(|(pid, signal)| *pid == daemon && signal == "SIGTERM");
    assert_eq!(signals.len(), 1);
}

#[test]
fn those_of_another_module_or_host_are_left_alone() {
    let steps = ["daemon=setsid child=await=never exit=0"];
    let (project, other) =
        (project_with("").rogue("bank", &steps), Project::new().rogue("shop", &steps));
    let (host, _other_host) = (project.up(), other.up());
    project.rogues.wait_until_reached("never");
    other.rogues.wait_until_reached("never");
    let stranger = project.standalone_rogue("stranger", &[], &[]);
    escape(&project, &host);

    project.lf("stop shop").exits(0);
    assert!(has_daemons(&project, "bank"));
    assert_eq!(project.rogues.signals("bank"), []);

    let children = procfs::children(host.process.pid());
    host.process.signal(Signal::SIGKILL);
    eventually("the guardian is done", || !children.iter().copied().any(procfs::is_alive));
    assert!(has_daemons(&other, "shop") && stranger.is_running());
}

#[test]
fn the_memory_cap_counts_them() {
    let project = project_with("resources: {memory: 32MiB}");
    let host = project.up();

    // The daemon's child runs the same steps, and takes the gate that the daemon has opened.
    let steps =
        "daemon=setsid if=second:allocate=50000000 if=second:hang open=second respawn exit=0";
    host.perform("shop", &[steps]).response().result();

    assert_mentions(host.process.logged("resources.memory"), &["past its cap"]);
    eventually("no descendant is left", || !has_daemons(&project, "shop"));
}
