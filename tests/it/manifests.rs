//! A module is ready only once the host has accepted its manifest.

use serde_json::{Value, json};

use crate::harness::{Project, assert_mentions};

fn with_manifest(changes: &Value) -> Project {
    Project::new().rogue("shop", &[&format!("manifest={changes}")])
}

#[track_caller]
fn assert_refused(changes: Value, reason: &[&str]) {
    let project = with_manifest(&changes);
    let host = project.up();
    assert_mentions(host.failure_of("shop"), reason);
    host.perform("shop", &[]).response().error("module_unavailable");
    assert_eq!(project.rogues.calls("shop", "echo"), 0);
}

#[test]
fn another_version_is_refused_naming_both() {
    assert_refused(
        json!({"protocolVersion": 1}),
        &["adapter protocol", "version 1", "2.0 to 2.10"],
    );
}

#[test]
fn a_later_minor_is_refused_naming_both() {
    assert_refused(json!({"protocolMinor": 11}), &["adapter protocol", "2.11", "2.10"]);
}

#[test]
fn another_modules_name_is_refused_naming_both() {
    assert_refused(json!({"adapterType": "warehouse"}), &["warehouse", "shop"]);
}

#[test]
fn a_declaration_without_its_method_is_refused() {
    assert_refused(json!({"poll": {"intervalSeconds": 60}}), &["poll", "methods"]);
}

#[test]
fn a_misshapen_manifest_is_refused_naming_the_path() {
    assert_refused(json!({"methods": ["echo", 7]}), &["manifest", "methods[1]"]);
}

#[test]
fn the_latest_known_minor_and_unknown_keys_are_accepted() {
    let project = with_manifest(&json!({"protocolMinor": 3, "mascot": "owl"}));
    assert_eq!(project.up().call("shop", "manifest", json!({})).result()["mascot"], "owl");
}

#[test]
fn a_later_minor_is_refused_by_the_modules_name_wherever_it_runs() {
    let step = r#"manifest={"protocolMinor":11}"#;
    let core = r#"manifest={"protocolMinor":11,"kind":"core","slot":"limiter"}"#;
    let remote = Project::new();
    let process = remote.standalone_rogue("shop", &[step], &[("PORT", "0")]);
    let url = format!("url: http://127.0.0.1:{}", process.line_after("listening "));
    for project in [
        Project::new().rogue("shop", &[step]),
        remote.module("shop", &url),
        Project::new().config("core: {limiter: shop}").rogue_with("shop", &[core], "kind: core"),
    ] {
        let report = project.lf("conformance shop").exits(1).stdout;
        assert_mentions(report, &["`shop` to speak adapter protocol 2.0 to 2.10", "2.11"]);
        let up = project.spawn("up");
        assert_mentions(up.logged("2.11"), &["shop", "2.0 to 2.10"]);
    }
}
