//! `ctx.models`, `ctx.ocr` and `ctx.browser`.

use serde_json::{Value, json};

use super::mock::{Mock, reply};
use super::specimen::{Direct, Kit, Served};
use crate::harness::assert_mentions;

const DOORS: &str = "/api/public/adapter/renamed";

/// Starts the specimen as a host would if its install were called `renamed`.
fn behind(host: &Mock, kit: Kit) -> Served {
    kit.serve(&[
        ("LF_HOST_URL", &host.url),
        ("LF_KV_URL", &format!("{}{DOORS}/kv", host.url)),
        ("LF_HOST_TOKEN", "t0ken"),
        ("LF_BROWSER_URL", &format!("{}/browser", host.url)),
        ("LF_BROWSER_TOKEN", "br0wse"),
    ])
}

fn question() -> Value {
    json!({"label": "ask", "system": "Be brief.", "userMessage": "Où?", "schema": {"type": "object"}})
}

fn scan() -> Value {
    json!({"bytes": "AP+A", "contentType": "image/png", "label": "scan"})
}

fn visit() -> Value {
    json!({"url": "https://shop.example/", "selector": "h1"})
}

fn cost(microdollars: f64) -> Value {
    json!([{"microdollars": microdollars, "label": "vendor"}])
}

pub fn models_and_ocr_are_charged_to_the_answer(kit: Kit) {
    let said = json!({"text": "Ici", "data": {"at": 1}, "cost": cost(812.5)});
    let read = json!({"text": "Invoice", "pages": 2, "cost": cost(0.25)});
    for (door, params, result) in [("models", question(), said), ("ocr", scan(), read)] {
        let body = result.to_string();
        let host = Mock::new(move |_| reply(200, &[], &body));
        let answer = behind(&host, kit).client.ask(door, params.clone()).json();
        assert_eq!(answer, json!({"ok": true, "result": result, "cost": result["cost"]}));
        assert_eq!(host.bodies(), json!([params]));
        let request = &host.seen()[0];
        assert_eq!(request.path, format!("{DOORS}/{door}"));
        assert_eq!(request.authorization, "Bearer t0ken");
    }
}

pub fn a_refusal_says_whether_and_when_to_ask_again(kit: Kit) {
    let failed = "adapter_error";
    for (status, refusal, code, retryable) in [
        (502, json!({"error": "ocr_failed", "retryAfter": 2.5}), failed, true),
        (502, json!({"error": "ocr_failed", "retryable": false, "cost": cost(1.5)}), failed, false),
        (401, json!({"error": "unauthorized"}), failed, false),
        (503, json!({"error": "ocr_slot_empty"}), "ocr_slot_empty", false),
        (415, json!({"error": "unsupported_type"}), "unsupported_type", false),
    ] {
        let body = refusal.to_string();
        let host = Mock::new(move |_| reply(status, &[], &body));
        let answer = behind(&host, kit).client.ask("ocr", scan()).json();
        let error = &answer["error"];
        assert!(error["code"] == code && error["retryable"] == retryable, "{answer}");
        assert_mentions(&error["message"], &["ocr door", refusal["error"].as_str().unwrap()]);
        for key in ["retryAfter", "cost"] {
            assert_eq!(answer[key], refusal[key], "{answer}");
        }
        assert_eq!(host.seen().len(), 1);
    }
}

pub fn pushes_go_to_the_doors_of_the_install(kit: Kit) {
    let host = Mock::new(|_| reply(202, &[], json!({"accepted": 1})));
    let both = json!({"events": [{"payload": 1}], "keys": ["k"]});
    behind(&host, kit).client.ask("push", both).result();
    let paths: Vec<_> = host.seen().into_iter().map(|request| request.path).collect();
    assert_eq!(paths, ["emit", "wake"].map(|door| format!("{DOORS}/{door}")));
}

/// A browser that gives `page` as the answer to every operation.
fn browser(page: Value) -> Mock {
    Mock::new(move |seen| {
        let answer = match seen.last().unwrap().body["method"].as_str().unwrap() {
            "browser.open" => json!({"ok": true, "result": {"session": "s1", "deadlineMs": 9}}),
            "browser.page" => page.clone(),
            _ => json!({"ok": true, "cost": cost(7.5)}),
        };
        reply(200, &[], answer)
    })
}

pub fn a_browser_session_is_driven_closed_and_charged(kit: Kit) {
    let page = json!({"url": "https://shop.example/", "value": "Shop"});
    let slot = browser(json!({"ok": true, "result": page}));
    let answer = behind(&slot, kit).client.ask("browse", visit()).json();
    assert_eq!(answer, json!({"ok": true, "result": page, "cost": cost(7.5)}));
    let heading = json!([{"selector": "h1"}]);
    let sent = [
        ("open", json!({"userAgent": "specimen"})),
        ("page", json!({"session": "s1", "op": "goto", "args": ["https://shop.example/"]})),
        ("page", json!({"session": "s1", "op": "textContent", "args": [], "locator": heading})),
        ("close", json!({"session": "s1"})),
    ];
    let sent = sent.map(|(verb, params)| {
        json!({"protocolVersion": "2", "method": format!("browser.{verb}"), "cacheScopeId": "run-1", "params": params})
    });
    assert_eq!(slot.bodies(), json!(sent));
    assert_eq!(slot.seen()[0].authorization, "Bearer br0wse");

    for (theirs, ours) in [("session_closed", "session_closed"), ("unauthorized", "adapter_error")]
    {
        let slot = browser(json!({"ok": false, "error": {"code": theirs, "message": "no"}}));
        let error = behind(&slot, kit).client.ask("browse", visit()).error(ours);
        assert_eq!(error["message"], "browser.page: no");
        assert_eq!(slot.bodies()[2]["method"], "browser.close");
    }
}

pub fn a_missing_host_or_an_empty_slot_is_named(kit: Kit) {
    let alone = kit.serve(&[]);
    alone.client.ask("models", question()).error("host_unavailable");
    alone.client.ask("ocr", scan()).error("host_unavailable");
    alone.client.ask("browse", visit()).error("browser_slot_empty");

    let project = kit.installed("env: {SPECIMEN_MODELS: '1'}");
    let host = project.up();
    let error = host.call("specimen", "models", question()).error("adapter_error");
    assert_mentions(error, &["models slot is empty"]);
    host.call("specimen", "ocr", scan()).error("ocr_slot_empty");
    assert_mentions(
        host.call("specimen", "browse", visit()).error("browser_slot_empty"),
        &["core"],
    );
}
