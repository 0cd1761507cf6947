//! From the command to readiness, and the errors for a module that never becomes ready.

use serde_json::json;

use crate::harness::{Process, Project, assert_mentions, eventually};

#[test]
fn chatter_before_the_listening_line_is_logged() {
    let chatter = ["say=Shop 1.0", "say=", "say=listening for events", "say=listening 99999"];
    let project = Project::new().rogue("shop", &chatter);
    let host = project.up();

    host.inspect("shop");
    assert_mentions(host.process.logged("listening 99999"), &["Shop 1.0", "listening for events"]);
}

#[test]
fn the_listening_line_may_end_in_crlf_or_arrive_in_pieces() {
    let project = Project::new()
        .rogue("crlf", &["say=listening {address}\r", "hang"])
        .rogue("pieces", &["write=liste", "await=rest", "say=ning {address}", "hang"]);
    let host = project.launch();
    project.rogues.wait_until_reached("rest");

    // The host reads the first piece while it serves this call.
    host.inspect("crlf");
    project.rogues.open("rest");
    host.started().inspect("pieces");
}

#[test]
fn a_module_that_prints_a_port_is_called_over_loopback() {
    let project = Project::new().rogue("shop", &["tcp"]);
    let seen = project.up().inspect("shop");
    assert_mentions(&seen["headers"]["host"], &["127.0.0.1:"]);
}

#[test]
fn an_early_exit_is_reported_with_its_code_and_last_lines() {
    let project = Project::new()
        .config("startTimeout: 10m")
        .rogue("shop", &["say=connecting", "warn=no such database", "exit=3"])
        .rogue("neighbour", &[]);
    let host = project.up();

    assert_mentions(host.failure_of("shop"), &["code 3", "connecting", "no such database"]);
    let error = host.perform("shop", &[]).response().error("module_unavailable");
    assert_eq!(error["dispatched"], false);
    assert_mentions(&error["message"], &["shop", "code 3"]);
    host.inspect("neighbour");
}

#[test]
fn silence_fails_at_the_timeout_and_says_what_was_awaited() {
    let project = Project::new().rogue_with("silent", &["hang"], "startTimeout: 1s").rogue_with(
        "mute",
        &["on-call=hang"],
        "startTimeout: 3s",
    );
    let host = project.up();

    assert_mentions(host.failure_of("silent"), &["listening", "1s"]);
    assert_mentions(host.failure_of("mute"), &["manifest", "3s"]);
    for name in ["silent", "mute"] {
        let first = project.rogues.started(name)[0];
        eventually("the failed copy is gone", || !project.rogues.alive(name).contains(&first));
    }
}

#[test]
fn a_command_that_cannot_run_says_why() {
    let project = Project::new()
        .module("missing", "command: no-such-program --flag")
        .module("plain", "command: ./server")
        .rogue_with("dated", &[], "runtime: ./engine 22");
    project.write("externals/dated/engine", "#!/bin/sh\necho v18.2.0\n");
    Process::spawn(&mut project.shell("chmod +x externals/dated/engine")).wait().exits(0);
    project.write("externals/plain/server", "#!/bin/sh\n");

    let reasons: [(&str, &[&str]); 3] = [
        ("missing", &["no-such-program", "not found"]),
        ("plain", &["./server", "not executable"]),
        ("dated", &["22 or later", "18.2.0 is too old"]),
    ];

    let problems = project.lf("check").exits(2).stderr;
    let host = project.up();

    for (name, reason) in reasons {
        assert_mentions(&problems, reason);
        assert_mentions(host.failure_of(name), reason);
    }
    assert_eq!(project.rogues.started("dated"), []);
}

#[test]
fn modules_start_side_by_side_in_after_order() {
    let project = Project::new()
        .rogue_with("app", &[], "after: [cache, database]")
        .rogue("cache", &["await=warm"])
        .rogue("database", &["await=migrated"]);
    let host = project.launch();
    project.rogues.wait_until_reached("warm");
    project.rogues.wait_until_reached("migrated");

    project.rogues.open("warm");
    host.wait_for_state("cache", "ready");
    assert_eq!(host.process.stdout(), "", "the host announced itself too early");
    project.rogues.open("migrated");

    assert_eq!(host.started().module("app")["state"], "ready");
    project.rogues.assert_order(&[
        "cache answer manifest",
        "database answer manifest",
        "app start",
    ]);
}

#[test]
fn a_dependant_starts_once_its_failed_dependency_recovers() {
    let project = Project::new().rogue("database", &["if=broken:exit=1"]).rogue_with(
        "app",
        &[],
        "after: [database]",
    );
    project.rogues.open("broken");
    let host = project.up();
    assert_eq!(project.rogues.started("app"), []);
    assert_mentions(host.perform("app", &[]).response().error("module_unavailable"), &["database"]);

    project.rogues.close("broken");

    host.wait_for_state("app", "ready");
    host.inspect("app");
}

#[test]
fn the_host_announces_both_addresses_on_stdout_and_nothing_else() {
    let project = Project::new().rogue("shop", &["say=hello"]);
    let host = project.up();
    let (socket, port) = (host.status()["socket"].take(), host.tcp.endpoint.port());
    project.lf("down").exits(0);

    let output = host.process.wait().exits(0);
    assert_eq!(
        output.stdout,
        format!("listening unix:{}\nlistening {port}\n", socket.as_str().unwrap())
    );
    assert_mentions(output.stderr, &["lf call shop"]);
}

#[test]
fn a_long_path_with_spaces_and_accents_works() {
    let folder = "dossier à côté ".repeat(12);
    let project = Project::in_folder(folder.trim()).config("").rogue("shop", &[]).bundled();
    assert!(project.path("").as_os_str().len() > 200);
    let host = project.up();

    assert_eq!(host.inspect("shop")["cwd"], json!(project.path("externals/shop")));
    project.lf("call acme_crm listEntryPoints").exits(0);
}
