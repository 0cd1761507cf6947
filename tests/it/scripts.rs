//! The kinds of file that `module:` takes, and the interpreters that run them.

use serde_json::json;

use crate::harness::{Host, Process, Project, assert_mentions, eventually};

/// A plugin module that answers `text`, in the syntax that goes with the extension of `file`.
fn source(file: &str, text: &str) -> String {
    let typed = if file.ends_with("ts") { ": string" } else { "" };
    let (import, export) = match file.contains(".c") {
        true => ("const { defineModule } = require('@lf/kit')", "module.exports ="),
        false => ("import { defineModule } from '@lf/kit'", "export default"),
    };
    format!(
        "{import};\nconst text{typed} = '{text}';
        {export} defineModule({{ plugins: {{ package: '@a/b', plugins: {{ say: {{ run: () => text }} }} }} }});"
    )
}

fn with_script(file: &str, source: &str) -> Project {
    let yaml = format!("kind: plugin\nmodule: ./{file}\nsandbox: true");
    let project = Project::new().module("script", &yaml);
    project.write(&format!("externals/script/{file}"), source);
    project
}

/// With no package installed, and in the strict sandbox.
fn assert_runs_and_is_watched(project: &Project, file: &str) {
    let host = Host::adopt(project, project.spawn("up --watch")).started();
    let said = || host.call("script", "invokePlugin", json!({"name": "say"})).result();
    assert_eq!(said()["text"], "first", "{file}");
    project.write(&format!("externals/script/{file}"), &source(file, "second"));
    eventually("the edit to be served", || said()["text"] == "second");
}

#[test]
#[ignore = "needs node"]
fn javascript_runs_as_either_kind_of_module() {
    for file in ["main.js", "main.cjs"] {
        let project = with_script(file, &source(file, "first"));
        project.write("externals/script/package.json", r#"{"type": "module"}"#);
        assert_runs_and_is_watched(&project, file);
    }
}

#[test]
#[ignore = "needs the Node that .ci/run installs"]
fn a_recent_node_runs_every_extension() {
    for file in ["main.ts", "main.mts", "main.cts", "main.js", "main.cjs"] {
        let project = with_script(file, &source(file, "first")).with_recent_node();
        assert_runs_and_is_watched(&project, file);
    }
}

#[test]
#[ignore = "needs the Node that .ci/run installs"]
fn a_node_that_cannot_run_typescript_is_named() {
    let project = Project::new().with_recent_node();
    let project = project.env("NODE_OPTIONS", "--no-experimental-strip-types");
    assert_mentions(project.lf("new notes --lang ts").exits(0).stderr, &["Node 22.18"]);
    let said = project.lf("serve-module externals/notes/module.ts").exits(1).stderr;
    assert_mentions(said, &["module.ts", "Node 22.18"]);
}

#[test]
#[ignore = "needs python3"]
fn python_takes_the_nearest_environment_up_to_the_projects_root() {
    let source = "import sys, lf_kit
print('prefix', sys.prefix)
module = lf_kit.Module('script', package='@a/b')
module.plugin('prefix')(lambda args, ctx: {'text': sys.prefix})";
    let project = with_script("main.py", source);
    for venv in [".venv", "externals/script/.venv"] {
        project.sh(&format!("python3 -m venv --without-pip {venv}"));
        let expected = project.path(venv).display().to_string();
        let answer = project.lf(r#"call script invokePlugin '{"name": "prefix"}'"#).exits(0);
        assert_eq!(answer.json()["text"], expected);

        let mut alone = project.command("serve-module main.py");
        alone.current_dir(project.path("externals/script")).env("PYTHONUNBUFFERED", "1");
        assert_eq!(Process::spawn(&mut alone).line_after("prefix "), expected);
    }
}
