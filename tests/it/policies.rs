//! `restart` policies, and how `lf check` validates the supervision keys.

use crate::harness::{Project, assert_mentions, eventually};

#[test]
fn each_policy_meets_each_kind_of_exit() {
    let cases = [
        ("restart: on-failure", 0, "stopped"),
        ("restart: on-failure", 1, "ready"),
        ("restart: on-failure\nstart: lazy", 0, "idle"),
        ("restart: never", 0, "stopped"),
        ("restart: never", 1, "failed"),
        ("restart: never\nstart: lazy", 1, "failed"),
    ];
    let project = Project::new();
    for (index, (yaml, ..)) in cases.iter().enumerate() {
        project.rewrite(&format!("m{index}"), &[], yaml);
    }
    let host = project.up();

    for (index, (yaml, code, state)) in cases.into_iter().enumerate() {
        let name = format!("m{index}");
        let earlier = project.rogues.started(&name).len() - project.rogues.alive(&name).len();
        host.perform(&name, &[&format!("exit={code}")]).response().error("transport");

        eventually("the exit is seen", || host.module(&name).get("lastExit").is_some());
        host.wait_for_state(&name, state);
        let starts = if state == "ready" { 2 } else { 1 };
        assert_eq!(project.rogues.started(&name).len() - earlier, starts, "{yaml}");
    }
}

#[test]
fn a_failed_module_says_why_until_it_is_started_or_changed() {
    let project = Project::new().rogue_with("shop", &[], "restart: never");
    let host = project.up();
    let crash = || {
        host.perform("shop", &["exit=7"]).response().error("transport");
        assert_mentions(&host.wait_for_state("shop", "failed")["error"], &["code 7"]);
    };

    crash();
    let error = host.perform("shop", &[]).response().error("module_unavailable");
    assert_eq!(error["dispatched"], false);
    assert_mentions(&error["message"], &["code 7", "lf start shop"]);
    project.lf("reload").exits(0);
    assert_eq!(host.module("shop")["state"], "failed");

    project.lf("start shop").exits(0);
    crash();

    project.rewrite("shop", &[], "restart: never\nenv: {MENDED: 1}");
    project.lf("reload").exits(0);
    assert_eq!(host.inspect("shop")["env"]["MENDED"], "1");
}

#[test]
fn a_first_start_that_fails_is_not_repeated_under_never() {
    let project = Project::new().rogue_with("shop", &["exit=7"], "restart: never");
    let host = project.up();

    host.wait_for_state("shop", "failed");

    assert_mentions(project.lf("start shop").exits(1).stderr, &["code 7"]);
    assert_eq!(project.rogues.started("shop").len(), 2);
}

#[test]
fn check_names_the_file_the_key_and_what_would_do() {
    for (yaml, parts) in [
        ("start: lasy", ["start", "lazy"]),
        ("restart: on_failure", ["restart", "on-failure"]),
        ("replicas: 0", ["replicas", "from 1"]),
        ("replicas: 1.5", ["replicas", "whole number"]),
        ("replicas: 100000", ["replicas", "256"]),
        ("overlap: sometimes", ["overlap", "`false`"]),
        ("health: often", ["health", "`false`"]),
        ("health: {every: 0}", ["health.every", "zero"]),
        ("health: {timeout: soon}", ["health.timeout", "soon"]),
        ("health: {failures: -1}", ["health.failures", "from 1"]),
        ("health: {evry: 1s}", ["evry", "every"]),
        ("resources: {memory: lots}", ["resources.memory", "lots"]),
        ("resources: {memory: 0}", ["resources.memory", "zero"]),
        ("resources: {openFiles: 3}", ["resources.openFiles", "from 16"]),
    ] {
        let problem = Project::new().rogue_with("shop", &[], yaml).lf("check").exits(2).stderr;
        assert_mentions(&problem, &["shop/lf-external.yaml"]);
        assert_mentions(&problem, &parts);
    }
}

#[test]
fn check_refuses_replicas_of_a_module_that_has_no_process() {
    let project = Project::new().module("shop", "url: unix:/nowhere.sock\nreplicas: 2");
    assert_mentions(project.lf("check").exits(2).stderr, &["replicas", "url"]);
}
