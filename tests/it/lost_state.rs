//! The state folder, or a file in it, is deleted, moved or replaced under a running host.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{
    Client, Door, Endpoint, Host, Process, Project, assert_mentions, assert_omits, eventually,
    procfs,
};
use crate::kv::set;

fn shop() -> Project {
    Project::new().rogue("shop", &[])
}

fn write(key: &str) -> String {
    json!({"op": "set", "key": key, "value": 2}).to_string()
}

/// Runs `script` under an idle host that has stored `before`, and waits for the host to stop.
fn stopped_by(script: &str, reason: &[&str]) -> Project {
    let project = shop();
    let host = project.up();
    set(&Door::kv_route(&host, "shop"), "before", 1);
    project.sh(script);
    assert_mentions(host.process.wait().exits(1).stderr, reason);
    assert_eq!(project.rogues.alive("shop"), []);
    assert_eq!(project.rogues.signals("shop")[0].1, "SIGTERM");
    assert_eq!(project.sockets(), 0);
    project
}

#[track_caller]
fn assert_kept(project: &Project) {
    assert_eq!(project.lf("kv get shop before").exits(0).stdout, "1\n");
}

#[test]
fn an_idle_host_stops_when_its_state_folder_is_deleted() {
    stopped_by("rm -r .lf", &[".lf/state.db", "deleted"]).up().inspect("shop");
}

#[test]
fn commands_say_why_a_detached_host_has_stopped_until_the_next_starts() {
    let project = shop();
    project.lf("up -d").exits(0);

    project.sh("rm -r .lf");

    eventually("the module has stopped", || project.rogues.alive("shop").is_empty());
    assert_mentions(project.lf("status").exits(1).stderr, &["state.db", "deleted"]);
    assert_mentions(project.lf("down").exits(0).stderr, &["state.db", "deleted"]);
    drop(project.up());
    assert_omits(project.lf("status").exits(1).stderr, &["deleted"]);
}

#[test]
fn an_idle_host_stops_when_its_state_folder_or_project_is_moved() {
    let project = stopped_by("mv .lf old", &["moved"]);
    project.sh("mv old .lf");
    assert_kept(&project);

    let project = stopped_by("mv ../project ../elsewhere", &["moved"]);
    std::fs::rename(project.home().join("../elsewhere"), project.path("")).unwrap();
    assert_kept(&project);
}

#[test]
fn an_idle_host_stops_when_its_state_is_replaced_by_a_copy() {
    assert_kept(&stopped_by("cp -a .lf copy && mv .lf old && mv copy .lf", &["state.db"]));
    assert_kept(&stopped_by("cp .lf/state.db copy && mv copy .lf/state.db", &["replaced"]));
}

#[test]
fn losing_the_log_the_lock_or_the_token_stops_the_host_and_loses_no_write() {
    for name in ["state.db-wal", "state.db-shm", "host.json", "api-token"] {
        assert_kept(&stopped_by(&format!("rm .lf/{name}"), &[name, "deleted"]));
    }
    assert_kept(&stopped_by("echo rotated > .lf/api-token", &["api-token", "changed"]));
}

#[test]
fn a_database_that_is_moved_away_takes_every_write_with_it() {
    let project = stopped_by("mv .lf/state.db moved.db", &["state.db"]);
    project.sh("rm -r .lf && mkdir .lf && mv moved.db .lf/state.db");
    assert_kept(&project);
}

#[test]
fn a_backup_that_replaces_the_database_is_not_mixed_with_the_old_log() {
    let project = shop();
    project.lf("kv set shop restored 1").exits(0);
    project.sh("cp .lf/state.db backup.db && $LF kv delete shop restored");
    let host = project.up();
    set(&Door::kv_route(&host, "shop"), "later", 2);

    project.sh("mv backup.db .lf/state.db");

    host.process.wait().exits(1);
    assert_eq!(project.lf("kv list shop").exits(0).json()["key"], "restored");
}

#[test]
fn no_write_or_file_is_acknowledged_after_the_loss() {
    for script in ["rm -r .lf", "cp -a .lf copy && mv .lf old && mv copy .lf"] {
        let project = shop();
        let host = project.up();
        // The host cannot exit before this call ends.
        let call = host.hold(&project, "shop", "done");

        project.sh(script);

        let refusal = Door::kv_route(&host.tcp, "shop").refuses(write("k"), 503, "store_failed");
        assert_mentions(refusal, &["state.db"]);
        assert_ne!(host.tcp.request("POST", "/v1/files?name=a.txt", "text").status, 200);
        assert!(!project.path(".lf/files").exists());
        project.rogues.open("done");
        call.response().result();
        host.process.wait().exits(1);
    }
}

#[test]
fn a_host_that_has_lost_its_state_leaves_the_next_hosts_sockets_alone() {
    let project = shop();
    let old = project.up();
    let call = old.hold(&project, "shop", "done");
    project.sh("rm -r .lf");
    old.process.logged("shutting down");
    let new = project.up();
    let module = new.pid_of("shop");

    project.rogues.open("done");
    call.response().result();
    old.process.wait().exits(1);

    assert_eq!(project.sockets(), 2);
    assert_eq!(new.inspect("shop")["pid"], module.as_raw());
}

#[test]
fn a_file_that_is_stored_after_the_files_folder_was_deleted_is_kept() {
    let project = shop();
    let host = project.up();
    let upload = |host: &Host| host.request("POST", "/v1/files?name=a.txt", "text").expect(200);
    upload(&host);
    project.sh("rm -r .lf/files");

    let open = json!({"ref": upload(&host).json()}).to_string();

    host.crash(&project).request("POST", "/v1/files/open", &open).expect(200);
}

#[test]
fn a_store_that_is_a_module_refuses_writes_once_its_file_is_lost() {
    let store = "kind: core\nslot: store\nmodule: '@lf/sqlite-store'";
    let project = shop().config("core: {store: db}").module("db", store);
    let host = project.up();

    project.sh("rm -r .lf/externals/db");

    Door::kv_route(&host, "shop").refuses(write("k"), 503, "store_failed");
    host.request("GET", "/readyz", "").expect(503);
    assert_mentions(project.lf("status").exits(0).stdout, &["state.db", "deleted", "restart"]);
}

#[test]
fn a_module_with_no_host_stops_when_its_state_is_lost() {
    let project = Project::new().env("PORT", "0").env("MODULE_STATE_DIR", "state");
    let module = project.spawn("serve-module @lf/acme-crm");
    let endpoint = Endpoint::Tcp(module.line_after("listening ").parse().unwrap());
    let manifest = json!({"method": "manifest", "params": {}}).to_string();
    Client { endpoint, token: None }.request("POST", "/", &manifest).result();
    let children = procfs::descendants(module.pid());

    project.sh("rm -r state");

    assert_mentions(module.wait().exits(1).stderr, &["state.db", "deleted"]);
    eventually("the module is gone", || !children.iter().copied().any(procfs::is_alive));
}

#[test]
fn the_log_of_a_detached_host_goes_on_after_it_is_deleted_or_rotated() {
    let project = shop();
    project.lf("up -d").exits(0);
    for script in ["rm .lf/logs/lf.log", "mv .lf/logs/lf.log rotated", "rm -r .lf/logs"] {
        project.sh(script);
        project.lf("reload").exits(0);
        eventually("the reload is logged", || {
            let log = std::fs::read_to_string(project.path(".lf/logs/lf.log"));
            log.is_ok_and(|log| log.contains("no module has changed"))
        });
    }
}

#[test]
fn a_recording_goes_on_after_its_file_is_moved() {
    let project = shop();
    let host = Host::adopt(&project, project.spawn("up --record runs.jsonl")).started();
    project.sh("mv runs.jsonl earlier.jsonl");

    host.request("POST", "/v1/runs/r1/end", r#"{"result": 4}"#).expect(200);

    assert_eq!(project.read("runs.jsonl").lines().count(), 1);
}

#[test]
fn a_host_that_starts_with_its_streams_closed_keeps_its_store_whole() {
    let project = Project::new().rogue("shop", &["say=hello"]);
    let up = Process::spawn(&mut project.shell("exec $LF up <&- >&- 2>&-"));
    let host = Host::adopt(&project, up);
    host.inspect("shop");
    set(&Door::kv_route(&host, "shop"), "before", 1);

    host.process.signal(Signal::SIGTERM);

    host.process.wait().exits(0);
    assert_kept(&project);
}
