//! Only the host says whether a call was sent.

use serde_json::{Value, json};

use crate::harness::{Project, assert_mentions, assert_omits};
use crate::outbound::peers::{Shop, ok};

/// Ways for a module to claim that it was never called.
pub const CLAIMS: [&str; 4] = [
    r#""dispatched":false"#,
    r#""dispatch\u0065d":false"#,
    r#""dispatched":true,"dispatched":false"#,
    r#""Dispatched":false"#,
];

pub fn claiming(code: &str, claim: &str) -> String {
    let error = format!(r#"{{"code":"{code}","message":"no","retryable":true,{claim},"n":1.50}}"#);
    format!(r#"{{"ok":false,"error":{error}}}"#)
}

#[test]
fn a_modules_claim_reaches_neither_a_call_nor_a_write() {
    let shop = Shop::new(json!({"methods": ["pay"]}));
    let project = shop.project("");
    let host = project.up();
    let write = r#"{"recordType":"Order","fields":{}}"#;

    for claim in CLAIMS {
        for method in ["pay", "createRecord"] {
            shop.on(method, move |_, _| claiming("rate_limited", claim));
        }
        let answer = host.call("shop", "pay", json!({})).body;
        assert_omits(&answer, &["ispatch"]);
        assert_mentions(&answer, &[r#""n":1.50"#]);
        let refusal = host.request("POST", "/v1/modules/shop/write", write).expect(502).json();
        assert_eq!(refusal["dispatched"], Value::Null);
    }
    assert_eq!([shop.calls("pay").len(), shop.calls("createRecord").len()], [CLAIMS.len(); 2]);
}

#[test]
fn a_silence_that_a_module_passes_on_leaves_the_outcome_unknown() {
    let shop = Shop::new(json!({"methods": ["pay"]}));
    let project = shop.project("");
    let _host = project.up();

    for code in ["timeout", "transport", "module_unavailable"] {
        shop.on("pay", move |_, _| claiming(code, CLAIMS[0]));
        project.lf("call shop pay").exits(3);
    }
    assert_eq!(shop.calls("pay").len(), 3);
}

#[test]
fn a_slot_that_fails_after_the_call_does_not_make_it_unsent() {
    let plugins =
        json!({"package": "@acme/art", "plugins": [{"name": "draw", "spec": {"args": []}}]});
    let shop =
        Shop::new(json!({"kind": "adapter", "methods": ["invokePlugin"], "plugins": plugins}));
    shop.on("invokePlugin", |_, _| ok(json!({"files": {"value": {"base64": "aGk="}}})));
    let project = shop.project("core: {files: shelf}");
    let project = project.module("shelf", "kind: core\nmodule: '@lf/local-files'");
    let host = project.up();
    project.lf("stop shelf").exits(0);

    let answer = host.call(
        "shop",
        "invokePlugin",
        json!({"name": "draw", "config": {}, "extractedContext": {}}),
    );

    assert_eq!(answer.error("module_unavailable")["dispatched"], true);
}

#[test]
fn a_recording_replays_what_the_host_said() {
    let error =
        json!({"class": "CallError", "code": "timeout", "message": "no", "dispatched": false});
    let request =
        json!({"family": "shop", "method": "pay", "args": {}, "after": [], "error": error});
    let run = json!({
        "kit": "host", "version": 3, "entry": "run", "input": {}, "methods": [],
        "requests": [request], "result": null,
    });
    let project = Project::new().module("shop", "replay: ../../runs.jsonl");
    project.write("runs.jsonl", &format!("{run}\n"));

    assert_eq!(project.up().call("shop", "pay", json!({})).error("timeout")["dispatched"], false);
}
