//! What people write under `mcp`, and paste there from other clients' files.

use serde_json::json;

use super::call;
use crate::harness::{Project, assert_mentions, repository};

#[test]
fn an_entry_of_mcp_servers_can_be_pasted() {
    let project = Project::new().env("WHERE", "eu").module(
        "m",
        r#"mcp: {
  "type": "stdio",
  "command": "./my servers/run",
  "args": ["a b", 007, "${WHERE}"],
  "env": {"REGION": "${WHERE}", "CACHE": "{lf}/cache", "DEBUG": true},
  "cwd": "my servers"
}"#,
    );
    let folder = "externals/m/my servers";
    project.copy(&repository("tests/it/mcp_modules/server.sh"), &format!("{folder}/server.sh"));
    project
        .write(&format!("{folder}/run"), "#!/bin/sh\nexport ARGS=\"$1,$2,$3\"\nexec sh server.sh");
    project.sh(&format!("chmod +x '{folder}/run'"));
    project.lf("check").exits(0);
    call(&project.up(), "env", json!({})).error("bad_request");
    assert_mentions(
        project.read(&format!("{folder}/environment")),
        &["ARGS=a b,007,eu\n", "REGION=eu\n", "/.lf/externals/m/cache\n", "DEBUG=true\n"],
    );
}

#[test]
fn mistakes_are_refused_with_advice() {
    let url = "url: 'https://mcp.example/mcp'";
    for (keys, advice) in [
        ("mcp: {}", "add the server's `command`, or its `url`"),
        ("mcp: npx server", "mapping"),
        ("mcp: {command: no-such-program}", "mcp: `no-such-program` was not found on PATH"),
        ("mcp: {command: sh}\ncommand: sh", "conflicts with `command`"),
        (&format!("mcp: {{command: sh, {url}}}"), "mcp.url: conflicts with `command`"),
        ("mcp: {mcpServers: {a: {command: sh}}}", "a module is one server"),
        ("command: sh\nargs: [a]", "put both keys under `mcp`"),
        ("mcp: {command: sh, timeout: 60}", "write `callTimeout`"),
        ("mcp: {command: sh, headers: {a: b}}", "applies only to a server with `url`"),
        ("mcp: {command: sh, cwd: nowhere}", "there is no folder"),
        ("mcp: {command: sh, args: ['--key={install.key}']}", "can read a process's arguments"),
        ("mcp: {command: sh, env: {KEY: {install.key}}}", "put the value in quotes"),
        ("mcp: {command: sh, env: {KEY: '{install.key'}}", "write `{install.NAME}`"),
        ("mcp: {command: sh, limits: [{calls: 1}]}", "give `calls` and `per`"),
        ("mcp: {command: sh}\nauth: {kind: bearer, field: a}", "does not reach an MCP server"),
        (&format!("mcp: {{type: sse, {url}}}"), "the old HTTP+SSE transport"),
        (&format!("mcp: {{{url}, env: {{A: b}}}}"), "applies only to a server with `command`"),
        (&format!("mcp: {{{url}, headers: {{Mcp-Session-Id: a}}}}"), "lf sets this header"),
        (&format!("mcp: {{{url}, headers: {{A: \"b\\nc\"}}}}"), "control character"),
        ("mcp: {url: 'http://mcp.example', headers: {A: b}}", "never sent over plain HTTP"),
        ("mcp: {url: 'http://mcp.example?key={install.key}'}", "never sent over plain HTTP"),
    ] {
        let refused = Project::new().module("m", keys).lf("check").exits(2);
        assert_mentions(refused.stderr, &[advice]);
    }
}
