//! No process outlives the host, and none is ended early.

use std::os::unix::process::CommandExt;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::harness::{Host, LF, Process, Project, assert_mentions, eventually, procfs, wait_for};

/// Longer than any test waits, so a test that passes did not wait for these timeouts.
const NO_DEADLINES: &str = "drainTimeout: 10m\nstopTimeout: 10m";

fn kill_and_expect_no_survivor(host: &Host) {
    let descendants = procfs::descendants(host.process.pid());
    host.process.signal(Signal::SIGKILL);
    let killed = Instant::now();
    eventually("no descendant lives", || !descendants.iter().copied().any(procfs::is_alive));
    assert!(killed.elapsed() < Duration::from_secs(2), "that took {:?}", killed.elapsed());
}

/// A host that leads its own process group, as a shell's foreground job does.
fn foreground(project: &Project) -> Host {
    Host::adopt(project, Process::spawn(project.command("up").process_group(0))).started()
}

fn press_ctrl_c(host: &Host) {
    killpg(host.process.pid(), Signal::SIGINT).unwrap();
}

fn guardian_of(host: &Host) -> Option<Pid> {
    procfs::children(host.process.pid())
        .into_iter()
        .find(|&pid| procfs::is_alive(pid) && procfs::name(pid).as_deref() == Some("lf-guardian"))
}

#[test]
fn a_killed_host_takes_its_grandchildren_along() {
    let project = Project::new().wrapped_rogue("shop", &["ignore-term", "child=ignore-term hang"]);
    let host = project.up();
    eventually("the server has a child", || project.rogues.alive("shop").len() == 2);

    kill_and_expect_no_survivor(&host);
    assert_eq!(project.rogues.alive("shop"), []);

    let project = project.wrapped_rogue("shop", &[]);
    let host = project.up();
    host.inspect("shop");
    assert_eq!(project.rogues.alive("shop").len(), 1);
}

#[test]
fn killing_the_hosts_whole_group_leaves_no_module() {
    let project = Project::new().wrapped_rogue("shop", &["ignore-term"]);
    let host = foreground(&project);
    killpg(host.process.pid(), Signal::SIGKILL).unwrap();
    eventually("the module is gone", || project.rogues.alive("shop").is_empty());
}

#[test]
fn a_killed_guardian_is_replaced_by_one_that_knows_the_modules() {
    let project = Project::new().wrapped_rogue("shop", &["ignore-term"]);
    let host = project.up();
    let first = wait_for("a guardian runs", || guardian_of(&host));

    kill(first, Signal::SIGKILL).unwrap();
    wait_for("another guardian runs", || guardian_of(&host).filter(|&pid| pid != first));

    host.inspect("shop");
    assert_eq!(project.rogues.started("shop").len(), 1);
    kill_and_expect_no_survivor(&host);
}

#[test]
fn stop_kills_a_wrapped_server_that_ignores_sigterm() {
    let project = Project::new().config("stopTimeout: 1s").wrapped_rogue("shop", &["ignore-term"]);
    let _host = project.up();

    project.lf("stop shop").exits(0);

    assert_eq!(project.rogues.alive("shop"), []);
    project.rogues.assert_order(&["shop start", "shop signal SIGTERM"]);
}

#[test]
fn stop_wakes_a_paused_server_so_that_it_can_exit() {
    let project = Project::new().config(NO_DEADLINES).wrapped_rogue("shop", &[]);
    let _host = project.up();
    let server = project.rogues.alive("shop")[0];
    kill(server, Signal::SIGSTOP).unwrap();
    eventually("the server is paused", || procfs::is_paused(server));

    project.lf("stop shop").exits(0);

    assert_eq!(project.rogues.alive("shop"), []);
}

/// A parent-death signal fires when the *thread* that spawned a child ends, and pools retire their
/// idle threads after some seconds. No event marks that, so the test has to sleep.
#[test]
fn a_long_idle_period_disturbs_no_module_however_it_was_started() {
    let names = ["booted", "started", "restarted", "crashed", "lazy"];
    let project = names.iter().fold(Project::new(), |project, name| project.rogue(name, &[]));
    project.rewrite("lazy", &[], "start: lazy");
    let host = project.up();
    host.inspect("lazy");
    for command in ["stop started", "start started", "restart restarted"] {
        project.lf(command).exits(0);
    }
    host.perform("crashed", &["exit=1"]).response().error("transport");
    eventually("the crashed one is back", || project.rogues.started("crashed").len() == 2);
    host.wait_for_state("crashed", "ready");
    let pids = names.map(|name| host.pid_of(name));

    thread::sleep(Duration::from_secs(30));

    for (name, pid) in names.into_iter().zip(pids) {
        assert_eq!(host.inspect(name)["pid"], pid.as_raw());
        let signals = project.rogues.signals(name);
        assert!(signals.iter().all(|(target, _)| *target != pid), "{name}: {signals:?}");
    }
}

#[test]
fn an_exit_is_seen_although_a_child_keeps_stdout_open() {
    // The next instance never gets ready, so the failure stays in the status.
    let script = ["if=again:hang", "child=ignore-term await=never"];
    let project = Project::new().config(NO_DEADLINES).rogue("shop", &script);
    let host = project.up();
    project.rogues.wait_until_reached("never");
    project.rogues.open("again");

    host.perform("shop", &["say=last words", "exit=7"]).response().error("transport");

    assert_mentions(host.failure_of("shop"), &["code 7", "last words"]);
    project.lf("down").exits(0);
    host.process.wait().exits(0);
    assert_eq!(project.rogues.alive("shop"), []);
}

#[test]
fn ctrl_c_finishes_the_call_then_stops_dependants_first() {
    let project = Project::new()
        .config(NO_DEADLINES)
        .rogue("base", &[])
        .rogue_with("middle", &[], "after: [base]")
        .rogue_with("top", &[], "after: [middle]");
    let host = foreground(&project);
    let call = host.perform("top", &["await=finish"]);
    project.rogues.wait_until_reached("finish");

    press_ctrl_c(&host);
    host.wait_for_state("top", "stopping");
    assert_eq!(
        host.perform("top", &[]).response().error("module_unavailable")["dispatched"],
        false
    );
    project.rogues.open("finish");

    call.response().result();
    host.process.wait().exits(0);
    project.rogues.assert_order(&[
        "top answer echo",
        "top signal SIGTERM",
        "middle signal SIGTERM",
        "base signal SIGTERM",
    ]);
    for name in ["base", "middle", "top"] {
        assert!(project.rogues.signals(name).iter().all(|(_, signal)| signal != "SIGINT"));
    }
}

#[test]
fn a_second_ctrl_c_kills_at_once() {
    let project = Project::new().config(NO_DEADLINES).wrapped_rogue("shop", &["ignore-term"]);
    let host = foreground(&project);
    let _call = host.perform("shop", &["await=never"]);
    project.rogues.wait_until_reached("never");

    press_ctrl_c(&host);
    host.wait_for_state("shop", "stopping");
    press_ctrl_c(&host);

    host.process.wait();
    eventually("the module is gone", || project.rogues.alive("shop").is_empty());
}

#[test]
fn sigterm_waits_for_a_stuck_call_only_until_the_drain_timeout() {
    let project = Project::new().config("drainTimeout: 300ms").rogue("shop", &[]);
    let host = project.up();
    let call = host.perform("shop", &["await=never"]);
    project.rogues.wait_until_reached("never");

    host.process.signal(Signal::SIGTERM);

    assert_eq!(call.response().error("transport")["dispatched"], true);
    host.process.wait().exits(0);
    assert_eq!(project.rogues.alive("shop"), []);
    assert_eq!(project.runtime_folder().read_dir().unwrap().count(), 0, "sockets are left");
}

/// Has a module abandon children to `lf`, which exit at the same moment as another module.
fn reaps_orphans(project: &Project, host: &Host, lf: Pid) {
    let own = procfs::children(lf);
    host.perform("careless", &["orphan=await=go exit=9"; 8]).response().result();
    let orphans = wait_for("the host has adopted the orphans", || {
        let mut adopted = procfs::children(lf);
        adopted.retain(|pid| !own.contains(pid));
        (adopted.len() == 8).then_some(adopted)
    });

    let _call = host.perform("mortal", &["await=go", "exit=7"]);
    project.rogues.open("go");

    eventually("no zombie is left", || orphans.iter().copied().all(procfs::is_reaped));
    assert_mentions(host.failure_of("mortal"), &["code 7"]);
    assert_eq!(host.module("careless")["restarts"], 0);
    host.inspect("careless");
}

fn orphaning_project() -> Project {
    Project::new().rogue("careless", &[]).rogue("mortal", &["if=go:hang"])
}

#[test]
fn orphans_are_reaped_and_exit_codes_stay_right() {
    let project = orphaning_project();
    let host = project.up();
    reaps_orphans(&project, &host, host.process.pid());
}

#[test]
#[ignore = "needs `unshare` and the right to make a pid namespace"]
fn as_pid_1_orphans_are_reaped_and_exit_codes_stay_right() {
    let project = orphaning_project();
    let mut unshare = project.program("unshare");
    unshare.args(["--pid", "--fork", "--kill-child", LF, "up"]);
    let host = Host::adopt(&project, Process::spawn(&mut unshare)).started();
    assert_eq!(host.status()["pid"], 1);
    let lf = procfs::children(host.process.pid())[0];

    reaps_orphans(&project, &host, lf);

    // The kernel drops signals for which a namespace's first process has no handler.
    kill(lf, Signal::SIGTERM).unwrap();
    host.process.wait().exits(0);
}
