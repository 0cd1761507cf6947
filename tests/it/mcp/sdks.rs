//! The protocol's official clients and its conformance suite, against both transports.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Host, LF, Process, Project, repository};

const REVISIONS: [&str; 2] = ["2025-11-25", "2026-07-28"];

/// Runs a program that is told of the host, with a scoped token.
fn run(project: &Project, host: &Host, command: &mut Command) -> Value {
    let token = project.lf("token create agent --module '*'").exits(0).stdout;
    let url = format!("http://127.0.0.1:{}/mcp?write=true", host.tcp.endpoint.port());
    command.env("LF", LF).env("MCP_URL", url).env("MCP_TOKEN", token.trim());
    Process::spawn(command).wait().exits(0).json()
}

/// The script goes into the project, beside a link to the packages that it imports.
fn node(project: &Project, script: &str) -> Command {
    let packages = repository("target/ci-tools/node_modules");
    std::os::unix::fs::symlink(packages, project.path("node_modules")).unwrap();
    std::fs::copy(repository("tests/it/mcp").join(script), project.path(script)).unwrap();
    let mut node = project.program(repository("target/ci-tools/node22/bin/node"));
    node.arg(script);
    node
}

/// What each client's script prints: a report for each transport and revision.
fn expected_reports() -> Value {
    let report = |transport, revision| {
        json!({
            "transport": transport,
            "revision": revision,
            "tools": 16,
            "slug": "hello-there",
            "name": format!("{transport} {revision}"),
            "failure": "not_found",
            "unknownTool": -32602,
        })
    };
    let reports = ["http", "stdio"].map(|transport| REVISIONS.map(|own| report(transport, own)));
    reports.concat().into()
}

#[test]
#[ignore = "needs the TypeScript SDK of MCP"]
fn the_typescript_sdk_uses_both_transports_in_both_revisions() {
    let project = Project::new().bundled();
    let host = project.up();
    assert_eq!(run(&project, &host, &mut node(&project, "client.mjs")), expected_reports());
}

#[test]
#[ignore = "needs the Python SDK of MCP"]
fn the_python_sdk_uses_both_transports_in_both_revisions() {
    let project = Project::new().bundled();
    let host = project.up();
    let mut python = project.program(repository("target/ci-tools/python/bin/python"));
    python.arg(repository("tests/it/mcp/client.py"));
    assert_eq!(run(&project, &host, &mut python), expected_reports());
}

#[test]
#[ignore = "needs the conformance suite of MCP"]
fn the_conformance_scenarios_that_apply_pass() {
    let project = Project::new().bundled();
    let host = project.up();
    let report = run(&project, &host, &mut node(&project, "conformance.mjs"));
    assert_eq!(report["failed"], json!([]));
    assert!(report["passed"].as_u64().unwrap() > 30, "{report}");
}
