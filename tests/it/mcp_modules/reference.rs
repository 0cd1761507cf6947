//! The reference servers, and a server on the official SDK.

use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{call, start};
use crate::harness::procfs::{descendants, is_alive};
use crate::harness::{
    Host, Process, Project, assert_mentions, assert_omits, eventually, repository,
};

/// Stands in for `npm install`, with the packages of `.ci/run`.
fn with_packages() -> Project {
    let project = Project::new().with_recent_node();
    symlink(repository("target/ci-tools/node_modules"), project.path("node_modules")).unwrap();
    project
}

fn use_everything(host: &Host) {
    assert_eq!(call(host, "echo", json!({"message": "é\n"})).result()["text"], "Echo: é\n");
    assert_mentions(call(host, "getSum", json!({"a": 2, "b": 0.5})).result(), &["2.5"]);
    let weather = call(host, "get-structured-content", json!({"location": "Chicago"})).result();
    assert!(weather["data"]["temperature"].is_number(), "{weather}");
    let image = call(host, "get-tiny-image", json!({})).result();
    assert_eq!(image["data"]["file1"]["contentType"], "image/png");
    call(host, "get-structured-content", json!({"location": "Atlantis"})).error("tool_error");
}

#[test]
#[ignore = "needs the Node and the MCP servers that .ci/run installs"]
fn everything_runs_through_npx_and_is_typed() {
    let mcp =
        "{command: npx, args: [--offline, mcp-server-everything], env: {KEY: '{install.key}'}}";
    let project =
        with_packages().module("m", &format!("mcp: {mcp}")).secrets("m: {module: m, key: k3y}");
    let host = project.up();
    use_everything(&host);
    let environment = call(&host, "get-env", json!({})).result()["text"].take();
    assert_mentions(environment.as_str().unwrap(), &[r#""KEY": "k3y""#]);
    assert_omits(environment, &["LF_HOST_TOKEN", "MODULE_TOKEN"]);

    project.copy(&repository("clients/node"), "app/node_modules/@lf/client");
    project.lf("generate --lang ts --out app/lf-types.mts").exits(0);
    project.write(
        "app/main.mts",
        r#"import { Client } from "@lf/client";
import { typed } from "./lf-types.mjs";
const m = typed(await Client.discover()).module("m");
const weather = await m.plugin("getStructuredContent", { location: "Chicago" });
export const degrees: number | undefined = weather.data?.temperature;
// @ts-expect-error
await m.plugin("getStructuredContent", { location: "Atlantis" });
// @ts-expect-error
await m.plugin("get-sum", { a: 1 });
"#,
    );
    project
        .sh("node_modules/.bin/tsc --strict --noEmit --module nodenext --types node app/main.mts");

    let processes = descendants(host.pid_of("m"));
    assert!(processes.len() > 1, "npx has a child");
    project.lf("stop m").exits(0);
    assert!(!processes.into_iter().any(is_alive));
}

#[test]
#[ignore = "needs the Node and the MCP servers that .ci/run installs"]
fn everything_over_http_is_killed_during_a_call_and_comes_back() {
    let project = with_packages();
    // Given a port, it would listen on every address.
    let socket = project.path("mcp.sock");
    let serve = |project: &Project| {
        let mut command = project.program("node_modules/.bin/mcp-server-everything");
        let server = Process::spawn(command.arg("streamableHttp").env("PORT", &socket));
        eventually("it listens", || server.stderr().contains("listening"));
        server
    };
    let server = serve(&project);
    let url = format!("http+unix://{}/mcp", socket.display().to_string().replace('/', "%2F"));
    let project = project.module("m", &format!("mcp: {{url: '{url}'}}\nhealth: false"));
    let host = project.up();
    use_everything(&host);

    let posts = || server.stdout().matches("Received MCP POST request").count();
    let before = posts();
    let pending = start(&host, "trigger-long-running-operation", json!({"duration": 600}));
    eventually("the server has the call", || posts() > before);
    server.signal(Signal::SIGKILL);
    pending.response().error("transport");
    let unsent = call(&host, "echo", json!({"message": ""})).error("server_unavailable");
    assert_eq!(unsent["retryable"], true);

    std::fs::remove_file(&socket).unwrap();
    let _server = serve(&project);
    use_everything(&host);
}

#[test]
#[ignore = "needs Landlock, and the Node and the MCP servers that .ci/run installs"]
fn the_filesystem_server_reaches_only_what_its_sandbox_lists() {
    let keys = "mcp: {command: ../../node_modules/.bin/mcp-server-filesystem, args: [../..]}
sandbox: {read: [../.., ../../node_modules], write: [../../notes]}";
    let project = with_packages().module("m", keys);
    project.write("notes/old.txt", "old");
    let host = project.up();
    let read = |path| call(&host, "read_text_file", json!({"path": project.path(path)}));
    assert_eq!(read("notes/old.txt").result()["data"]["content"], "old");
    let new = json!({"path": project.path("notes/new.txt"), "content": "new"});
    call(&host, "writeFile", new).result();
    assert_eq!(project.read("notes/new.txt"), "new");
    let overwrite =
        call(&host, "writeFile", json!({"path": project.path("lf.yaml"), "content": ""}));
    for refused in [overwrite, read(".lf/api-token")] {
        assert_mentions(refused.error("tool_error"), &["EACCES"]);
    }
}

#[test]
#[ignore = "needs the Node and the MCP SDK that .ci/run installs"]
fn a_server_of_only_the_current_revision_answers_on_both_transports() {
    let project = with_packages();
    project.copy(&repository("tests/it/mcp_modules/current.mjs"), "current.mjs");
    let server = Process::spawn(project.program("node").args(["current.mjs", "http"]));
    let url = format!("http://127.0.0.1:{}/mcp", server.line_after("listening "));
    let project = project
        .module("m", "mcp: {command: node ../../current.mjs}")
        .module("remote", &format!("mcp: {{url: '{url}'}}"));
    let host = project.up();
    for module in ["m", "remote"] {
        assert_mentions(host.call(module, "manifest", json!({})).result(), &["2026-07-28"]);
        // Over HTTP, the server refuses a call that does not repeat this argument in a header.
        let params = json!({"name": "where", "config": {"region": "Île\n"}});
        assert_eq!(host.call(module, "invokePlugin", params).result()["text"], "Île\n");
    }
    call(&host, "grow", json!({})).result();
    host.process.logged("tools have changed (added: fresh)");
}
