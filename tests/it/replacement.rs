//! One instance replaces another, or fails to, and no call is lost.

use std::fs;

use crate::harness::{Project, assert_mentions, assert_omits, eventually, procfs};

#[test]
fn a_hundred_restarts_and_reloads_under_64_callers_lose_no_call_and_run_none_twice() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();

    host.under_load(&project, "shop", 64, || {
        for edition in 0..50 {
            host.request("POST", "/v1/modules/shop/restart", "").expect(200);
            project.rewrite("shop", &[], &format!("env: {{EDITION: {edition}}}"));
            host.request("POST", "/v1/reload", "").expect(200);
        }
    });

    assert_eq!(project.rogues.started("shop").len(), 101);
    assert_eq!(project.rogues.alive("shop"), [host.pid_of("shop")]);
    assert_eq!(host.inspect("shop")["env"]["EDITION"], "49");
}

#[test]
fn reloads_that_fail_under_load_leave_the_old_instance_and_lose_no_call() {
    let project = Project::new().rogue("shop", &[]);
    let host = project.up();
    let old = host.pid_of("shop");

    host.under_load(&project, "shop", 8, || {
        project.rewrite("shop", &[], "env: [");
        assert_mentions(project.lf("reload").exits(2).stderr, &["shop/lf-external.yaml"]);
        project.rewrite("shop", &["hang"], "startTimeout: 200ms");
        assert_mentions(project.lf("reload").exits(1).stderr, &["shop", "startTimeout"]);
        project.rewrite("shop", &["warn=no database", "exit=1"], "");
        assert_mentions(project.lf("reload").exits(1).stderr, &["shop", "no database"]);
    });

    eventually("only the old copy is left", || project.rogues.alive("shop") == [old]);
    assert_eq!(project.rogues.signals("shop").iter().find(|(pid, _)| *pid == old), None);
}

#[test]
fn a_module_that_cannot_run_twice_is_told_of_overlap_and_that_mends_it() {
    let project = Project::new().rogue("shop", &["singleton"]);
    let host = project.up();
    let old = host.pid_of("shop");

    let refusal = project.lf("restart shop").exits(1).stderr;

    assert_mentions(refusal, &["another instance is running", "serves on", "`overlap: false`"]);
    assert_eq!(host.inspect("shop")["pid"], old.as_raw());

    project.rewrite("shop", &["singleton"], "overlap: false");
    project.lf("reload").exits(0);
    assert_ne!(host.pid_of("shop"), old);
    assert_eq!(host.module("shop").get("error"), None);
}

#[test]
fn without_overlap_two_never_run_and_no_call_is_lost() {
    let project =
        Project::new().rogue_with("shop", &["singleton", "on-term=pause=20"], "overlap: false");
    let host = project.up();

    host.under_load(&project, "shop", 16, || {
        for _ in 0..10 {
            host.request("POST", "/v1/modules/shop/restart", "").expect(200);
        }
    });

    assert_eq!(project.rogues.started("shop").len(), 11);
    assert_eq!(project.rogues.details("shop", "duplicate").len(), 0);
}

#[test]
fn without_overlap_new_calls_wait_while_the_old_instance_finishes() {
    let project = Project::new().rogue_with("shop", &["singleton"], "overlap: false");
    let host = project.up();
    let old = host.pid_of("shop");
    let held = host.hold(&project, "shop", "finish");

    let restart = project.spawn("restart shop");
    host.wait_for_state("shop", "starting");
    let waiting = host.start_call("shop", "inspect", serde_json::json!({}));
    host.assert_call_waits("shop");
    assert_eq!(project.rogues.started("shop"), [old]);
    project.rogues.open("finish");

    held.response().result();
    assert_ne!(waiting.response().result()["pid"], old.as_raw());
    restart.wait().exits(0);
}

#[test]
fn without_overlap_a_failed_reload_brings_back_the_old_configuration() {
    let project =
        Project::new().rogue_with("shop", &["singleton"], "overlap: false\nenv: {EDITION: 1}");
    let host = project.up();
    project.rewrite("shop", &["singleton", "exit=3"], "overlap: false\nenv: {EDITION: 2}");

    host.under_load(&project, "shop", 8, || {
        let refusal = project.lf("reload").exits(1).stderr;
        assert_mentions(&refusal, &["code 3"]);
        assert_omits(&refusal, &["overlap"]);
    });

    assert_eq!(host.inspect("shop")["env"]["EDITION"], "1");
    assert_eq!(project.rogues.details("shop", "duplicate").len(), 0);
    // The files still differ from what runs, so the next reload tries again.
    project.lf("reload").exits(1);
}

#[test]
fn a_replaced_instance_drains_past_the_drain_timeout() {
    let project = Project::new().config("drainTimeout: 20ms").rogue("shop", &[]);
    let host = project.up();
    let old = host.pid_of("shop");
    let call = host.hold(&project, "shop", "replaced");

    let restart = project.spawn("restart shop");
    eventually("the new instance answers", || host.inspect("shop")["pid"] != old.as_raw());
    // When this later and longer deadline has passed on the host, so has the drain timeout.
    host.perform("shop?timeout=400ms", &["await=replaced"]).response().error("timeout");
    project.rogues.open("replaced");

    call.response().result();
    restart.wait().exits(0);
    assert!(!procfs::is_alive(old));
}

#[test]
fn a_stop_cuts_a_replaced_instances_drain_short() {
    let project = Project::new().config("drainTimeout: 20ms").rogue("shop", &[]);
    let host = project.up();
    let old = host.pid_of("shop");
    let call = host.hold(&project, "shop", "never");
    let _restart = project.spawn("restart shop");
    eventually("the new instance answers", || host.inspect("shop")["pid"] != old.as_raw());

    project.lf("stop shop").exits(0);

    assert_eq!(call.response().error("transport")["dispatched"], true);
    assert_eq!(project.rogues.alive("shop"), []);
}

#[test]
fn service_returns_after_a_cleaner_deletes_the_socket() {
    // Without keep-alive, the very next call needs the socket.
    let project = Project::new().rogue("called", &["http10"]).rogue_with(
        "probed",
        &["http10"],
        "health: {every: 50ms}",
    );
    let host = project.up();
    let [called, probed] = ["called", "probed"].map(|name| {
        let pid = host.pid_of(name);
        fs::remove_file(host.inspect(name)["env"]["MODULE_SOCKET"].as_str().unwrap()).unwrap();
        pid
    });

    assert_ne!(host.inspect("called")["pid"], called.as_raw());
    eventually("both old copies are gone", || ![called, probed].into_iter().any(procfs::is_alive));
    host.inspect("probed");
}

#[test]
fn service_returns_after_a_cleaner_deletes_the_whole_folder_of_sockets() {
    let project = Project::new().rogue("shop", &["http10"]);
    let host = project.up();
    let old = host.pid_of("shop");

    for folder in project.runtime_folder().read_dir().unwrap() {
        fs::remove_dir_all(folder.unwrap().path()).unwrap();
    }

    assert_ne!(host.tcp.inspect("shop")["pid"], old.as_raw());
}
