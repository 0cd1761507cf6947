//! Each slot's module passes its suite over a socket. The suites' own tests are beside them.

use serde_json::json;

use super::named;
use crate::harness::postgres::{CORE, Schema};
use crate::harness::{Project, example};
use crate::models::mock::{self, Mock};

/// Asserts that no check fails, that none of the slot's is skipped, and that `last` is the last.
pub fn passes(project: &Project, module: &str, last: &str) {
    let report = project.lf(&format!("conformance {module} --json")).exits(0).json();
    let (suite, _) = last.split_once('-').unwrap();
    assert!(named(&report, "PASS").contains(&last), "{report:#}");
    assert!(!named(&report, "SKIP").iter().any(|name| name.starts_with(suite)), "{report:#}");
}

#[test]
fn the_store_passes() {
    passes(&Project::new(), "@lf/sqlite-store", "store-cleanup");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_postgres_modules_pass() {
    let schema = Schema::new();
    passes(&schema.serve(Project::new()), "@lf/postgres-store", "store-cleanup");
    let entry =
        json!({"db": {"module": "@lf/postgres-store", "url": schema.url, "schema": schema.name}});
    let project = Project::new().config(CORE).secrets(&entry.to_string());
    passes(&project, "@lf/postgres-limiter", "limiter-racing-callers");
}

#[test]
fn the_limiter_the_files_and_the_guard_pass() {
    let project = Project::new();
    passes(&project, "@lf/memory-limiter", "limiter-racing-callers");
    passes(&project, "@lf/local-files", "files-drafts");
    passes(&project, "@lf/store-files", "files-drafts");
    passes(&project, "@lf/echo-guard", "guard-reopen");
}

#[test]
#[ignore = "needs node"]
fn a_guard_without_is_echo_passes() {
    let project = Project::new().module("sentry", "kind: core\nmodule: ./main.mjs");
    let source = r#"export default { name: "sentry", slot: "loopGuard",
        methods: { "guard.open": () => null, "guard.recordWrite": () => null } };"#;
    project.write("externals/sentry/main.mjs", source);

    let report = project.lf("conformance sentry --json").exits(0).json();
    assert!(named(&report, "PASS").contains(&"guard-open"), "{report:#}");
    assert!(named(&report, "SKIP").contains(&"guard-echo"), "{report:#}");
}

#[test]
fn models_passes_in_three_calls_and_the_judge_in_one() {
    let provider = Mock::start(mock::openai);
    let project = crate::models::hosted(&provider);
    let text = json!({"content": "4"});
    let data =
        |name, json| json!({"tool_calls": [{"function": {"name": name, "arguments": json}}]});
    let reply = |message| provider.reply(crate::models::completion(message));

    [text.clone(), data("answer", r#"{"sum": 4}"#), text].into_iter().for_each(reply);
    passes(&project, "@lf/models", "models-bad-request");
    assert_eq!(provider.received().len(), 3);

    reply(data("verdict", r#"{"index": 1}"#));
    passes(&project, "@lf/judge", "judge-close-call");
    assert_eq!(provider.received().len(), 1);
}

#[test]
#[ignore = "needs tesseract-ocr and poppler-utils"]
fn tesseract_passes() {
    passes(&Project::new(), "@lf/tesseract", "ocr-prices");
}

#[test]
fn a_browser_that_no_slot_names_passes() {
    let program = example("paper-browser", &["tests/browser", "kits/rust/src", "protocol/src"]);
    let module = format!("kind: core\ncommand: {}", json!([program]));
    passes(&Project::new().module("paper", &module), "paper", "browser-closed");
}
