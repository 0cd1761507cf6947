//! The page in Chromium. Each test sets up a project, and runs a script of `tests/dashboard` in it.

use serde_json::json;

use crate::harness::issuer::EXPIRED;
use crate::harness::{Door, LF, Project, repository};
use crate::limits::answer_with;
use crate::outbound::peers::{Server, failure};
use crate::refresh::signed_in;

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const DYING_LISTEN: &str = "deliveries: {retryAfter: []}\nlistens: {welcome: {module: acme_crm}}";
const LONG_NAME: &str = "a_module_with_a_name_that_is_longer_than_a_phone_is_wide";

/// The script has its own deadline for each step.
#[track_caller]
fn browse(project: &Project, script: &str) {
    let mut node = project.program("node");
    node.arg(repository(&format!("tests/dashboard/{script}.mjs"))).env("LF", LF);
    node.env("NODE_PATH", repository("target/ci-tools/node_modules")).env("MARKUP", MARKUP);
    let output = node.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn every_panel_works_by_keyboard_and_shows_markup_as_text() {
    let limits = json!({"limits": [{"scope": "module", "concurrent": 1}]});
    let project = Project::new()
        .config(&format!("{DYING_LISTEN}\nprocesses: {{worker: sleep 1000}}"))
        .bundled()
        .rogue("shop", &[&format!("manifest={limits}"), &format!("say=\x1b[31m{MARKUP}")]);
    let _host = project.up();
    project.lf(&format!("kv set shop '{MARKUP}' 12345678901234567890123")).exits(0);
    browse(&project, "tour");
}

#[test]
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn a_paused_restarted_or_stopped_host_is_seen_for_what_it_is() {
    let project = Project::new().rogue("shop", &["say=open for business"]);
    project.lf("up --detach").exits(0);
    browse(&project, "outages");
}

#[test]
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn each_way_in_which_signing_in_fails_has_its_own_message() {
    let project = Project::new().rogue("shop", &[]);
    project.lf("up --detach").exits(0);
    browse(&project, "signing_in");
}

#[test]
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn one_gesture_writes_once_even_if_the_browser_resends_it() {
    let project = Project::new().config("processes: {worker: sleep 1000}").bundled();
    let _host = project.up();
    browse(&project, "writing_once");
}

#[test]
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn what_is_shown_follows_what_has_changed() {
    let project = Project::new().config(DYING_LISTEN).bundled().rogue("shop", &[]);
    let _host = project.up();
    browse(&project, "changes");
}

#[test]
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn the_inspector_shows_calls_and_captures_only_while_it_is_seen() {
    let project = Project::new().rogue("shop", &[]).rogue(LONG_NAME, &[]);
    let _host = project.up();
    browse(&project, "calls");
}

#[test]
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn the_inbox_shows_replays_and_discards_deliveries() {
    let inbound = json!({"providerKey": "store", "scheme": "remote"});
    let project = Project::new()
        .config("deliveries: {retryAfter: []}\nlistens: {all: {module: shop}}")
        .declaring("shop", json!({"methods": ["preprocessInbound"], "inbound": inbound}))
        .secrets("app: {module: shop, webhook_secret: signing-key}");
    project.rogues.script("shop", "preprocessInbound", failure("cannot read it", true));
    let _host = project.up();
    browse(&project, "inbox");
}

#[test]
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn all_that_the_status_knows_is_shown_and_fits_a_phone() {
    let (gone, failing) = (Server::answering(410), Server::answering(500));
    let (issuer, project) = signed_in(EXPIRED);
    let config = format!(
        "deliveries: {{retryAfter: [1h]}}\nprocesses: {{worker: sleep 1000}}\nlistens:\n  \
         gone: {{module: {LONG_NAME}, fire: {{url: '{}'}}}}\n  \
         failing: {{module: {LONG_NAME}, fire: {{url: '{}'}}}}\n  \
         orders: {{module: feed}}",
        gone.url, failing.url
    );
    let project = project
        .config(&config)
        .rogue(LONG_NAME, &[])
        .rogue_with("broken", &[&format!("warn={}", "x".repeat(200)), "exit=7"], "restart: never")
        .rogue("crashed", &[])
        .declaring("feed", json!({"methods": ["poll"], "poll": {"intervalSeconds": 3600}}));
    project.rogues.script("feed", "poll", failure("the feed is down", false));
    issuer.fail(400, json!({"error": "invalid_grant"}));
    let host = project.up();
    host.perform("shop", &[]).response().error("credential_refused");
    host.perform("crashed", &["exit=3"]).response().error("transport");
    Door::push(&host, LONG_NAME, "emit").post(json!({"events": [{"payload": 1}]})).expect(202);
    answer_with(&host, LONG_NAME, json!({"ok": true, "retryAfter": 3600}));
    browse(&project, "status");
}
