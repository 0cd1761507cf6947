//! How tools become plugins: their names, types, results and errors.

use serde_json::json;

use super::{call, received, with_mock};
use crate::harness::{Host, Project, assert_mentions, assert_omits};

#[test]
fn servers_of_both_revisions_answer() {
    for (mode, revision, handshakes) in
        [("old", "2025-11-25", 1), ("brittle", "2025-11-25", 1), ("current", "2026-07-28", 0)]
    {
        let project = with_mock(&format!("env: {{MODE: {mode}}}"), "");
        let host = project.up();
        assert_eq!(call(&host, "getUser", json!({})).result(), json!({"text": "getUser"}));
        assert_mentions(host.call("m", "manifest", json!({})).result(), &[revision]);
        assert_eq!(received(&project, r#""initialize""#), handshakes, "{mode}");
    }
}

#[test]
fn noise_on_stdout_goes_to_the_log() {
    let project = with_mock("env: {MODE: noisy}", "");
    let host = project.up();
    assert_eq!(call(&host, "getUser", json!({})).result()["text"], "getUser");
    for line in ["Starting up…", "listening 1", r#"{"level":30,"msg":"ready"}"#, "working..."] {
        host.process.logged(&format!("stdout: {line}"));
    }
    assert_eq!(received(&project, r#""error""#), 0);
}

#[test]
fn each_tool_gets_a_name_that_leads_to_no_other() {
    let project = with_mock("", "");
    let host = project.up();
    for (plugin, tool) in [
        ("getUser", "getUser"),
        ("get-user_2", "get-user"),
        ("get_user_3", "get_user"),
        ("a_b_c", "a b/c"),
    ] {
        assert_eq!(call(&host, plugin, json!({})).result()["text"], tool);
    }
    call(&host, "get_user", json!({})).error("bad_request");
    host.process.logged(r#"the tool "a b/c" is the plugin `a_b_c`"#);
}

#[test]
fn results_keep_their_digits_and_their_content() {
    let project = with_mock("", "");
    let host = project.up();
    let arguments = r#"{"z":12345678901234567890123,"a":[1.10,-0.5,null],"é":"\n"}"#;
    let mirrored = call(&host, "mirror", serde_json::from_str(arguments).unwrap());
    assert_mentions(mirrored.body, &[arguments]);

    let media = call(&host, "media", json!({})).result();
    assert_eq!((&media["text"], &media["data"]["file1"]), (&json!("a\nb"), &json!(1)));
    let image = &media["data"]["file2"];
    assert_eq!((&image["contentType"], &image["size"]), (&json!("image/png"), &json!(2)));
    assert_eq!(
        media["records"],
        json!([{"type": "resource_link", "uri": "file:///x", "name": "x"}])
    );
}

#[test]
fn an_error_says_whether_the_tool_may_have_run() {
    let project = with_mock("", "");
    let host = project.up();
    for (tool, code, words) in [
        ("fail", "tool_error", "it is raining"),
        ("refuse", "bad_request", "no such city"),
        ("crash", "transport", "out of disk; the tool may have run"),
        ("garble", "transport", "not valid JSON-RPC"),
    ] {
        let error = call(&host, tool, json!({})).error(code);
        assert_mentions(&error["message"], &[words]);
        assert_eq!(error["retryable"], false);
        assert_eq!(received(&project, &format!(r#""name":"{tool}""#)), 1);
    }
    // The clients, and so the commands, take that code for an unknown outcome.
    project.lf(r#"call m invokePlugin '{"name": "crash"}'"#).exits(3);
}

#[test]
fn arguments_are_checked_and_typed() {
    let project = with_mock("", "");
    let host = project.up();
    assert_mentions(call(&host, "typed", json!({})).error("bad_request"), &["config.city"]);
    let mistyped = call(&host, "typed", json!({"city": "Oslo", "days": "2"}));
    assert_mentions(mistyped.error("bad_request"), &["config.days"]);
    assert_eq!(received(&project, "tools/call"), 0);
    call(&host, "typed", json!({"city": "Oslo", "note": null})).result();

    assert_mentions(
        project.lf("generate --lang ts --out -").exits(0).stdout,
        &[
            "Where.",
            r#""city": string;"#,
            r#""note": string | null;"#,
            r#""unit"?: "C" | "F";"#,
            r#""stops"?: Array<MTypedConfigStops>;"#,
            r#""degrees": number;"#,
        ],
    );
    let manifest = host.call("m", "manifest", json!({})).result();
    let plugins = manifest["plugins"]["plugins"].as_array().unwrap();
    let readers = plugins.iter().filter(|plugin| plugin["spec"]["effects"]["writes"].is_null());
    assert_eq!(Vec::from_iter(readers.map(|plugin| &plugin["name"])), ["typed"]);
}

#[test]
fn a_changed_list_is_logged_and_a_restart_takes_it() {
    let project = with_mock("", "");
    let host = project.up();
    call(&host, "grow", json!({})).result();
    host.process.logged("tools have changed (added: fresh); `lf restart`");
    call(&host, "fresh", json!({})).error("bad_request");
    project.lf("restart m").exits(0);
    assert_eq!(call(&host, "fresh", json!({})).result()["text"], "fresh");
}

#[test]
fn calls_are_recorded_and_replayed_without_the_server() {
    let project = with_mock("", "");
    let host = Host::adopt(&project, project.spawn("up --record runs.jsonl")).started();
    let live = call(&host, "pid", json!({})).result();
    assert_mentions(project.lf("calls m").exits(0).stdout, &["invokePlugin"]);
    project.lf("down").exits(0);

    let replayed = Project::new().module("m", "replay: runs.jsonl");
    replayed.copy(&project.path("runs.jsonl"), "externals/m/runs.jsonl");
    assert_eq!(call(&replayed.up(), "pid", json!({})).result(), live);
}

#[test]
fn the_bridge_passes_conformance_without_running_a_tool() {
    let project = with_mock("", "");
    project.lf("conformance m").exits(0);
    assert_omits(project.read("externals/m/received"), &["tools/call"]);
}
