//! `lf new`, and the modules that it writes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{
    LF, Process, Project, assert_mentions, assert_omits, in_parallel, repository,
};

/// Writes the adapter `notes` and the plugin `greeter`, and gives the commands that were suggested.
fn both_kinds(project: &Project, lang: &str) -> Vec<String> {
    let said = project.lf(&format!("new notes --lang {lang}")).exits(0).stderr
        + &project.lf(&format!("new greeter --lang {lang} --kind plugin")).exits(0).stderr;
    suggested(&said)
}

fn suggested(said: &str) -> Vec<String> {
    said.lines().filter_map(|line| line.strip_prefix("  ")).map(str::to_owned).collect()
}

/// Types the commands into one shell, and gives what they print. Each must succeed.
fn type_in(project: &Project, commands: &[String]) -> String {
    let script = format!("set -e\nlf() {{ \"$LF\" \"$@\"; }}\n{}", commands.join("\n"));
    Process::spawn(&mut project.shell(&script)).wait().exits(0).stdout
}

fn assert_both_work(project: &Project, commands: &[String]) {
    let printed = type_in(project, commands);
    assert_mentions(&printed, &[r#""externalId":"1""#, "Hello, world!", "PASS"]);
    assert_omits(&printed, &["FAIL"]);

    let host = project.up();
    let greet = project.lf("catalog greeter --json").exits(0).json()["plugins"][0].take();
    assert_eq!(greet["spec"]["output"], json!({"kind": "value", "type": "text"}));
    let call = |method, params| host.call("notes", method, params);
    let write = |fields| json!({"recordType": "Note", "externalId": "1", "fields": fields});
    let note = json!({"recordType": "Note", "externalId": "1"});
    let position = json!({"identity": {"kind": "stable", "recordId": "1"}});
    let read = |field| call("getFieldValue", json!({"position": position, "fieldId": field}));
    let list = json!({"position": position, "fieldId": "Note", "direction": "outgoing"});

    assert_eq!(read("Title").result(), "Hello", "a record outlives its process");
    assert_eq!(read("Body").result(), Value::Null);
    in_parallel(2, |n| call("updateRecord", write(json!({["Title", "Body"][n]: "é"}))).result());
    let both = json!({"Title": "é", "Body": "é"});
    assert_eq!(call("readRecord", note.clone()).result(), both);
    let listed = call("getRelated", list.clone()).result();
    assert_eq!(
        listed[0]["position"]["identity"],
        json!({"kind": "stable", "recordId": "1", "data": both})
    );

    for (fields, path) in
        [(json!({"Tilte": ""}), "fields.Tilte"), (json!({"Body": 7}), "fields.Body")]
    {
        assert_mentions(call("createRecord", write(fields)).error("bad_request"), &[path]);
    }
    let other = json!({"recordType": "Company", "externalId": "1"});
    assert_mentions(call("readRecord", other).error("bad_request"), &["recordType"]);

    call("deleteRecord", note.clone()).result();
    assert_eq!(call("readRecord", note).result(), Value::Null);
    assert_eq!(call("updateRecord", write(json!({}))).result(), json!({"notFound": true}));
    assert_eq!(call("getRelated", list).result(), json!([]));
}

#[test]
#[ignore = "needs node, and the tsc that .ci/run installs"]
fn the_node_templates_work() {
    assert_node_templates_work(&Project::new(), "node", "jsconfig.json");
}

#[test]
#[ignore = "needs the Node and the tsc that .ci/run installs"]
fn the_typescript_templates_work() {
    assert_node_templates_work(&Project::new().with_recent_node(), "ts", "tsconfig.json");
}

/// They also have tests, and pass the type check that their editor's configuration sets up.
fn assert_node_templates_work(project: &Project, lang: &str, config: &str) {
    let commands = both_kinds(project, lang);
    let (tests, commands): (Vec<_>, Vec<_>) =
        commands.into_iter().partition(|command| command.contains("--test"));
    assert_mentions(type_in(project, &tests), &["a note is stored", "greets by name"]);
    assert_both_work(project, &commands);
    let tools = repository("target/ci-tools/node_modules");
    for module in ["externals/notes", "externals/greeter"].map(|module| project.path(module)) {
        symlink(tools.join("@types"), module.join("node_modules/@types")).unwrap();
        let mut tsc = project.program(tools.join(".bin/tsc"));
        Process::spawn(tsc.arg("--project").arg(module.join(config))).wait().exits(0);
    }
}

/// The first example in `language` on the manual's page about testing.
fn manual_example(language: &str) -> String {
    let page = fs::read_to_string(repository("docs/testing.md")).unwrap();
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0.into()
}

#[test]
#[ignore = "needs node"]
fn the_manuals_node_test_passes() {
    let project = Project::new();
    project.lf("new notes --lang node").exits(0);
    project.write("externals/notes/manual.test.mjs", &manual_example("js"));
    let printed = type_in(&project, &["cd externals/notes && node --test".into()]);
    assert_mentions(printed, &["posted and announced"]);
}

#[test]
#[ignore = "needs python3"]
fn the_python_templates_work() {
    let project = Project::new();
    let (tests, commands): (Vec<_>, Vec<_>) = both_kinds(&project, "python")
        .into_iter()
        .partition(|command| command.contains("unittest"));
    let tests: Vec<_> = tests.iter().map(|command| format!("{command} 2>&1")).collect();
    assert_mentions(type_in(&project, &tests), &["Ran 3 tests", "Ran 2 tests"]);
    assert_both_work(&project, &commands);
}

/// Both modules are built in this repository's target folder, where most dependencies are compiled
/// already. Both are written before either is built, so that cargo does not rebuild the kit.
#[test]
#[ignore = "needs cargo, and a minute to build the kit"]
fn the_rust_templates_work() {
    let project = Project::new();
    let (builds, commands): (Vec<_>, Vec<_>) =
        both_kinds(&project, "rust").into_iter().partition(|command| command.contains("cargo "));
    assert_eq!(builds[0], "(cd externals/notes && cargo build --target-dir target)");
    let target = Path::new(LF).ancestors().nth(2).unwrap();
    for name in ["notes", "greeter"] {
        let module = project.path(&format!("externals/{name}"));
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--offline", "--target-dir"]).arg(target).current_dir(&module);
        let built = cargo.output().unwrap();
        let said = String::from_utf8_lossy(&built.stderr);
        assert!(built.status.success(), "{said}");
        assert_omits(said, &["warning"]);
        symlink(target, module.join("target")).unwrap();
    }
    project.write("externals/notes/tests/manual.rs", &manual_example("rust"));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--offline", "--target-dir"]).arg(target);
    let tested = cargo.current_dir(project.path("externals/notes")).output().unwrap();
    assert!(tested.status.success(), "{}", String::from_utf8_lossy(&tested.stderr));
    assert_mentions(String::from_utf8_lossy(&tested.stdout), &["3 passed", "1 passed"]);
    assert_both_work(&project, &commands);
}

#[test]
#[ignore = "needs python3"]
fn outside_a_project_it_starts_one_in_a_folder_of_its_own() {
    let folder = Project::in_folder("empty");
    let said = folder.lf("new null --lang python --kind plugin").exits(0).stderr;
    assert_mentions(&said, &["null/lf.yaml", "null/externals/null/module.py"]);
    assert_mentions(type_in(&folder, &suggested(&said)[..2]), &["Hello, world!"]);
    assert_eq!(entries(&folder, ""), ["null"]);
    assert_mentions(folder.lf("new null --lang node").exits(1).stderr, &["already exists"]);
}

#[test]
fn it_goes_in_the_folder_that_the_project_names() {
    let project = Project::new().config("externals: my modules");
    assert_mentions(project.lf("new notes --lang rust").exits(2).stderr, &["is not a folder"]);
    fs::create_dir(project.path("my modules")).unwrap();

    let said = project.lf("new notes --lang rust --config lf.yaml").exits(0).stderr;
    assert_mentions(&said, &["(cd 'my modules/notes' &&", "lf --config lf.yaml call notes"]);
    assert_omits(said, &["reload"]);
    assert_eq!(entries(&project, "my modules"), ["notes"]);
    assert!(!project.path("externals").exists());
}

#[test]
fn a_running_host_is_to_be_reloaded() {
    let project = Project::new();
    let _host = project.up();
    assert_mentions(project.lf("new notes --lang node").exits(0).stderr, &["lf reload"]);
}

#[test]
fn a_bad_or_taken_name_is_refused_and_nothing_is_written() {
    let project = Project::new();
    project.write("externals/crm/lf-external.yaml", "name: acme_crm\nmodule: '@lf/acme-crm'");
    project.write("externals/draft/module.mjs", "mine");
    let refused = |name: &str, status, why| {
        let said = project.lf(&format!("new {name} --lang node")).exits(status).stderr;
        assert_mentions(said, &[why]);
    };

    for name in ["My-Notes", "../notes", "''", "1st"] {
        refused(name, 2, "not a valid name");
    }
    refused("callback", 2, "reserved");
    refused("acme_crm", 1, "is taken by");
    refused("draft", 1, "already exists");
    refused(&"n".repeat(300), 1, "cannot write");
    refused("notes --config nowhere.yaml", 2, "no such file");
    assert_eq!(entries(&project, "externals"), ["crm", "draft"]);
    assert_eq!(project.read("externals/draft/module.mjs"), "mine");
}

fn entries(project: &Project, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(project.path(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
