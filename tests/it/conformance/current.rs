//! Modules that are correct, though they differ from the bundled ones.

use serde_json::{Value, json};

use super::proxy::{Call, Upstream};
use super::{ALL_FLAGS, SECRET, named, project, push};

pub const ARRIVALS: &str =
    r#"{"arrivals": [{"edge": "Notes", "key": "k", "identity": "1", "landing": {"fields": {}}}]}"#;
const EXPIRY: &str = "2999-01-01T00:00:00Z";

/// Makes the CRM a module that has only arrivals, and an edge for each way to deliver them.
///
/// Its `Note` is no entry point. It refuses a subscription without an edge, and answers `null` to
/// keep one.
pub fn only_arrivals(call: &mut Call) {
    let params = call.request["params"].clone();
    let edge = |name: &str, delivery: Value| {
        json!({"fieldId": name, "targetTypeId": "Note", "listenable": true, "readable": false,
            "delivery": delivery})
    };
    let arrivals = |edge: &str| json!([{"edge": edge, "key": "k", "identity": "1", "landing": {"fields": {}}}]);
    let method = call.request["method"].clone();
    let result = match method.as_str().unwrap_or_default() {
        "manifest" if call.answer().1["ok"] == true => {
            let mut manifest = call.answer().1["result"].take();
            manifest["methods"] = json!([
                "poll",
                "awaitKeys",
                "ensureEventSubscription",
                "refreshEventSubscription",
                "removeEventSubscription",
                "preprocessInbound",
                "checkInbound",
            ]);
            manifest["inbound"] =
                json!({"providerKey": "crm", "scheme": "module", "secretIssuedBy": "provider"});
            let keys = manifest.as_object_mut().unwrap();
            keys.retain(|key, _| !["poll", "periodic"].contains(&key.as_str()));
            manifest
        }
        "listEntryPoints" => json!([{
            "typeId": "Company", "displayName": "Company", "writable": true, "listenable": true,
            "collectionName": "Companies", "delivery": "polled", "pollEverySeconds": 60,
        }]),
        "describe" if params["typeId"] == "Note" => {
            let fields = json!([{"fieldId": "Query", "displayName": "Query", "kind": "owned"}]);
            json!({"typeId": "Note", "displayName": "Note", "fields": fields, "references": []})
        }
        "describe" if params["typeId"] == "Company" => {
            let mut company = call.answer().1["result"].take();
            company["references"] = json!([
                edge("Notes", json!(null)),
                edge("Calls", json!("scope")),
                edge("Mails", json!("connection")),
            ]);
            company
        }
        "poll" => json!({"arrivals": arrivals("Companies"), "cursor": 1, "pollAgainAt": EXPIRY}),
        "awaitKeys" => {
            let heads = params["heads"].as_array().unwrap().iter();
            heads.map(|head| json!({"key": head["recordId"]})).collect()
        }
        "ensureEventSubscription" if params["edge"].is_null() => return call.refuse(),
        "ensureEventSubscription" if params["edge"] == "Calls" && params["scope"].is_null() => {
            return call.refuse();
        }
        "ensureEventSubscription" if params["current"] == json!({"externalId": "s"}) => json!(null),
        "ensureEventSubscription" => json!({"externalId": "s", "secret": "k", "expiresAt": EXPIRY}),
        "refreshEventSubscription" => json!({"expiresAt": EXPIRY}),
        "removeEventSubscription" => json!(null),
        "preprocessInbound" => json!({"arrivals": arrivals("Mails")}),
        "checkInbound" => json!({"outcome": "accepted", "arrivals": arrivals("Mails")}),
        _ => return,
    };
    call.reply(|_| true, result);
}

#[test]
fn a_module_that_has_only_arrivals_passes() {
    let project = project();
    let crm = Upstream::serve(&project, "@lf/acme-crm", &[]);
    let url = crm.with(only_arrivals);
    let run = project.spawn(&format!(
        "conformance --json --url {url} --auth bearer {ALL_FLAGS} --wait-for-push 40"
    ));
    assert_eq!(push(&run, "wake", SECRET, ARRIVALS), 202);

    let report = run.wait().exits(0).json();
    let checks = "listenable-edges await-keys edge-poll edge-subscription preprocess-inbound \
                  check-inbound wake-door";
    for check in checks.split(' ') {
        assert!(named(&report, "PASS").contains(&check), "{check}: {report:#}");
    }
    crate::harness::assert_mentions(report, &["`Calls`: s; refreshed; withdrawn"]);
}

#[test]
fn a_subscription_needs_no_secret_if_the_project_says_that_the_install_has_it() {
    let project = project();
    let crm = Upstream::serve(&project, "@lf/acme-crm", &[]);
    let url = crm.with(|call| call.set("ensureEventSubscription", "/result/secret", Value::Null));
    let keys = format!("url: {url}\nauth: {{kind: bearer, field: token}}");
    let check = format!("conformance --json acme_crm {ALL_FLAGS}");
    let subscribing = ["edge-subscription", "event-subscription"];

    let project = project.module("acme_crm", &keys);
    assert_eq!(named(&project.lf(&check).exits(1).json(), "FAIL"), subscribing);

    let webhook = "webhook: {signature: hmac-sha256, secretField: hook_key}";
    let project = project.module("acme_crm", &format!("{keys}\n{webhook}"));
    let report = project.lf(&check).exits(0).json();
    assert!(subscribing.iter().all(|check| named(&report, "PASS").contains(check)), "{report:#}");
}

/// What the report must say, and how the CRM differs.
type Liberty = (&'static str, fn(&mut Call));

#[test]
fn a_module_may_take_each_liberty_that_the_manual_gives() {
    let liberties: [Liberty; 5] = [
        ("renews it by subscribing again", |call| {
            only_arrivals(call);
            call.set("manifest", "/result/methods/3", "other");
        }),
        ("types described: 1", |call| {
            offer(call, "edgesFrom");
            call.reply(|call| call.request["params"]["typeId"] == "Comment", Value::Null);
        }),
        ("the scratch type has no awaitable edge", |call| {
            if call.is("resolveAwait") {
                return call.refuse();
            }
            only_arrivals(call);
            offer(call, "resolveAwait");
            if call.request["params"]["typeId"] == "Company" {
                call.answer().1["result"]["references"][0]["awaitable"] = true.into();
            }
        }),
        ("note.made", |call| {
            only_arrivals(call);
            offer(call, "listEventTypes");
            let types = json!([{"tag": "note.made", "positionType": "Note"}]);
            call.reply(|call| call.is("listEventTypes"), types);
        }),
        ("the type is not `deletable`, so remove company-", |call| {
            call.set("describe", "/result/deletable", false);
            if call.is("deleteRecord") {
                call.refuse();
            }
        }),
    ];
    let project = project();
    let crm = Upstream::serve(&project, "@lf/acme-crm", &[]);
    for (words, liberty) in liberties {
        let run = format!("conformance --url {} --auth bearer {ALL_FLAGS}", crm.with(liberty));
        crate::harness::assert_mentions(project.lf(&run).exits(0).stdout, &[words]);
    }
}

fn offer(call: &mut Call, method: &str) {
    if call.is("manifest") && call.answer().1["ok"] == true {
        call.answer().1["result"]["methods"].as_array_mut().unwrap().push(method.into());
    }
}

#[test]
fn another_limiter_may_ask_to_be_tried_early_but_not_late() {
    let project = project();
    let limiter = Upstream::serve(&project, "@lf/memory-limiter", &[]);
    let run = |minutes| {
        let url = limiter.with(move |call| {
            let at = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(minutes);
            call.set("limiter.acquire", "/result/retryAt", at.to_string());
        });
        project.lf(&format!("conformance --json --url {url} --auth bearer"))
    };

    assert_eq!(named(&run(0).exits(0).json(), "SKIP"), ["limiter-bucket-twice"]);
    assert!(named(&run(9).exits(1).json(), "FAIL").contains(&"limiter-window"));
}

#[test]
fn another_guard_may_compare_records_as_they_are_spelled() {
    let project = project();
    let guard = Upstream::serve(&project, "@lf/echo-guard", &[]);
    let url = guard.with(|call| {
        let is_respelled = call.request["params"]["current"]["record"]["Size"]["b"].is_f64();
        call.reply(|_| is_respelled, json!({"echo": false}));
    });
    project.lf(&format!("conformance --url {url} --auth bearer")).exits(0);
}
