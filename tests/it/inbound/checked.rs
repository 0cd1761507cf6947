//! `scheme: module`: the module checks each request itself.

use serde_json::{Value, json};

use super::{
    ALL, Hook, KEY, answers, asked, assert_duplicate, assert_processed, assert_refused, fails,
    keyed_shop, payloads, shop,
};

fn manifest() -> Value {
    json!({
        "methods": ["checkInbound", "preprocessInbound", "wakeKeys"],
        "inbound": {"providerKey": "mail", "scheme": "module"},
    })
}

#[test]
fn the_module_sees_a_request_as_it_arrived() {
    let project = keyed_shop(manifest(), ALL);
    let events = json!([{"payload": 1}, {"payload": 2}]);
    let accepted = json!({"outcome": "accepted", "events": events, "wakeKeys": ["thread:1"]});
    answers(&project, "checkInbound", accepted);
    let host = project.up();
    let form = ("Content-Type", "application/x-www-form-urlencoded");
    let headers = [form, ("X-Twice", "first"), ("x-twice", "second")];

    let hook = Hook::at(&host.tcp, "mail/app?a=b%20c&d");
    assert_processed(hook.send("POST", &headers, b"a=\xff\xfe\x00"), 2);

    let request = json!({
        "method": "POST", "path": "/api/public/webhook-sync/mail/app", "query": "a=b%20c&d",
        "headers": {
            "host": "127.0.0.1", "content-length": "5", "content-type": form.1, "x-twice": "first",
        },
        "body": "YT3//gA=",
    });
    assert_eq!(asked(&project, "checkInbound"), [json!({"request": request, "secret": KEY})]);
    assert_eq!(payloads(&host, "all"), json!([1, 2]));
    assert_eq!(
        ["preprocessInbound", "wakeKeys"].map(|method| project.rogues.calls("shop", method)),
        [0, 0]
    );
}

#[test]
fn a_reply_is_sent_as_text_json_or_nothing() {
    let project = keyed_shop(manifest(), ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "mail/app?hub.challenge=1");
    let reply = |keys: &str| {
        answers(&project, "checkInbound", format!(r#"{{"outcome":"reply",{keys}}}"#));
        hook.send("GET", &[], "")
    };

    let text = reply(r#""status":200,"text":"<b>1</b>""#).expect(200);
    assert_eq!(text.body, "<b>1</b>");
    assert!(text.headers["content-type"].starts_with("text/plain"));
    let data = reply(r#""status":201,"json":{"z":1.0,"a":9007199254740993}"#).expect(201);
    assert_eq!(data.body, r#"{"z":1.0,"a":9007199254740993}"#);
    assert!(data.headers["content-type"].starts_with("application/json"));
    assert_eq!(reply(r#""status":204"#).expect(204).body, "");
    for impossible in [r#""status":42"#, r#""status":100"#] {
        reply(impossible).expect(500);
    }

    assert_eq!(asked(&project, "checkInbound")[0]["request"]["method"], "GET");
    assert!(matches!(hook.send("PUT", &[], "").status, 404 | 405));
}

#[test]
fn a_refusal_has_its_own_4xx_and_a_throw_is_500() {
    let project = keyed_shop(manifest(), ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "mail/app");

    answers(&project, "checkInbound", json!({"outcome": "refused"}));
    assert_refused(hook.post(&[], "{}"), 401, "signature_invalid");
    answers(&project, "checkInbound", json!({"outcome": "refused", "status": 406}));
    assert_refused(hook.post(&[], "{}"), 406, "signature_invalid");
    answers(&project, "checkInbound", json!({"outcome": "refused", "status": 200}));
    assert!(hook.post(&[], "{}").status >= 400);
    answers(&project, "checkInbound", json!({"outcome": "maybe"}));
    assert_refused(hook.post(&[], "{}"), 500, "internal");
    fails(&project, "checkInbound", "boom");
    assert_refused(hook.post(&[], "{}"), 500, "internal");
}

#[test]
fn an_accepted_answer_may_leave_a_checkpoint_and_a_delivery_id() {
    let project = keyed_shop(manifest(), ALL);
    let host = project.up();
    let hook = Hook::at(&host.tcp, "mail/app");
    let accept = |n: u8, id: &str| {
        let accepted = json!({
            "outcome": "accepted", "events": [{"payload": n}], "checkpoint": n, "deliveryId": id,
        });
        answers(&project, "checkInbound", accepted);
        hook.post(&[], "{}")
    };

    assert_processed(accept(1, "a"), 1);
    assert_processed(accept(2, "b"), 1);
    assert_duplicate(accept(3, "a"));
    assert_processed(accept(4, "c"), 1);

    let calls = asked(&project, "checkInbound");
    let checkpoints: Value = calls.iter().map(|call| call["checkpoint"].clone()).collect();
    assert_eq!(checkpoints, json!([null, 1, 2, 2]));
    assert_eq!(payloads(&host, "all"), json!([1, 2, 4]));
}

#[test]
fn the_request_carries_the_credential_and_no_unusable_key() {
    let mut manifest = manifest();
    manifest["credentials"] =
        json!([{"name": "api", "kind": "static", "fields": [{"name": "key"}]}]);
    let project = shop(manifest, "").secrets(
        "app: {module: shop, webhook_secret: pending}\n\
         ada: {module: shop, credential: api, key: adas-key}",
    );
    answers(&project, "checkInbound", json!({"outcome": "refused"}));

    Hook::at(&project.up().tcp, "mail/app").post(&[], "{}").expect(401);

    assert_eq!(asked(&project, "checkInbound")[0].get("secret"), None);
    let carried = project.rogues.details("shop", "credential").pop().unwrap();
    assert_eq!(carried["method"], "checkInbound");
    assert_eq!(carried["credential"]["fields"]["key"], "adas-key");
}

#[test]
fn strangers_that_stall_their_bodies_hold_up_no_delivery() {
    let project = keyed_shop(manifest(), ALL);
    answers(&project, "checkInbound", json!({"outcome": "accepted", "events": [{"payload": 1}]}));
    let host = project.up();
    let hook = Hook::at(&host.tcp, "mail/app");
    let stall = |_| {
        let head = host.tcp.with_token(None).begin("POST", &hook.path, "content-length: 10000000");
        head.write(" ".repeat(9_000_000))
    };
    let mut stalled = Vec::from_iter((0..5).map(stall));

    assert_processed(hook.post(&[], &" ".repeat(2_000_000)), 1);
    assert_refused(stalled.remove(0).response(), 408, "timeout");
}
