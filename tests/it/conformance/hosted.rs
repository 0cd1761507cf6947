//! A project's module, or a bundled one, started with temporary state.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::proxy::Upstream;
use super::{ALL_FLAGS, SECRET, assert_all_ran, named};
use crate::harness::{
    Client, Endpoint, LF, Project, Spy, assert_mentions, assert_omits, example, repository,
};

#[test]
fn the_bundled_modules_pass_with_no_project_and_leave_nothing() {
    let project = Project::in_folder("empty");
    let temporary = project.path("");
    let project = project.env("TMPDIR", temporary.to_str().unwrap());
    for module in ["@lf/acme-crm", "@lf/text"] {
        let args = format!("conformance {module} --json {ALL_FLAGS} --wait-for-push 40");
        assert_all_ran(&project.lf(&args).exits(0).json());
    }
    assert_eq!(temporary.read_dir().unwrap().count(), 0);
    assert_eq!(project.runtime_folder().read_dir().unwrap().count(), 0);
}

#[test]
fn a_running_host_and_its_state_are_left_alone() {
    let project = Project::new().bundled();
    let host = project.up();
    let create =
        r#"call acme_crm createRecord '{"recordType": "Company", "fields": {"Name": "A"}}'"#;
    project.lf(create).exits(0);
    let state = || (host.pid_of("acme_crm"), project.lf("kv list acme_crm --json").exits(0).stdout);
    let before = state();
    let shown = project.lf(&format!("conformance acme_crm {ALL_FLAGS}")).exits(0).stdout;
    assert_mentions(shown, &["company-1, company-2, company-3"]);
    assert_eq!(state(), before);
}

#[test]
fn the_projects_own_store_is_not_started() {
    let spy = Spy::store();
    let project = spy.project(&[]).bundled();
    project.lf(&format!("conformance acme_crm {ALL_FLAGS}")).exits(0);
    assert!(project.rogues.started("spy").is_empty());
}

#[test]
fn a_door_leads_to_the_module_in_its_slot() {
    let manifest = json!({"kind": "core", "name": "eye", "slot": "ocr", "methods": ["ocr.read", "ocr.prices"]});
    let script =
        "echo ${LF_HOST_URL##*:} $LF_HOST_TOKEN >doors; exec $LF serve-module @lf/acme-crm";
    let project = Project::new()
        .config("core: {ocr: eye}")
        .rogue_with("eye", &[&format!("manifest={manifest}")], "kind: core")
        .module(
            "acme_crm",
            &format!("command: {}\nenv: {}", json!(["sh", "-c", script]), json!({"LF": LF})),
        );
    project.rogues.script(
        "eye",
        "ocr.read",
        json!({"ok": true, "result": {"text": "read", "pages": 1}}),
    );
    let run = project.spawn("conformance acme_crm --wait-for-push 40");
    run.logged("waiting up to");
    let doors = project.read("externals/acme_crm/doors");
    let (port, token) = doors.trim().split_once(' ').unwrap();
    let client =
        Client { endpoint: Endpoint::Tcp(port.parse().unwrap()), token: Some(token.into()) };
    let scan = json!({"bytes": "AAEC", "contentType": "image/png", "label": "scan"}).to_string();
    let answer = client.request("POST", "/api/public/adapter/acme_crm/ocr", &scan);
    assert_eq!(answer.expect(200).json()["text"], "read");
    run.signal(Signal::SIGINT);
    assert_mentions(run.wait().exits(1).stderr, &["interrupted"]);
    assert!(project.rogues.alive("eye").is_empty());
}

#[test]
fn a_core_module_that_no_slot_names_is_started() {
    let project = Project::new().module("spare", "kind: core\nmodule: '@lf/memory-limiter'");
    let report = project.lf("conformance spare --json").exits(0).json();
    assert_mentions(json!(named(&report, "PASS")), &["listening", "install", "sigterm"]);
    assert!(!project.path(".lf").exists());
}

/// Adds `text`, whose error for an unknown method says whether the call carried bob's values.
fn reporting_what_calls_carry(project: Project, text: &Upstream) -> Project {
    let manifest = json!({
        "settings": [{"name": "base"}],
        "credentials": [{"name": "key", "kind": "static", "fields": [{"name": "api_key"}]}],
    });
    let url = text.with(move |call| {
        if call.is("manifest") && call.answer().1["ok"] == true {
            let result = call.answer().1["result"].as_object_mut().unwrap();
            result.extend(manifest.as_object().unwrap().clone());
        }
        let carried = json!([call.request["settings"], call.request["credential"]]);
        let sound =
            json!([{"base": "app-0001"}, {"name": "key", "fields": {"api_key": "key-of-bob"}}]);
        let message = format!("{}: {carried}", if carried == sound { "as filed" } else { "other" });
        call.recode("method_not_implemented", json!({"code": "seen", "message": message}));
    });
    project.module("text", &format!("url: {url}\nauth: {{kind: bearer, field: token}}"))
}

#[test]
fn the_files_give_the_secret_the_settings_and_the_credential() {
    let project = Project::new();
    let text = Upstream::serve(&project, "@lf/text", &[]);
    let project = reporting_what_calls_carry(project, &text).secrets(&format!(
        "text: {{external: text, token: {SECRET}, base: app-0001}}\n\
         alice: {{module: text, credential: key, api_key: key-of-alice}}\n\
         bob: {{module: text, credential: key, api_key: key-of-bob}}\n"
    ));
    let report = project.lf("conformance text --using bob --json").exits(1).json();
    assert_eq!(named(&report, "FAIL"), ["unknown-method"]);
    assert_mentions(&report, &["as filed"]);
    assert_omits(&report, &["key-of-bob"]);
    assert_mentions(project.lf("conformance text --using eve").exits(1).stderr, &["eve"]);
}

#[test]
fn the_store_gives_the_install_and_only_a_connection_that_is_named() {
    let project = Project::new();
    let text = Upstream::serve(&project, "@lf/text", &[]);
    let project = reporting_what_calls_carry(project, &text);
    project.lf(&format!("connect text --set token={SECRET} --set base=app-0001")).exits(0);
    project.lf("credential add text --name bob --set api_key=key-of-bob").exits(0);

    let unnamed = project.lf("conformance text").exits(1);
    assert_mentions(unnamed.stderr, &["no credential", "`--using`"]);
    assert_omits(unnamed.stdout, &["as filed"]);
    let named = project.lf("conformance text --using bob").exits(1).stdout;
    assert_mentions(&named, &["as filed"]);
    assert_omits(&named, &["key-of-bob", SECRET]);
    assert_mentions(project.lf("conformance text --using eve").exits(1).stderr, &["eve"]);
}

#[test]
fn a_plugin_is_run_with_the_arguments_given() {
    let run =
        |args: Value| Project::new().lf(&format!("conformance @lf/text --plugin-args '{args}'"));
    run(json!({"text-file": {"text": "é", "ascii": true}})).exits(0);
    assert_mentions(
        run(json!({"slugify": {"text": 7}})).exits(1).stdout,
        &["FAIL plugin-output", "`slugify`"],
    );
    assert_mentions(run(json!({"slugfy": {}})).exits(1).stdout, &["a plugin `slugfy`"]);
}

fn greets(project: Project, source: &str) {
    let report = project.module("greet", source).lf("conformance greet --json").exits(0).json();
    assert_eq!(named(&report, "SKIP"), [""; 0]);
}

fn script_greets(kit: &str, file: &str) {
    let project = Project::new();
    project.copy(
        &repository(&format!("kits/{kit}/examples/{file}")),
        &format!("externals/greet/{file}"),
    );
    greets(project, &format!("module: ./{file}"));
}

#[test]
fn the_rust_kits_example_passes() {
    let program =
        example("rust-greet", &["kits/rust/examples/greet.rs", "kits/rust/src", "protocol/src"]);
    greets(Project::new(), &format!("command: {}", json!([program])));
}

#[test]
#[ignore = "needs node"]
fn the_node_kits_example_passes() {
    script_greets("node", "greet.mjs");
}

#[test]
#[ignore = "needs python3"]
fn the_python_kits_example_passes() {
    script_greets("python", "greet.py");
}
