//! A server on stdio is supervised, limited and sandboxed, and takes its keys from its install.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{call, hang, received, server_pid, with_mock};
use crate::harness::procfs::is_alive;
use crate::harness::{Project, assert_mentions, assert_omits, eventually};

const KEY: &str = "k3y-of-the-install";

fn started_servers(project: &Project) -> Vec<Pid> {
    let pids = project.read("externals/m/pids");
    pids.lines().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

#[test]
fn a_server_killed_during_a_call_is_restarted_and_the_call_is_not_sent_again() {
    let project = with_mock("", "");
    let host = project.up();
    let (bridge, server) = (host.pid_of("m"), server_pid(&host));
    let pending = hang(&host, &project);
    kill(server, Signal::SIGKILL).unwrap();

    let error = pending.response().error("transport");
    assert_mentions(&error["message"], &["the tool may have run"]);
    assert_eq!(error["retryable"], false);
    eventually("the bridge has gone", || !is_alive(bridge));
    assert_ne!(server_pid(&host), server);
    assert_eq!(received(&project, r#""name":"hang""#), 1);
    host.process.logged("the MCP server ended (signal: 9");
}

#[test]
fn a_last_answer_arrives_and_the_servers_exit_code_decides_the_restart() {
    let project = with_mock("", "restart: on-failure");
    let host = project.up();
    assert_eq!(call(&host, "quit", json!({})).result()["text"], "bye");
    host.wait_for_state("m", "stopped");
}

#[test]
fn a_server_that_never_answers_fails_its_start() {
    let project = with_mock("env: {MODE: mute}", "startTimeout: 3s");
    let host = project.up();
    // On a busy machine, the host's own deadline may come before the bridge's.
    assert_mentions(host.failure_of("m"), &["within 3s (startTimeout)"]);
    let first = started_servers(&project)[0];
    eventually("the server has gone", || !is_alive(first));
    assert_eq!(call(&host, "pid", json!({})).error("module_unavailable")["dispatched"], false);
}

#[test]
fn a_server_that_fails_at_its_start_has_its_words_in_the_status() {
    let project =
        Project::new().module("m", "mcp: {command: [sh, -c, 'echo no licence >&2; exit 3']}");
    let host = project.up();
    assert_mentions(host.failure_of("m"), &["no licence", "exit status: 3"]);
    assert_eq!(host.module("m")["kind"], "plugin");
}

#[test]
fn a_call_that_is_never_answered_times_out_and_is_cancelled() {
    let project = with_mock("", "callTimeout: 2s");
    let host = project.up();
    assert_ne!(hang(&host, &project).response().error("timeout")["dispatched"], false);
    eventually("the call is cancelled", || received(&project, "notifications/cancelled") > 0);
    assert_eq!(received(&project, r#""name":"hang""#), 1);
}

#[test]
fn a_server_that_stops_answering_fails_its_probes_and_is_replaced() {
    for (mode, probe) in [("old", "ping"), ("current", "server/discover")] {
        let health = "health: {every: 50ms, timeout: 1s, failures: 2}\nstopTimeout: 1s";
        let project = with_mock(&format!("env: {{MODE: {mode}}}"), health);
        let host = project.up();
        eventually("it is probed", || received(&project, probe) > 3);
        let server = server_pid(&host);
        kill(server, Signal::SIGSTOP).unwrap();
        eventually("the server has gone", || !is_alive(server));
        assert_ne!(server_pid(&host), server);
    }
}

#[test]
fn a_restart_loses_no_call_and_a_failed_one_keeps_the_old_server() {
    let project = with_mock("", "");
    let host = project.up();
    let old = server_pid(&host);
    let restart = project.spawn("restart m");
    while restart.is_running() {
        server_pid(&host);
    }
    restart.wait().exits(0);
    let new = server_pid(&host);
    assert_ne!(new, old);
    eventually("the old server has gone", || !is_alive(old));

    project.write("externals/m/lf-external.yaml", "name: m\nmcp: {command: 'false'}");
    project.lf("reload").exits(1);
    assert_eq!(server_pid(&host), new);
}

#[test]
fn no_server_outlives_its_bridge_or_the_host() {
    let project = with_mock("env: {MODE: clingy}", "stopTimeout: 200ms");
    let host = project.up();
    let server = server_pid(&host);
    kill(host.pid_of("m"), Signal::SIGKILL).unwrap();
    eventually("the killed bridge's server has gone", || !is_alive(server));

    let server = server_pid(&host);
    project.lf("stop m").exits(0);
    assert!(!is_alive(server));

    project.lf("start m").exits(0);
    let server = server_pid(&host);
    host.process.signal(Signal::SIGKILL);
    eventually("the killed host's server has gone", || !is_alive(server));
}

#[test]
fn calls_are_limited() {
    let project = with_mock("limits: [{calls: 2, per: 1h}]", "");
    let host = project.up();
    server_pid(&host);
    server_pid(&host);
    assert_eq!(call(&host, "pid", json!({})).error("rate_limited")["dispatched"], false);
    assert_eq!(received(&project, "tools/call"), 2);
}

#[test]
fn the_server_gets_its_key_and_nobody_else_sees_it() {
    let project = with_mock("env: {KEY: '{install.token}', REGION: eu}", "")
        .secrets(&format!("m: {{module: m, token: {KEY}, other: unrelated-field}}"));
    let host = project.up();
    assert_mentions(call(&host, "env", json!({})).error("bad_request"), &["bad key [secret]"]);
    host.process.logged("my key is [secret]");
    host.process.logged("stdout: again [secret]");

    let environment = format!("\n{}", project.read("externals/m/environment"));
    assert_mentions(&environment, &[&format!("\nKEY={KEY}\n"), "\nREGION=eu\n"]);
    assert_omits(&environment, &["\nLF_", "TOKEN=", "SOCKET=", "\nPORT=", "unrelated-field"]);
    for pid in [host.pid_of("m"), server_pid(&host)] {
        assert_omits(fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap(), &[KEY]);
    }
    let manifest = host.call("m", "manifest", json!({})).body;
    for shown in [host.status().to_string(), host.process.stdout(), host.process.stderr(), manifest]
    {
        assert_omits(shown, &[KEY]);
    }
}

#[test]
fn lf_connect_gives_a_missing_key() {
    let project = with_mock("env: {KEY: '{install.token}'}", "");
    let missing = "has no `token` in its install; run `lf connect m`";
    assert_mentions(project.lf("check").exits(2).stderr, &[missing]);
    let host = project.up();
    assert_mentions(host.failure_of("m"), &[missing]);

    for key in [KEY, "a-second-key"] {
        project.lf(&format!("connect m --set token={key}")).exits(0);
        call(&host, "env", json!({})).error("bad_request");
        assert_mentions(project.read("externals/m/environment"), &[&format!("KEY={key}\n")]);
    }
}

#[test]
#[ignore = "needs Landlock, and the right to make namespaces"]
fn the_server_is_in_the_modules_sandbox() {
    for (sandbox, project_files, private) in [
        ("", "allowed", "denied"),
        ("sandbox: {write: [.]}", "denied", "denied"),
        ("sandbox: false", "allowed", "allowed"),
    ] {
        let project = with_mock("", sandbox);
        let host = project.up();
        for (script, expected) in [
            ("cat server.sh".to_owned(), "allowed"),
            ("cat ../../lf.yaml".to_owned(), project_files),
            ("cat ../../.lf/api-token".to_owned(), private),
            (format!("cat /proc/{}/environ", host.pid_of("m")), private),
        ] {
            project.write("externals/m/probe.sh", &script);
            assert_eq!(call(&host, "probe", json!({})).result()["text"], expected, "{script}");
        }
    }
}
