//! An MCP server that is a module, as an agent's tools.

use serde_json::json;

use super::{Agent, WRITE, text};
use crate::harness::{Project, assert_mentions, assert_omits, repository};

/// A project whose module `m` is the mock server, with `args` after its script.
fn with_mock(args: &str) -> Project {
    let project = Project::new();
    project.copy(&repository("tests/it/mcp_modules/server.sh"), "externals/m/server.sh");
    project.module("m", &format!("mcp: {{command: sh, args: [server.sh, {args}]}}"))
}

#[test]
fn numbers_keep_their_digits_both_ways() {
    let project = with_mock("");
    let host = project.up();
    let numbers = r#"{"z":12345678901234567890123,"a":[1.10,0.1234567890123456789012]}"#;
    let answer = Agent(&host, WRITE).call("m__mirror", serde_json::from_str(numbers).unwrap());
    assert_mentions(text(&answer, 0), &[numbers]);
}

#[test]
fn the_keys_in_a_servers_arguments_are_masked() {
    let project = with_mock("--api-key, after-option, --token=after-equals, --root, some-folder");
    let host = project.up();
    let echo = json!({"said": "after-option after-equals some-folder"});
    let said = Agent(&host, WRITE).result("m__mirror", echo)["data"]["said"].take();
    assert_eq!(said, "[secret] [secret] some-folder");
}

#[test]
fn a_server_that_fails_to_start_shows_no_key() {
    let script = "echo refused $SHOP_TOKEN >&2; exit 1";
    let mcp = "mcp: {command: sh, args: [fail.sh], env: {SHOP_TOKEN: typed-in-file}}";
    let project = Project::new().module("m", &format!("{mcp}\nrestart: never"));
    project.write("externals/m/fail.sh", script);
    let host = project.up();
    host.failure_of("m");
    let failure = Agent(&host, WRITE).failure("search", json!({"module": "m"}));
    assert_omits(&failure, &["typed-in-file"]);
    assert_mentions(&failure, &["refused [secret]"]);
}

#[test]
fn a_write_whose_file_cannot_be_stored_is_not_reported_as_failed() {
    let project = with_mock("");
    let host = project.up();
    project.write(".lf/files", "a file where the folder belongs");
    let failure = Agent(&host, WRITE).failure("m__media", json!({}));
    assert_eq!(failure["outcome"], "unknown");
    assert_mentions(&failure, &["the plugin ran", "Do not repeat"]);
}
