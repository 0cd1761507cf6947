//! MCP servers as modules, through `@lf/mcp-bridge`.

mod config;
mod reference;
mod remote;
mod supervised;
mod tools;

use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::harness::{Host, Pending, Project, Response, eventually, repository};

/// A project whose module `m` is the server of `server.sh`. `mcp` has further keys under that key,
/// and `keys` those beside it.
fn with_mock(mcp: &str, keys: &str) -> Project {
    let project = Project::new();
    project.copy(&repository("tests/it/mcp_modules/server.sh"), "externals/m/server.sh");
    project.module("m", &format!("mcp: {{command: sh, args: [server.sh], {mcp}}}\n{keys}"))
}

fn start(host: &Host, tool: &str, arguments: Value) -> Pending {
    host.start_call("m", "invokePlugin", json!({"name": tool, "config": arguments}))
}

fn call(host: &Host, tool: &str, arguments: Value) -> Response {
    start(host, tool, arguments).response()
}

/// How many of the messages that the mock's processes have received hold `text`.
fn received(project: &Project, text: &str) -> usize {
    let all = std::fs::read_to_string(project.path("externals/m/received")).unwrap_or_default();
    all.lines().filter(|line| line.contains(text)).count()
}

/// Starts a call that the mock never answers, and waits until the mock has it.
fn hang(host: &Host, project: &Project) -> Pending {
    let pending = start(host, "hang", json!({}));
    eventually("the server has the call", || received(project, r#""name":"hang""#) > 0);
    pending
}

/// The mock's process that answers now.
fn server_pid(host: &Host) -> Pid {
    let answer = call(host, "pid", json!({})).result();
    Pid::from_raw(answer["text"].as_str().unwrap().parse().unwrap())
}
