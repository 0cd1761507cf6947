//! Each check fails on a module with its defect, and no other check does.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::current::only_arrivals;
use super::proxy::{Call, Upstream};
use super::{ALL_FLAGS, SECRET, named, project, push};
use crate::harness::{LF, Project};

enum Defect {
    Crm(fn(&mut Call)),
    /// The CRM as a module that has only arrivals.
    Current(fn(&mut Call)),
    Text(fn(&mut Call)),
    OneAtATime,
    /// The door, bearer and body of a push. The other door gets a valid push.
    Push(&'static str, &'static str, &'static str),
    /// A module's name, a script that serves it, and further keys.
    Process(&'static str, &'static str, &'static str),
}
use Defect::{Crm, Current, OneAtATime, Process, Push, Text};

const EVENTS: &str = r#"{"events": [{"payload": {}}]}"#;
const KEYS: &str = r#"{"keys": ["k"]}"#;

fn error(code: &str, message: &str) -> Value {
    json!({"code": code, "message": message})
}

fn has_made_up(call: &Call, param: &str) -> bool {
    call.request["params"][param].as_str().is_some_and(|text| text.starts_with("lf-conformance-"))
}

/// The check, words of its failure, and the defect.
#[rustfmt::skip]
const TABLE: &[(&str, &str, Defect)] = &[
    ("listening", "no such line", Process("text", "exec $LF serve-module @lf/text >/dev/null", "startTimeout: 300ms")),
    ("listening", "out of luck", Process("text", "echo out of luck; exit 3", "")),
    ("install", "name: acme_crm", Process("other", "exec $LF serve-module @lf/acme-crm", "")),
    ("sigterm", "runs on", Process("text", "trap '' TERM; $LF serve-module @lf/text; sleep 60", "stopTimeout: 300ms")),
    ("manifest", "adapterType", Crm(|c| c.set("manifest", "/result/adapterType", "Acme CRM"))),
    ("manifest-version", "came 1", Crm(|c| c.set("manifest", "/result/protocolVersion", 1))),
    ("old-version", "came the result", Crm(|c| c.reply(|c| c.request["protocolVersion"] == "1", json!({})))),
    ("unknown-method", "adapter_error", Crm(|c| c.recode("method_not_implemented", error("adapter_error", "no")))),
    ("bad-params", "came invalid", Crm(|c| c.set("describe", "/error/message", "invalid"))),
    ("not-an-envelope", "HTTP 500", Crm(|c| if c.answer().0 == 400 { c.answer().0 = 500 })),
    ("wrong-token", "HTTP 200", Crm(|c| c.admit(Option::is_some))),
    ("missing-token", "HTTP 200", Crm(|c| c.admit(Option::is_none))),
    ("concurrent-calls", "came nothing", OneAtATime),

    ("list-entry-points", "[0].typeId", Crm(|c| c.set("listEntryPoints", "/result/0/typeId", 7))),
    ("describe", "came `text`", Crm(|c| c.set("describe", "/result/fields/0/kind", "text"))),
    ("describe-unknown", "expected null", Crm(|c| c.reply(|c| has_made_up(c, "typeId"),
        json!({"typeId": "X", "displayName": "X", "fields": [], "references": []})))),
    ("natural-names", "for the name `Remark`", Crm(|c| {
        c.set("listEntryPoints", "/result/1/displayName", "Remark");
        c.set("listEntryPoints", "/result/1/listenable", false);
        if c.request["params"]["typeId"] == "Comment" { c.set("describe", "/result/displayName", "Remark") }
    })),
    ("edge-targets", "`Note`", Crm(|c| c.set("describe", "/result/references/0/targetTypeId", "Note"))),
    ("create-record", "adapterType", Crm(|c| c.set("createRecord", "/result/adapterType", 7))),
    ("resolve-entity", "Deal", Crm(|c| c.set("resolveEntity", "/result/candidates/0/recordType", "Deal"))),
    ("get-field-value", "came \"other\"", Crm(|c| c.set("getFieldValue", "/result", "other"))),
    ("get-related", "recordType", Crm(|c| c.set("getRelated", "/result/0/position/recordType", Value::Null))),
    ("paging", "on a page", Crm(|c| c.set("iterateRelatedPage", "/result/nextCursor", Value::Null))),
    ("paging", "1 again", Crm(|c| {
        c.reply(|c| c.request["params"]["cursor"] == 1, json!({"items": [], "nextCursor": 1}));
        c.set("iterateRelatedPage", "/result/nextCursor", 1);
    })),
    ("paging-cursor", "bad_request", Crm(|c| c.reply(|c| has_made_up(c, "cursor"), json!({"items": []})))),
    ("resolve-await", "correlationKey", Crm(|c| c.set("resolveAwait", "/result/correlationKey", Value::Null))),
    ("update-record", "#2 updated", Crm(|c| c.set("updateRecord", "/result/data/Name", "stale"))),
    ("files-declared", "`Company.Description`", Crm(|c| c.reply(
        |c| c.request["params"]["fieldId"] == "Description", json!({"__brand": "FileRef", "url": "u"})))),
    ("delete-record", "by hand", Crm(|c| c.reply(|c| c.is("deleteRecord"), json!({})))),
    ("update-missing", "came the error gone", Crm(|c| if c.answer().1["result"]["notFound"] == true {
        c.answer().1 = json!({"ok": false, "error": error("gone", "no such record")});
    })),
    ("event-subscription", "`secret`", Crm(|c| if c.request["params"]["edge"].is_null() {
        c.set("ensureEventSubscription", "/result/secret", Value::Null);
    })),
    ("event-subscription", "came `second`", Crm(|c| if c.request["params"]["current"]["events"].is_array() {
        c.set("ensureEventSubscription", "/result/externalId", "second");
    })),
    ("list-event-types", "`Deal`", Crm(|c| c.set("listEventTypes", "/result/0/positionType", "Deal"))),
    ("preprocess-inbound", "payload", Crm(|c| c.set("preprocessInbound", "/result/events/0", json!({})))),
    ("wake-keys", "came [7]", Crm(|c| c.set("wakeKeys", "/result/0", 7))),
    ("emit-door", "events[0].payload", Push("emit", SECRET, r#"{"events": [{}]}"#)),
    ("emit-door", "another secret", Push("emit", "mistaken", EVENTS)),
    ("wake-door", "1 to 1000", Push("wake", SECRET, r#"{"keys": []}"#)),

    ("wake-door", "arrivals[0].identity", Push("wake", SECRET, r#"{"arrivals": [{"edge": "A", "landing": {"fields": {}}}]}"#)),
    ("wake-door", "one on `Nowhere`", Push("wake", SECRET, r#"{"arrivals": [{"edge": "Nowhere", "key": "k", "gone": true}]}"#)),

    ("listenable-edges", "above zero", Current(|c| c.set("listEntryPoints", "/result/0/pollEverySeconds", Value::Null))),
    ("listenable-edges", "not polled", Current(|c| c.set("listEntryPoints", "/result/0/delivery", Value::Null))),
    ("listenable-edges", "carrier", Current(|c| c.set("describe", "/result/references/0/delivery", "carrier"))),
    ("listenable-edges", "`poll` among", Current(|c| c.set("manifest", "/result/methods/0", "other"))),
    ("listenable-edges", "`ensureEventSubscription` among", Current(|c| c.set("manifest", "/result/methods/2", "other"))),
    ("await-keys", "a key of its own", Current(|c| c.set("awaitKeys", "/result", json!([{"key": "k"}])))),
    ("await-keys", "in the order", Current(|c| c.set("awaitKeys", "/result", json!([{"key": "a"}, {"key": "b"}, {"key": "c"}])))),
    ("edge-poll", "arrivals[0].identity", Current(|c| c.set("poll", "/result/arrivals/0/identity", ""))),
    ("edge-poll", "`pollAgainAt`", Current(|c| c.set("poll", "/result/pollAgainAt", "soon"))),
    ("edge-poll", "its own cursor", Current(|c| if c.request["params"]["cursor"] == 1 { c.refuse() })),
    ("edge-subscription", "`secret`", Current(|c| c.set("ensureEventSubscription", "/result/secret", Value::Null))),
    ("edge-subscription", "still to come", Current(|c| c.set("refreshEventSubscription", "/result/expiresAt", "2001-01-01T00:00:00Z"))),
    ("edge-subscription", "`removeEventSubscription` to succeed", Current(|c| if c.is("removeEventSubscription") { c.refuse() })),
    ("preprocess-inbound", "one on `Nowhere`", Current(|c| c.set("preprocessInbound", "/result/arrivals/0/edge", "Nowhere"))),
    ("check-inbound", "a `key`", Current(|c| c.set("checkInbound", "/result/arrivals/0/key", Value::Null))),

    ("plugin-manifest", "webhook", Text(|c| c.set("manifest", "/result/supportedTriggers", ["webhook"]))),
    ("plugin-specs", "`text` among", Text(|c| c.set("manifest", "/result/plugins/plugins/0/spec/args", json!([])))),
    ("plugin-unknown", "not declared", Text(|c| c.reply(|c| has_made_up(c, "name"), json!({})))),
    ("plugin-required-args", "without `text`", Text(|c| c.reply(
        |c| c.request["params"]["name"] == "slugify" && c.request["params"]["config"]["text"].is_null(), json!({})))),
    ("plugin-output", "files.value", Text(|c| c.set("invokePlugin", "/result/files", json!({})))),
];

fn report(project: &Project, crm: &Upstream, text: &Upstream, defect: &Defect) -> Value {
    let at = |url: String, more: &str| {
        project.spawn(&format!("conformance --json --url {url} --auth bearer {ALL_FLAGS} {more}"))
    };
    let output = match *defect {
        Crm(defect) => at(crm.with(defect), "").wait(),
        Current(defect) => {
            let url = crm.with(move |call| {
                only_arrivals(call);
                defect(call);
            });
            at(url, "").wait()
        }
        Text(defect) => at(text.with(defect), "").wait(),
        OneAtATime => at(text.serial(), "--timeout 3s").wait(),
        Push(door, bearer, body) => {
            let run = at(crm.with(|_| ()), "--wait-for-push 40");
            push(&run, door, bearer, body);
            let (other, body) = if door == "emit" { ("wake", KEYS) } else { ("emit", EVENTS) };
            assert_eq!(push(&run, other, SECRET, body), 202);
            run.wait()
        }
        Process(name, script, keys) => {
            let (command, env) = (json!(["sh", "-c", script]), json!({"LF": LF}));
            let project =
                Project::new().module(name, &format!("command: {command}\nenv: {env}\n{keys}"));
            project.lf(&format!("conformance --json {name}"))
        }
    };
    output.exits(1).json()
}

#[test]
fn each_check_fails_on_its_defect_and_no_other_does() {
    let project = project();
    let [crm, text] =
        ["@lf/acme-crm", "@lf/text"].map(|module| Upstream::serve(&project, module, &[]));
    let mut wrong = Vec::new();
    for (check, words, defect) in TABLE {
        let before = crm.companies();
        let report = report(&project, &crm, &text, defect);
        let failed =
            report.as_array().unwrap().iter().filter(|outcome| outcome["status"] == "FAIL");
        let failed: Vec<_> = failed.collect();
        let is_its_own = |outcome: &Value| {
            outcome["name"] == *check && outcome["detail"].as_str().unwrap().contains(words)
        };
        if !matches!(failed[..], [only] if is_its_own(only)) {
            wrong.push(format!("{check} ({words}): {}", json!(failed)));
        }
        assert!(*check == "delete-record" || crm.companies() == before, "{check} left a record");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_table_and_the_manual_have_every_check() {
    let run = |module| Project::new().lf(&format!("conformance --json {module}")).exits(0).json();
    let reports = ["@lf/acme-crm", "@lf/text"].map(run);
    let printed =
        reports.iter().flat_map(|report| [named(report, "PASS"), named(report, "SKIP")].concat());
    let printed: BTreeSet<_> = printed.collect();
    assert_eq!(printed, TABLE.iter().map(|row| row.0).collect());
    for check in printed {
        assert!(
            include_str!("../../../docs/conformance.md").contains(&format!("`{check}`")),
            "{check}"
        );
    }
}
