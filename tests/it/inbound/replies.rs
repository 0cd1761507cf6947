//! A module's own answers to a provider: with a delivery, and as a page.

use serde_json::{Value, json};

use super::{ALL, Hook, answers, assert_refused, deliveries, keyed_shop, payloads};
use crate::harness::{Project, assert_mentions, assert_omits, repository};

fn checking(config: &str) -> Project {
    let inbound = json!({"providerKey": "mail", "scheme": "module"});
    keyed_shop(json!({"methods": ["checkInbound"], "inbound": inbound}), config)
}

fn accept(project: &Project, id: &str, reply: Value) {
    let accepted = json!({
        "outcome": "accepted", "events": [{"payload": id}], "deliveryId": id, "reply": reply,
    });
    answers(project, "checkInbound", accepted);
}

#[test]
fn an_accepted_request_gets_its_reply_whether_it_is_read_repeated_or_queued() {
    let project = checking(&format!("deliveries: {{maxWaiting: 1}}\n{ALL}"));
    let host = project.up();
    let hook = Hook::at(&host.tcp, "mail/app");

    accept(&project, "a", json!({"status": 201, "json": {"seen": true}}));
    assert_eq!(hook.post(&[], "{}").expect(201).json(), json!({"seen": true}));
    assert_eq!(payloads(&host, "all"), json!(["a"]));
    accept(&project, "a", json!({"status": 202, "text": "again"}));
    assert_eq!(hook.post(&[], "{}").expect(202).body, "again");
    accept(&project, "b", json!({"status": 204}));
    assert_eq!(hook.post(&[], "{}").expect(204).body, "");
    assert_eq!(deliveries(&host, "state=pending").len(), 1);

    // The reply would tell the provider that a request was taken which is not on disk.
    accept(&project, "c", json!({"status": 200}));
    assert_refused(hook.post(&[], "{}"), 503, "store_full");
    assert_eq!(payloads(&host, "all"), json!(["a"]));
}

#[test]
fn a_page_is_sent_as_given_in_a_sandbox() {
    let project = checking(ALL);
    let host = project.up();
    let (hook, html) = (Hook::at(&host.tcp, "mail/app"), "<h1>Merci, é</h1>");
    answers(&project, "checkInbound", json!({"outcome": "reply", "status": 200, "html": html}));
    let alone = hook.send("GET", &[], "");
    accept(&project, "a", json!({"status": 200, "html": html}));

    for page in [alone, hook.post(&[], "{}")] {
        assert_eq!((page.status, &*page.body), (200, html));
        assert_eq!(page.headers["content-type"], "text/html; charset=utf-8");
        assert_mentions(&page.headers["content-security-policy"], &["sandbox"]);
        assert_omits(&page.headers["content-security-policy"], &["allow-same-origin"]);
    }
}

#[test]
fn an_answer_that_would_lose_something_is_refused() {
    let project = checking(ALL);
    let host = project.up();
    for (answer, words) in [
        (json!({"outcome": "reply", "status": 200, "events": [{"payload": 1}]}), "`events`"),
        (json!({"outcome": "reply", "status": 200, "arrivals": [{}]}), "`arrivals`"),
        (json!({"outcome": "accepted", "events": [{}], "reply": {"status": 100}}), "status"),
    ] {
        answers(&project, "checkInbound", answer);
        assert_refused(Hook::at(&host.tcp, "mail/app").post(&[], "{}"), 500, "internal");
        assert_mentions(&deliveries(&host, "state=refused").pop().unwrap()["error"], &[words]);
    }
}

#[test]
#[ignore = "needs chromium, and playwright-core as .ci/run installs it"]
fn a_page_runs_in_a_browser_apart_from_the_dashboards_session() {
    let project = checking(ALL);
    let html =
        "<form method=post><button>Confirm</button></form><script>document.title = 'ran'</script>";
    answers(&project, "checkInbound", json!({"outcome": "reply", "status": 200, "html": html}));
    let host = project.up();
    let link = project.lf("dashboard --json").exits(0).json()["url"].take();

    let mut node = project.program("node");
    node.arg(repository("tests/module_page.mjs"));
    node.args([link.as_str().unwrap(), &Hook::at(&host.tcp, "mail/app").path]);
    let output =
        node.env("NODE_PATH", repository("target/ci-tools/node_modules")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
