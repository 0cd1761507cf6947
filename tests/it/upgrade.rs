//! `lf upgrade`, which replaces the binary of a running host.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{
    Door, Host, LF, Pending, Process, Project, assert_mentions, eventually, procfs,
};

const BINARY: &str = "installed-lf";

/// Starts a host by a link to the binary, which a test may replace.
fn start(project: &Project) -> Host {
    install(project);
    launch(project)
}

/// Starts a host from a copy of the binary, and then deletes the copy as a package manager would.
fn start_replaced(project: &Project) -> Host {
    fs::copy(LF, project.path("old")).unwrap();
    // A child that another test forks may hold the copy open for a moment, so that it cannot run.
    eventually("the copy runs", || project.program(project.path("old")).arg("-V").output().is_ok());
    fs::rename(project.path("old"), project.path(BINARY)).unwrap();
    let host = launch(project);
    install(project);
    host
}

fn launch(project: &Project) -> Host {
    let process = Process::spawn(project.program(project.path(BINARY)).arg("up"));
    Host::adopt(project, process).started()
}

fn install(project: &Project) {
    symlink(LF, project.path("new")).unwrap();
    fs::rename(project.path("new"), project.path(BINARY)).unwrap();
}

fn install_script(project: &Project, script: &str) {
    project.write("script", &format!("#!/bin/sh\n{script}\n"));
    // Another process writes the file, for the reason that `start_replaced` gives.
    project.sh(&format!("cp script new && chmod +x new && mv new {BINARY}"));
}

/// Installs a binary that reports its versions as the real one does, changed by `edit`.
fn install_reporting(project: &Project, format: &str, edit: impl Fn(&mut Value)) {
    let mut release = project.lf("up --preflight lf.yaml").exits(0).json();
    let formats = release["formats"].as_array_mut().unwrap();
    edit(formats.iter_mut().find(|found| found["name"] == format).unwrap());
    project.write("release.json", &release.to_string());
    let script =
        format!("case \"$*\" in *--preflight*) cat release.json;; *) exec {LF} \"$@\";; esac");
    install_script(project, &script);
}

fn running_binary(host: &Host) -> PathBuf {
    fs::read_link(format!("/proc/{}/exe", host.process.pid())).unwrap()
}

fn upgrade(project: &Project) -> Value {
    project.lf("upgrade --json").exits(0).json()
}

/// A rogue whose next start runs `script` if the file `once` is in its folder.
fn with_fragile_rogue(project: Project, script: &str) -> Project {
    project.rogue("shop", &[&format!("sh=if rm once; then {script}; fi")])
}

#[test]
fn twenty_upgrades_under_load_fail_no_call_and_repeat_none() {
    let project = Project::new().rogue("shop", &["singleton"]);
    let host = start_replaced(&project);
    assert_mentions(running_binary(&host).to_str().unwrap(), &["(deleted)"]);
    let open_files = || procfs::open_files(host.process.pid());
    let before = open_files();

    host.under_kept_load(&project, "shop", || (0..20).for_each(|_| drop(upgrade(&project))));

    assert_eq!(running_binary(&host), fs::canonicalize(LF).unwrap());
    assert_eq!(host.status()["pid"], host.process.pid().as_raw());
    assert_eq!(project.rogues.started("shop").len(), 21);
    eventually("no descriptor is left over", || open_files() <= before + 2);
    eventually("only the module and the guardian are left", || {
        procfs::children(host.process.pid()).len() == 2
    });
    host.process.signal(Signal::SIGTERM);
    host.process.wait().exits(0);
    assert_eq!(project.sockets(), 0);
}

#[test]
fn upgrades_under_load_over_tls_fail_no_call() {
    let project = Project::new().https().rogue("shop", &[]);
    let host = start(&project);
    host.under_kept_load(&project, "shop", || (0..3).for_each(|_| drop(upgrade(&project))));
}

#[test]
fn idle_connections_stay_open() {
    let project = Project::new().rogue("shop", &[]);
    let host = start(&project);
    let call = json!({"method": "inspect", "params": {}}).to_string();
    let requests = [("POST", "/v1/modules/shop", &*call), ("GET", "/v1/modules", "")];
    let mut idle = Vec::new();
    for client in [&host.tcp, &*host] {
        for (method, target, body) in requests {
            let mut connection = client.send(method, target, body);
            connection.next_response().expect(200);
            idle.push((client, connection));
        }
        idle.push((client, Pending(client.endpoint.connect())));
    }

    (0..2).for_each(|_| drop(upgrade(&project)));
    for (client, connection) in idle {
        let answer = client.send_on(connection, "POST", "/v1/modules/shop", &call).response();
        assert_eq!(answer.result()["cwd"], json!(project.path("externals/shop")));
    }
}

#[test]
fn a_call_in_flight_ends_with_its_doors_while_new_calls_wait() {
    let project = Project::new().rogue("shop", &[]);
    let host = start(&project);
    let (door, first) = (Door::kv(&host, "shop").through(&host.tcp), host.pid_of("shop"));
    let set = r#"kv={"op": "set", "key": "local", "value": 1}"#;
    let call = host.tcp.perform("shop", &["await=finish", set]);
    project.rogues.wait_until_reached("finish");
    let mut poll = host.send("GET", "/v1/logs?wait=60s&after=0&module=shop", "");

    let upgrading = project.spawn("upgrade");
    host.process.logged("handing over");
    poll.next_response().expect(200);
    // An answer at a door closes its connection once the pause has begun.
    eventually("the pause begins", || {
        let answer = door.post(json!({"op": "set", "key": "remote", "value": 2})).expect(200);
        answer.headers.contains_key("connection")
    });
    let waiting = host.tcp.perform("shop", &["note=later"]);
    door.ask(json!({"op": "get", "key": "remote"}));
    assert!(project.rogues.distinct_notes().is_empty());

    project.rogues.open("finish");
    call.response().result();
    waiting.response().result();
    assert_mentions(upgrading.wait().exits(0).stderr, &["Upgraded", BINARY]);
    assert_ne!(host.pid_of("shop"), first);
    for (key, value) in [("local", 1), ("remote", 2)] {
        let stored = Door::kv_route(&host, "shop").ask(json!({"op": "get", "key": key}));
        assert_eq!(stored["value"], value);
    }
}

#[test]
fn a_binary_that_fails_its_checks_changes_nothing() {
    let project = Project::new().rogue("shop", &[]);
    let host = start(&project);
    let module = host.pid_of("shop");
    let refused = |args: &str, words: &[&str]| {
        let refusal = project.lf(args).exits(1).stderr;
        assert_mentions(&refusal, words);
        assert_mentions(&refusal, &["nothing was changed"]);
    };

    install_script(&project, "echo missing library >&2; exit 127");
    refused("upgrade", &["exited with code 127", "missing library"]);
    install_script(&project, "kill -SEGV $$");
    refused("upgrade", &["SIGSEGV"]);
    install_script(&project, "sleep 600");
    refused("upgrade --timeout 100ms", &["within 100"]);
    install_script(&project, "true");
    refused("upgrade", &["did not answer as lf does"]);
    fs::set_permissions(project.path(BINARY), Permissions::from_mode(0o644)).unwrap();
    refused("upgrade", &["cannot run", "Permission denied"]);
    fs::remove_file(project.path(BINARY)).unwrap();
    refused("upgrade", &["cannot find", BINARY]);
    for format in ["handover", "sqlite-schema"] {
        install_reporting(&project, format, |row| {
            *row = json!({"name": format, "writes": "0", "reads": ["0"]})
        });
        refused("upgrade", &["cannot read version", format]);
    }

    install(&project);
    project.write("lf.yaml", "listen: 127.0.0.1:1");
    refused("upgrade", &["`listen` has changed"]);
    project.write("lf.yaml", "nonsense: true");
    assert_mentions(project.lf("upgrade").exits(2).stderr, &["nonsense"]);
    assert_eq!(host.pid_of("shop"), module);
}

#[test]
fn the_old_binary_serves_on_if_the_new_one_fails_or_hangs() {
    for (script, args, reason) in [
        ("kill -KILL $$PPID", "upgrade", "a module that was ready did not start"),
        ("sleep 600", "upgrade --timeout 5s", "not ready within 5"),
    ] {
        let project = with_fragile_rogue(Project::new(), script);
        let host = start_replaced(&project);
        project.write("externals/shop/once", "");
        host.under_kept_load(&project, "shop", || {
            assert_mentions(
                project.lf(args).exits(1).stderr,
                &[reason, "the old binary serves on"],
            );
        });
        assert_mentions(running_binary(&host).to_str().unwrap(), &["(deleted)"]);
        assert_eq!(procfs::name(host.process.pid()).unwrap(), BINARY);
        assert_eq!(project.rogues.alive("shop").len(), 1);

        assert_eq!(upgrade(&project)["state"], "done");
        assert_eq!(running_binary(&host), fs::canonicalize(LF).unwrap());
    }
}

#[test]
fn a_binary_that_has_migrated_the_store_stays() {
    let project = with_fragile_rogue(Project::new(), "kill -KILL $$PPID");
    let host = start(&project);
    install_reporting(&project, "sqlite-schema", |row| row["writes"] = "99".into());
    project.write("externals/shop/once", "");
    assert_eq!(upgrade(&project)["migrates"], json!(["sqlite-schema"]));
    host.wait_for_state("shop", "ready");
}

#[test]
fn a_detached_host_keeps_its_lock_its_log_and_its_limits() {
    let limits = json!({"limits": [{"scope": "module", "calls": 2, "per": "1h"}]});
    let project = Project::new().declaring("shop", limits);
    install(&project);
    project.sh(&format!("ulimit -Sn 500 && PATH=$PWD:$PATH {BINARY} up -d"));
    let pid = project.lf("status --json").json()["pid"].take();
    project.lf("call shop inspect").exits(0);

    assert_eq!(upgrade(&project)["binary"], json!(project.path(BINARY)));
    assert_eq!(project.lf("status --json").json()["pid"], pid);
    assert_mentions(project.lf("up").exits(1).stderr, &["already running"]);
    let module = project.rogues.alive("shop")[0];
    let limits = fs::read_to_string(format!("/proc/{module}/limits")).unwrap();
    assert_mentions(limits.lines().find(|line| line.contains("open files")).unwrap(), &[" 500 "]);
    project.lf("call shop inspect").exits(0);
    assert_mentions(
        project.lf("call shop inspect --timeout 1s").exits(1).stderr,
        &["rate_limited"],
    );
    project.lf("down").exits(0);
    assert_mentions(project.read(".lf/logs/lf.log"), &["handing over", "serves;"]);
}

#[test]
fn a_signal_to_stop_overrides_an_upgrade() {
    let project = Project::new().rogue("shop", &[]);
    let host = start(&project);
    let call = host.hold(&project, "shop", "finish");
    let upgrading = project.spawn("upgrade");
    host.process.logged("handing over");
    host.process.signal(Signal::SIGTERM);
    host.process.logged("shutting down instead");
    project.rogues.open("finish");
    call.response().result();
    host.process.wait().exits(0);
    assert_mentions(upgrading.wait().exits(1).stderr, &["lf stopped during the upgrade"]);
    assert_eq!((project.rogues.started("shop").len(), project.sockets()), (1, 0));
}

#[test]
fn a_newer_handover_is_refused_by_name() {
    let project = Project::new().env("LF_HANDOVER", r#"{"version": 2}"#);
    assert_mentions(project.lf("up").exits(1).stderr, &["LF_HANDOVER", "version 2"]);
}
