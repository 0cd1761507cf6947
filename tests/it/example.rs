//! The example project and the README's commands run as they are, but for their port.

use std::path::Path;

use serde_json::json;

use crate::harness::{Host, LF, Process, Project, assert_mentions, repository};
use crate::transports::exercise_crm;

/// The README's block of commands that starts with `start`, without that.
fn readme_block(start: &str) -> String {
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    let (_, block) = readme.split_once(&format!("```sh\n{start}")).unwrap();
    block.split_once("```").unwrap().0.into()
}

#[test]
fn the_example_runs_the_bundled_modules() {
    let project = Project::in_folder("clone");
    let example = std::fs::read_to_string(repository("lf.yaml.example")).unwrap();
    assert_mentions(&example, &["\nlisten: 127.0.0.1:4100"]);
    project.write("lf.yaml.example", &example.replace(":4100", ":0"));
    project.copy(&repository("examples/externals"), "examples/externals");

    let commands = readme_block("cargo run --release -- ");
    let host = Host::adopt(&project, project.spawn(commands.lines().next().unwrap())).started();

    exercise_crm(&host.tcp);
    let claimed = host.request("POST", "/v1/listens/welcome/claim", "{}").expect(200).json();
    assert_eq!(claimed["receipts"][0]["event"]["payload"]["Name"], "Vireo Robotics");
    let params =
        json!({"name": "word-count", "config": {"text": "one two three"}, "extractedContext": {}});
    let call = format!("call --config lf.yaml.example text invokePlugin '{params}'");
    assert_mentions(project.lf(&call).exits(0).json(), &["3"]);
}

#[test]
#[ignore = "needs node and curl"]
fn the_quick_start_works() {
    let script = readme_block("cargo install --locked --path .\n")
        .replace("lf up -d", "sed -i 's/^listen: .*/listen: 0/' lf.yaml && lf up -d")
        .replace("http://127.0.0.1:4100", r#"$(grep -o 'http://[^"]*' .lf/host.json)"#);
    let installed = Path::new(LF).parent().unwrap().display();
    let project = Project::in_folder("empty")
        .env("PATH", &format!("{installed}:{}", std::env::var("PATH").unwrap()))
        .env("BROWSER", "true");

    let script = format!("set -e; trap 'lf down' EXIT\n{script}");
    let printed = Process::spawn(&mut project.shell(&script)).wait().exits(0).stdout;

    assert_eq!(printed.matches("Vireo Robotics").count(), 2, "{printed}");
    let is_ready = |line: &str| line.starts_with("shop") && line.contains("ready");
    assert!(printed.lines().any(is_ready), "{printed}");
    assert_mentions(printed, &["/#ticket="]);
}
